package cli

import (
	"context"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-connect/penstock/cmd/penstock/internal/console"
	"github.com/penstock-connect/penstock/cmd/penstock/internal/service"
	"github.com/penstock-connect/penstock/rest"
	"github.com/penstock-connect/penstock/runtime"
)

func doctorCommand(options runtime.Options) *cobra.Command {
	var timeout time.Duration
	var mm2 dedicatedFlags
	command := &cobra.Command{
		Use:   "doctor [worker.properties]",
		Short: "Check a live set-up, and change nothing",
		Long: `Check that a worker could run here: its settings and address, the brokers with
their TLS and login, the internal topics, the group, and each stored connector.
Given a Java worker's file, it tells whether Penstock can take that cluster over.
Given mm2.properties, it checks each flow in that way, and its source cluster too.

It reads the same file and environment as "penstock run". It writes nothing to
Kafka, so it cannot prove the right to write. It contacts no other source,
though a Java plugin's own validation may. Exits 1 if a check fails, else 0.`,
		Example:           "  penstock doctor /etc/kafka/connect-distributed.properties",
		Args:              mm2.atMostOneFile,
		ValidArgsFunction: completeFiles,
		RunE: func(command *cobra.Command, paths []string) error {
			if timeout <= 0 {
				return console.UsageError("--timeout must be above 0, as in 30s")
			}
			f := findings{out: command.OutOrStdout(), counts: map[runtime.Verdict]int{}}
			switch file, err := mm2.pick(readFiles(paths)); {
			case err != nil:
				return err
			case file != nil:
				f.examineDedicated(command.Context(), options, file, mm2, timeout)
			default:
				f.examine(command.Context(), options, append(paths, "")[0], timeout)
			}
			console.PrintLine(f.out, "%d ok, %d to look at, %d failed",
				f.counts[runtime.VerdictOK], f.counts[runtime.VerdictWarn], f.counts[runtime.VerdictFail])
			if f.counts[runtime.VerdictFail] > 0 {
				return console.ExitError{Code: console.ExitFailure}
			}
			return nil
		},
	}
	mm2.register(command)
	command.Flags().DurationVar(&timeout, "timeout", 30*time.Second, "longest that each check may take")
	return command
}

// findings prints findings as they come, and counts them.
type findings struct {
	out    io.Writer
	counts map[runtime.Verdict]int
}

func (f findings) add(verdict runtime.Verdict, subject, detail string) {
	f.counts[verdict]++
	console.PrintLine(f.out, "%-4s  %s: %s", verdict, subject, detail)
}

func (f findings) fail(subject string, err error) {
	for line := range strings.SplitSeq(err.Error(), "\n") {
		f.add(runtime.VerdictFail, subject, line)
	}
}

func (f findings) examine(ctx context.Context, options runtime.Options, path string, timeout time.Duration) {
	s, err := service.ReadSettings(path)
	if err != nil {
		f.fail("settings", err)
		return
	}
	defer s.Worker.Close()
	inspecting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	address, addressErr := rest.Inspect(inspecting, s.API)
	options.AdvertisedURL = address
	worker, err := runtime.New(s.Worker, options)
	if err != nil {
		f.fail("settings", err)
	} else {
		f.add(runtime.VerdictOK, "settings", "valid")
	}
	for _, warning := range s.Warnings(worker) {
		f.add(runtime.VerdictWarn, "settings", warning)
	}
	if addressErr != nil {
		f.fail("address", addressErr)
	} else {
		f.add(runtime.VerdictOK, "address", "other workers are sent to "+address)
	}
	if err != nil {
		return
	}
	worker.Doctor(ctx, timeout, func(found runtime.Finding) { f.add(found.Verdict, found.Subject, found.Detail) })
}

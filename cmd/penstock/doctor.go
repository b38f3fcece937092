package main

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-connect/penstock/rest"
	"github.com/penstock-connect/penstock/runtime"
)

func doctorCommand() *cobra.Command {
	var patience time.Duration
	command := &cobra.Command{
		Use:   "doctor [worker.properties]",
		Short: "Check a live set-up, and change nothing",
		Long: `Check that a worker could run here: its settings and address, the brokers with
their TLS and login, the internal topics, the group, and each stored connector.
Given a Java worker's file, it tells whether Penstock can take that cluster over.

It reads the same file and environment as "penstock run". It writes nothing to
Kafka, so it cannot prove the right to write, and it contacts no connector's
source. Exits 1 if a check fails, else 0.`,
		Example:           "  penstock doctor /etc/kafka/connect-distributed.properties",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeFiles,
		RunE: func(command *cobra.Command, paths []string) error {
			if patience <= 0 {
				return exitError{exitUsage, errors.New("--timeout must be above 0, as in 30s")}
			}
			f := findings{out: command.OutOrStdout(), counts: map[runtime.Verdict]int{}}
			f.examine(command.Context(), append(paths, "")[0], patience)
			printLine(f.out, "%d ok, %d to look at, %d failed",
				f.counts[runtime.VerdictOK], f.counts[runtime.VerdictWarn], f.counts[runtime.VerdictFail])
			if f.counts[runtime.VerdictFail] > 0 {
				return exitError{code: exitFailure}
			}
			return nil
		},
	}
	command.Flags().DurationVar(&patience, "timeout", 30*time.Second, "longest that each check may take")
	return command
}

// findings prints findings as they come, and counts them.
type findings struct {
	out    io.Writer
	counts map[runtime.Verdict]int
}

func (f findings) add(verdict runtime.Verdict, subject, detail string) {
	f.counts[verdict]++
	printLine(f.out, "%-4s  %s: %s", verdict, subject, detail)
}

func (f findings) fail(subject string, err error) {
	for line := range strings.SplitSeq(err.Error(), "\n") {
		f.add(runtime.VerdictFail, subject, line)
	}
}

func (f findings) examine(ctx context.Context, path string, patience time.Duration) {
	s, err := readSettings(path)
	if err != nil {
		f.fail("settings", err)
		return
	}
	f.add(runtime.VerdictOK, "settings", "valid")
	for _, warning := range s.warnings {
		f.add(runtime.VerdictWarn, "settings", warning)
	}

	inspecting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	address, err := rest.Inspect(inspecting, s.api)
	if err != nil {
		f.fail("address", err)
	} else {
		f.add(runtime.VerdictOK, "address", "other workers are sent to "+address)
	}

	worker, err := s.newWorker(runtime.Options{Log: slog.New(slog.DiscardHandler), AdvertisedURL: address})
	if err != nil {
		f.fail("settings", err)
		return
	}
	worker.Doctor(ctx, patience, func(found runtime.Finding) { f.add(found.Verdict, found.Subject, found.Detail) })
}

package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-connect/penstock/cmd/penstock/internal/console"
	"github.com/penstock-connect/penstock/internal/mirrorapi"
)

// maxFindingsShown bounds the text. JSON has all that the worker kept.
const maxFindingsShown = 20

func mirrorVerifyCommand() *cobra.Command {
	var request mirrorapi.VerifyRequest
	var wait time.Duration
	command := newMirrorCommand(&cobra.Command{
		Use:   "verify CONNECTOR",
		Short: "Compare the source and the copy, record by record",
		Long: `Compare the source and the copy, record by record, and the topics' settings. It
notes where the source ends now, lets a running connector get there, and reads
both clusters up to that point. It changes nothing.

Exits 0 if the copy is whole: no record is missing, changed, doubled or foreign.
Else it exits 1.`,
		Example: "  penstock mirror verify orders --url http://localhost:8083",
	}, func(ctx context.Context, m mirrorRun) (result, error) {
		if wait < 0 {
			return nil, console.UsageError("--wait must be 0 or more, as in 2m")
		}
		status, health, err := m.awaitHealth(ctx, wait)
		if err != nil {
			return nil, err
		}
		if request.Waiting = waitingFor(status, wait); !health.OK {
			request.WaitMillis = 0
		}
		result := new(verification)
		if err = m.operate(ctx, mirrorapi.Verify, request, result); err == nil && !result.Whole {
			m.noteTrouble(ctx, &result.Notes)
		}
		return result, err
	})
	command.Flags().StringArrayVar(&request.Topics, "topic", nil, "compare only this source `topic`; may be repeated")
	addWaitFlag(command, &wait)
	return command
}

type verification mirrorapi.Verification

func (v *verification) succeeded() bool { return v.Whole }

func (v *verification) print(out io.Writer) {
	topics := console.NewTable("TOPIC", "COPY", "RECORDS", "MISSING", "CHANGED", "DOUBLED", "FOREIGN", "PENDING")
	for _, t := range v.Topics {
		topics.Add(t.Topic, t.TargetTopic, t.Records, t.Missing, t.Changed, t.Doubled, t.Foreign, t.Pending)
	}
	topics.Print(out)
	v.printDifferences(out)
	console.PrintLine(out, "Result: %s.", v.Summary)
}

func (v *verification) printDifferences(out io.Writer) {
	// A running copy has these in most partitions, and they would hide the faults.
	faults := slices.DeleteFunc(slices.Clone(v.Findings), func(f mirrorapi.Finding) bool {
		return f.Kind == "pending" || f.Kind == "expired" || f.Kind == "skipped"
	})
	findings := console.NewTable("FOUND", "PARTITION", "RECORDS", "OFFSETS")
	for _, f := range faults[:min(len(faults), maxFindingsShown)] {
		offsets := fmt.Sprint(f.From)
		if f.To != f.From {
			offsets += fmt.Sprintf("-%d", f.To)
		}
		if offsets += " on the " + f.Side; f.Detail != "" {
			offsets += " (" + f.Detail + ")"
		}
		findings.Add(f.Kind, fmt.Sprintf("%s-%d", f.Topic, f.Partition), f.Count, offsets)
	}
	findings.Print(out)
	if more := len(faults) - maxFindingsShown; more > 0 {
		console.PrintLine(out, "note: --json shows %s", mirrorapi.Count(more, "more range"))
	}
	settings := console.NewTable("TOPIC", "SETTING", "SOURCE", "TARGET")
	for _, s := range v.Settings {
		settings.Add(s.Topic, s.Name, s.Source, s.Target)
	}
	settings.Print(out)
	printNotes(out, v.Notes)
}

func printNotes(out io.Writer, notes []string) {
	for _, note := range notes {
		console.PrintLine(out, "note: %s", note)
	}
}

package cli

import (
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-connect/penstock/cmd/penstock/internal/console"
	"github.com/penstock-connect/penstock/runtime"
)

func tailCommand() *cobra.Command {
	var count uint
	var duration time.Duration
	command := &cobra.Command{
		Use:   "tail NAME",
		Short: "Show a connector's records as they pass",
		Long: `Show the records that a connector's tasks finish from now on: a source's as they
were written, and a sink's as they were consumed. Each worker shows up to 100 a
second and counts the rest, so no task is slowed. --json prints a record on each line.

The workers need rest.records.enable=true.`,
		Example: "  penstock tail orders --count 10",
	}
	takeOneConnector(command)
	command.Flags().UintVarP(&count, "count", "n", 0, "end after this many records")
	command.Flags().DurationVar(&duration, "for", 0, "end after this long, as in 30s")
	return newClientCommand(command, func(ctx context.Context, c clientRun) (result, error) {
		if duration < 0 {
			return nil, console.UsageError("--for is %v: give a positive duration", duration)
		}
		if duration > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, duration)
			defer cancel()
		}
		err := tailRecords(ctx, c, count)
		if err == nil || !c.asJSON {
			return nil, err
		}
		// The shared report would spread the error over several lines of JSON.
		err = c.explain(ctx, err)
		console.PrintLine(c.errOut, "penstock: %v", err)
		_ = printJSONLine(c.out, map[string]string{"error": err.Error()}) // the exit code says it too
		return nil, console.ExitError{Code: console.ExitFailure}
	})
}

// tailRecords keeps standard output for the records.
func tailRecords(ctx context.Context, c clientRun, count uint) error {
	var watching []string
	var shown uint
	var failure error
	err := c.worker.Tail(ctx, c.args[0], func(line runtime.TailLine) bool {
		switch {
		case line.Record != nil:
			if shown++; c.asJSON {
				failure = printJSONLine(c.out, line.Record)
			} else {
				printPassed(c.out, line.Record)
			}
		case line.Missed > 0:
			console.PrintLine(c.errOut, "(%d more records passed)", line.Missed)
		case line.Notice != "":
			console.PrintLine(c.errOut, "%s", line.Notice)
		case line.Watching != nil && !slices.Equal(line.Watching, watching):
			isFirst := watching == nil
			watching = line.Watching
			console.PrintLine(c.errOut, "Watching %s on %s", c.args[0], strings.Join(watching, ", "))
			if isFirst {
				noteUnlessRunning(ctx, c)
			}
		}
		return failure == nil && (count == 0 || shown < count)
	})
	if err == nil || ctx.Err() != nil && watching != nil { // that is how a tail ends
		return failure
	}
	return err
}

// noteUnlessRunning says why a tail may stay empty.
func noteUnlessRunning(ctx context.Context, c clientRun) {
	status, err := c.worker.Status(ctx, c.args[0])
	if worst := worstOf(status); err == nil && worst.State != stateRunning {
		console.PrintLine(c.errOut, "%s %v", c.args[0], worst)
	}
}

func printPassed(out io.Writer, r *runtime.PassedRecord) {
	line := placeText(r.ShownRecord)
	if r.Outcome != "written" {
		line += " [" + r.Outcome + "]"
	}
	if line += " key=" + bytesText(r.Key); len(r.Headers) > 0 {
		line += " headers={" + headersText(r.Headers) + "}"
	}
	if console.PrintLine(out, "%s value=%s", line, bytesText(r.Value)); r.Cause != "" {
		console.PrintLine(out, "  because %s", r.Cause)
	}
}

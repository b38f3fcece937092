package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/penstock-connect/penstock/cmd/penstock/internal/console"
	"github.com/penstock-connect/penstock/runtime"
)

const maxLettersInPage = 1000

func deadLettersCommand() *cobra.Command {
	var replay bool
	var limit int
	command := &cobra.Command{
		Use:   "dead-letters NAME [--replay]",
		Short: "List a connector's dead letters, or replay them",
		Long: `List the records that a connector has set aside, with their causes.

--replay takes all of them through the connector's present config to its
destination. One that arrives is not listed or replayed again. One that fails again
stays a dead letter, and the exit code is then 1.

The workers need rest.records.enable=true.`,
		Example: "  penstock dead-letters orders\n  penstock dead-letters orders --replay",
	}
	takeOneConnector(command)
	command.Flags().BoolVar(&replay, "replay", false, "replay all the letters")
	command.Flags().IntVar(&limit, "limit", 20, "list at most this many")
	return newClientCommand(command, func(ctx context.Context, c clientRun) (result, error) {
		switch {
		case replay && command.Flags().Changed("limit"):
			return nil, console.UsageError("--limit is for listing, and --replay takes all letters: leave one out")
		case limit < 1:
			return nil, console.UsageError("--limit is %d: use 1 or more", limit)
		case replay:
			return replayLetters(ctx, c)
		}
		return listLetters(ctx, c, limit)
	})
}

type letterList runtime.DeadLetters

func listLetters(ctx context.Context, c clientRun, limit int) (result, error) {
	all := letterList{Letters: []runtime.DeadLetter{}}
	for {
		page, err := c.worker.DeadLetters(ctx, c.args[0], all.Next, min(limit-len(all.Letters), maxLettersInPage))
		if err != nil {
			return nil, err
		}
		all = letterList{Topic: page.Topic, Letters: append(all.Letters, page.Letters...), Unowned: all.Unowned + page.Unowned, Next: page.Next}
		if all.Next == "" || len(all.Letters) >= limit {
			return all, nil
		}
	}
}

func (letterList) succeeded() bool { return true }

func (l letterList) print(out io.Writer) {
	for _, letter := range l.Letters {
		console.PrintLine(out, "%s-%d@%d  %s", l.Topic, letter.Partition, letter.Offset, letter.Stage)
		for _, field := range [][2]string{
			{"cause", letter.Cause}, {"origin", letter.Origin}, {"topic", letter.Record.Topic},
			{"key", bytesText(letter.Record.Key)}, {"headers", headersText(letter.Record.Headers)}, {"value", bytesText(letter.Record.Value)},
		} {
			if field[1] != "" {
				console.PrintLine(out, "  %-8s %s", field[0], field[1])
			}
		}
		console.PrintLine(out, "")
	}
	switch {
	case l.Topic == "":
		console.PrintLine(out, "This connector has no dead-letter topic. Set errors.tolerance=all and errors.deadletterqueue.topic.name.")
	case l.Next != "":
		console.PrintLine(out, "The first %d in %s. There may be more: raise --limit.", len(l.Letters), l.Topic)
	case len(l.Letters) == 0:
		console.PrintLine(out, "No dead letters to replay in %s.", l.Topic)
	default:
		console.PrintLine(out, "%d in %s. Mend the config, then add --replay.", len(l.Letters), l.Topic)
	}
	printUnowned(out, l.Unowned)
}

func printUnowned(out io.Writer, n int) {
	if n > 0 {
		console.PrintLine(out, "Left out: %d that name no connector. A letter needs errors.deadletterqueue.context.headers.enable=true to be replayed.", n)
	}
}

type replayed runtime.Replay

func replayLetters(ctx context.Context, c clientRun) (result, error) {
	done, err := c.worker.ReplayDeadLetters(ctx, c.args[0])
	if err != nil && done.Delivered+done.Filtered+done.Failed > 0 {
		err = fmt.Errorf("%w\nBefore that: %s", err, replayed(done).counts())
	}
	return replayed(done), err
}

func (r replayed) succeeded() bool { return r.Failed == 0 }

func (r replayed) counts() string {
	return fmt.Sprintf("%d delivered, %d filtered, %d failed again", r.Delivered, r.Filtered, r.Failed)
}

func (r replayed) print(out io.Writer) {
	for _, f := range r.Failures {
		console.PrintLine(out, "Offset %d of partition %d: %s", f.Offset, f.Partition, f.Cause)
	}
	if console.PrintLine(out, "%s.", r.counts()); r.Failed > 0 {
		console.PrintLine(out, "Those that failed are still dead letters.")
	}
	printUnowned(out, r.Unowned)
}

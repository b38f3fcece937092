package cli

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-connect/penstock/cmd/penstock/internal/console"
	"github.com/penstock-connect/penstock/runtime"
)

type applyFlags struct {
	prune, dryRun, wait bool
	maxPrune            int
	timeout, settle     time.Duration
}

func applyCommand(options runtime.Options) *cobra.Command {
	var f applyFlags
	command := &cobra.Command{
		Use:   "apply DIR|FILES...",
		Short: "Make a cluster's connectors match files",
		Long: `Create and update connectors from files: JSON in either shape, properties, YAML
and Strimzi's KafkaConnector. It shows the differences with secrets hidden, has
the worker validate every file before it changes anything, and leaves unchanged
connectors alone.

Exits 0 if all went well, 3 if the files were refused and nothing was changed,
4 if --wait found a connector unhealthy, and 1 for any other failure.`,
		Example: `  penstock apply connectors/ --prune --dry-run
  penstock apply connectors/ --prune --wait`,
		ValidArgsFunction: completeFiles,
		Args: func(command *cobra.Command, paths []string) error {
			switch given := command.Flags().Changed; {
			case len(paths) == 0:
				return console.UsageError("name a folder, or at least one file")
			case given("max-prune") && (!f.prune || f.maxPrune < 0):
				return console.UsageError("--max-prune takes a number from 0, and goes with --prune")
			case (given("timeout") || given("settle")) && !f.wait:
				return console.UsageError("--timeout and --settle go with --wait")
			case f.settle < 0 || f.timeout <= f.settle:
				return console.UsageError("--timeout is %v and --settle is %v: make --timeout the longer, and neither negative", f.timeout, f.settle)
			}
			return nil
		},
	}
	flags := command.Flags()
	flags.BoolVar(&f.prune, "prune", false, "delete the connectors that no file names")
	flags.IntVar(&f.maxPrune, "max-prune", 0, "most connectors that --prune may delete (default half of the cluster's)")
	flags.BoolVar(&f.dryRun, "dry-run", false, "validate and show the differences, but change nothing")
	flags.BoolVar(&f.wait, "wait", false, "wait until every task runs its new config, with no stall")
	flags.DurationVar(&f.timeout, "timeout", 2*time.Minute, "longest that --wait waits")
	flags.DurationVar(&f.settle, "settle", 5*time.Second, "how long the connectors must stay healthy")
	return newClientCommand(command, func(ctx context.Context, c clientRun) (result, error) {
		if !flags.Changed("max-prune") {
			f.maxPrune = -1
		}
		d, err := planDeploy(ctx, c, options, f)
		if err != nil {
			return nil, err
		}
		if !c.asJSON {
			d.printPlan(c.out) // now, since the rest may take minutes
		}
		if len(d.Problems) == 0 && !f.dryRun {
			d.carryOut(ctx, c, f)
		}
		return d, nil
	})
}

// deploy is what apply plans, and how it went.
type deploy struct {
	DryRun     bool      `json:"dry_run"`
	Connectors []*change `json:"connectors"`
	// Problems are why nothing was changed.
	Problems []string `json:"problems"`
	Warnings []string `json:"warnings"`
	// Error is what ended the deploy part of the way.
	Error string `json:"error,omitempty"`
	// Unhealthy has what --wait found wrong, by connector. It is absent without --wait.
	Unhealthy map[string]string `json:"unhealthy,omitzero"`
}

func (d *deploy) carryOut(ctx context.Context, c clientRun, f applyFlags) {
	var goals []goal
	for i, change := range d.Connectors {
		c.progress.Show("Applying "+change.Name, int64(i), int64(len(d.Connectors)))
		if err := change.write(ctx, c); err != nil {
			d.Error = fmt.Sprintf("cannot %s %s: %s", change.Action, change.Name, change.secrets.redact(c.explain(ctx, err).Error()))
			return
		}
		if change.Done = true; change.Action != actionDelete {
			goals = append(goals, change.goal())
		}
	}
	if !f.wait {
		return
	}
	var err error
	if d.Unhealthy, err = awaitGoals(ctx, c, goals, f.settle, f.timeout); err != nil {
		d.Error = "the changes were made, but the wait ended: " + c.explain(ctx, err).Error()
	}
	for _, change := range d.Connectors {
		if cause, found := d.Unhealthy[change.Name]; found {
			d.Unhealthy[change.Name] = change.secrets.redact(cause)
		}
	}
}

func (ch *change) write(ctx context.Context, c clientRun) (err error) {
	switch ch.Action {
	case actionCreate:
		return c.worker.Create(ctx, ch.Name, ch.config, ch.State)
	case actionDelete:
		if err = c.worker.Delete(ctx, ch.Name); isNotFound(err) {
			return nil
		}
		return err
	}
	// A connector that is to rest does so first, and so never runs the new config.
	if ch.State != "" && ch.State != stateRunning {
		err = c.worker.SetState(ctx, ch.Name, ch.State)
	}
	if err == nil && len(ch.Settings) > 0 {
		err = c.worker.PutConfig(ctx, ch.Name, ch.config)
	}
	if err == nil && ch.State == stateRunning {
		err = c.worker.SetState(ctx, ch.Name, ch.State)
	}
	return err
}

func (d *deploy) printPlan(out io.Writer) {
	for _, change := range d.Connectors {
		if change.Action == actionKeep {
			continue
		}
		console.PrintLine(out, "%s %s", change.Action, change.Name)
		if change.State != "" {
			console.PrintLine(out, "  state: %s", change.State)
		}
		for _, s := range change.Settings {
			if s.Old != nil {
				console.PrintLine(out, "  - %s=%s", s.Key, *s.Old)
			}
			if s.New != nil {
				console.PrintLine(out, "  + %s=%s", s.Key, *s.New)
			}
		}
	}
	for _, line := range append(d.Warnings, d.Problems...) {
		console.PrintLine(out, "%s", line)
	}
}

func (d *deploy) print(out io.Writer) {
	counts := map[string]int{}
	var left []string
	for _, change := range d.Connectors {
		if change.Done || d.DryRun || change.Action == actionKeep {
			counts[change.Action]++
		} else {
			left = append(left, change.Name)
		}
	}
	format := "%d created, %d updated, %d deleted, %d unchanged."
	switch {
	case len(d.Problems) > 0:
		console.PrintLine(out, "Refused. Nothing was changed.")
		return
	case d.DryRun:
		format = "Dry run: %d to create, %d to update, %d to delete, %d unchanged."
	}
	console.PrintLine(out, format, counts[actionCreate], counts[actionUpdate], counts[actionDelete], counts[actionKeep])
	for line := range strings.Lines(d.Error) {
		console.PrintLine(out, "%s", strings.TrimSpace(line))
	}
	if len(left) > 0 {
		console.PrintLine(out, "Not done: %s. It is safe to run the command again.", strings.Join(left, ", "))
	}
	if printUnhealthy(out, d.Unhealthy); d.Unhealthy != nil && d.succeeded() {
		console.PrintLine(out, "All are healthy.")
	}
}

func (d *deploy) succeeded() bool { return len(d.Problems)+len(d.Error)+len(d.Unhealthy) == 0 }

func (d *deploy) exitCode() int {
	switch {
	case len(d.Problems) > 0:
		return console.ExitRejected
	case d.Error != "":
		return console.ExitFailure
	}
	return console.ExitUnhealthy
}

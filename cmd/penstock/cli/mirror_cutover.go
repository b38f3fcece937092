package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-connect/penstock/cmd/penstock/internal/console"
	"github.com/penstock-connect/penstock/internal/mirrorapi"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime"
)

const (
	stopTimeout  = 2 * time.Minute
	stopInterval = 200 * time.Millisecond
)

func mirrorCutoverCommand() *cobra.Command {
	var request mirrorapi.CutoverRequest
	var wait, quiet time.Duration
	command := newMirrorCommand(&cobra.Command{
		Use:   "cutover CONNECTOR",
		Short: "Finish a move: check, move the consumer groups and stop the mirror",
		Long: `Finish a move to another cluster. Stop the producers and consumers first.

It checks that the source gets no records, has no open transaction and no live
group, waits for the copy to catch up, and verifies it. Then it commits the
groups' offsets on the target, reads them back, and stops the connector and the
checkpoint connector of its flow.

If a check fails it changes nothing and exits 1. It never lowers an offset, and
is safe to run again, also after an interruption or once it has finished.`,
		Example: "  penstock mirror cutover orders --dry-run\n  penstock mirror cutover orders",
	}, func(ctx context.Context, m mirrorRun) (result, error) {
		if wait < 0 || quiet <= 0 {
			return nil, console.UsageError("--quiet-for must be above 0, as in 5s, and --wait 0 or more, as in 2m")
		}
		request.QuietMillis = max(quiet.Milliseconds(), 1)
		return m.cutOver(ctx, request, wait)
	})
	flags := command.Flags()
	flags.BoolVar(&request.DryRun, "dry-run", false, "make the checks, and change nothing")
	addGroupFlag(command, &request.Groups)
	flags.StringArrayVar(&request.SkipGroups, "skip-group", nil, "neither check nor move this `group`; may be repeated")
	flags.BoolVar(&request.NoGroups, "no-groups", false, "go on if no consumer group is found")
	flags.DurationVar(&quiet, "quiet-for", 5*time.Second, "how long the source must get no record")
	addWaitFlag(command, &wait)
	flags.BoolVar(&request.AllowDoubled, "allow-doubled", false, "go on if the copy has records twice")
	flags.BoolVar(&request.AllowInexact, "allow-inexact", false, "go on if a group would read records again")
	flags.BoolVar(&request.SkipVerify, "skip-verify", false, "do not compare the records")
	return command
}

// cutOver has the worker do what needs Kafka. Stopping is an ordinary request,
// which the worker forwards to its leader.
func (m mirrorRun) cutOver(ctx context.Context, request mirrorapi.CutoverRequest, wait time.Duration) (*cutover, error) {
	status, health, err := m.awaitHealth(ctx, wait)
	if err != nil {
		return nil, err
	}
	if !health.OK {
		return &cutover{DryRun: request.DryRun, Steps: []mirrorapi.Step{health}, Groups: []mirrorapi.Group{}, Ends: []mirrorapi.End{}, Stopped: []string{}}, nil
	}
	all, err := m.worker.Overview(ctx)
	if err != nil {
		return nil, err
	}
	request.Waiting = waitingFor(status, wait)
	result := new(cutover)
	if err := m.operate(ctx, mirrorapi.Cutover, request, result); err != nil {
		return nil, err
	}
	result.Steps = slices.Insert(result.Steps, 0, health)
	if !result.OK {
		if now, found := m.trouble(ctx); found { // it began during the steps
			result.Steps[0] = now
		}
		return result, nil
	}
	names, remark := connectorsToStop(m.connector, all)
	if request.DryRun {
		result.add(mirrorapi.Step{Name: "stop", OK: true, Detail: "would stop " + strings.Join(names, " and ") + remark})
		return result, nil
	}
	for _, name := range names {
		if all[name].Status.Connector.State != "STOPPED" {
			result.Changed = true
		}
		if err := m.stop(ctx, name); err != nil {
			result.add(mirrorapi.Step{Name: "stop", Detail: fmt.Sprintf("%s: %v", name, m.explain(ctx, err)), Fix: "Run the command again."})
			return result, nil
		}
		result.Stopped = append(result.Stopped, name)
	}
	result.add(mirrorapi.Step{Name: "stop", OK: true, Detail: "stopped " + strings.Join(names, " and ") + remark})
	result.add(m.recheck(ctx, result.Ends))
	return result, nil
}

// connectorsToStop adds the checkpoint connectors of a mirror's flow, unless
// another mirror of that flow still needs them.
func connectorsToStop(mirror string, all map[string]runtime.Overview) (names []string, remark string) {
	isClass := func(name, class string) bool {
		given := strings.TrimSpace(all[name].Info.Config["connector.class"])
		return strings.EqualFold(strings.TrimSuffix(given[strings.LastIndex(given, ".")+1:], "Connector"), class)
	}
	flow := func(name string) [2]string {
		config := all[name].Info.Config
		return [2]string{
			cmp.Or(strings.TrimSpace(config["source.cluster.alias"]), "source"), cmp.Or(strings.TrimSpace(config["target.cluster.alias"]), "target"),
		}
	}
	var checkpoints, others []string
	for _, name := range slices.Sorted(maps.Keys(all)) {
		switch {
		case name == mirror || !isClass(mirror, "MirrorSource") || flow(name) != flow(mirror):
		case isClass(name, "MirrorCheckpoint"):
			checkpoints = append(checkpoints, name)
		case isClass(name, "MirrorSource") && all[name].Status.Connector.State != "STOPPED":
			others = append(others, name)
		}
	}
	if len(checkpoints) > 0 && len(others) > 0 {
		return []string{mirror}, fmt.Sprintf("; %s is left running for %s", checkpoints[0], others[0])
	}
	return append([]string{mirror}, checkpoints...), ""
}

// stop returns once the connector's status says that it has stopped.
func (m mirrorRun) stop(ctx context.Context, name string) error {
	m.progress.Show("Stopping "+name, 0, 0)
	asked := false
	for deadline := time.Now().Add(stopTimeout); ; signal.Sleep(ctx, stopInterval) {
		status, err := m.worker.Status(ctx, name)
		switch {
		case err != nil:
			return err
		case status.Connector.State == "STOPPED" && len(status.Tasks) == 0:
			return nil
		case time.Now().After(deadline):
			return fmt.Errorf("still %s after %v", status.Connector.State, stopTimeout)
		case !asked:
			if err := m.worker.Stop(ctx, name); err != nil {
				return err
			}
			asked = true
		}
	}
}

// recheck looks for records that came too late to be copied.
func (m mirrorRun) recheck(ctx context.Context, before []mirrorapi.End) mirrorapi.Step {
	step := mirrorapi.Step{Name: "recheck"}
	var now []mirrorapi.End
	if err := m.operate(ctx, mirrorapi.Ends, struct{}{}, &now); err != nil {
		step.Detail, step.Fix = m.explain(ctx, err).Error(), "Run the command again."
		return step
	}
	step.OK = slices.EqualFunc(before, now, func(a, b mirrorapi.End) bool {
		return a.Topic == b.Topic && a.Partition == b.Partition && a.SourceEnd == b.SourceEnd
	})
	if step.Detail = "the source still ends where it did"; !step.OK {
		step.Detail = "the source got records or topics during the cutover"
		step.Fix = "Stop their producer, and run the command again: it says what is left to copy."
	}
	return step
}

type cutover mirrorapi.CutoverReport

func (c *cutover) add(step mirrorapi.Step) {
	c.Steps, c.OK = append(c.Steps, step), c.OK && step.OK
}

func (c *cutover) succeeded() bool { return c.OK }

func (c *cutover) print(out io.Writer) {
	if c.Verify != nil {
		(*verification)(c.Verify).printDifferences(out)
	}
	printGroups(out, c.Groups)
	for _, step := range c.Steps {
		verdict := runtime.VerdictOK
		if !step.OK {
			verdict = runtime.VerdictFail
		}
		console.PrintLine(out, "%-4s  %-12s  %s", verdict, step.Name, step.Detail)
		if step.Fix != "" {
			console.PrintLine(out, "%20s%s", "", step.Fix)
		}
	}
	if c.OK && c.ExactlyOnce {
		console.PrintLine(out, "note: consumers need isolation.level=read_committed on the target, or they may also read copies that were aborted")
	}
	switch {
	case c.OK && c.DryRun:
		console.PrintLine(out, "Ready to cut over. Nothing was changed.")
	case c.OK && c.Changed:
		console.PrintLine(out, "Cut over. Start the consumers and producers on the target.")
	case c.OK:
		console.PrintLine(out, "Already cut over. Nothing was changed.")
	case c.Changed:
		console.PrintLine(out, "The cutover is not finished. Do not start clients on the target yet.")
	default:
		console.PrintLine(out, "Not cut over. Nothing was changed.")
	}
}

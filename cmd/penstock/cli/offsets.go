package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-connect/penstock/cmd/penstock/internal/console"
	"github.com/penstock-connect/penstock/runtime"
)

// stateTimeout bounds the wait for a stop, and the request that undoes it.
const stateTimeout = 90 * time.Second

func offsetsCommand() *cobra.Command {
	var m offsetMove
	var toTime string
	var dryRun, yes bool
	command := &cobra.Command{
		Use:   "offsets NAME",
		Short: "Show a connector's offsets, reset or rewind them, or skip a record",
		Long: `Show where a connector goes on reading. With --reset, --to-time, --to-offset or
--skip, show what would change and ask. It then stops the connector, changes the
offsets, and puts the connector back in its state, also if it is interrupted.

Any connector can be reset. The other changes are for sinks and Kafka sources.`,
		Example: `  penstock offsets orders
  penstock offsets orders --to-time 2h
  penstock offsets orders --to-time 2026-03-01T02:30:00Z --topic orders --yes
  penstock offsets orders --skip`,
	}
	flags := command.Flags()
	flags.BoolVar(&m.reset, "reset", false, "delete the offsets, so that the connector starts afresh")
	flags.StringVar(&toTime, "to-time", "", "rewind to a `time` with a zone, as in 2026-03-01T02:30:00Z, or to a time ago, as in 90m")
	flags.BoolVar(&m.forward, "forward", false, "let --to-time also move offsets forward, past unread records")
	flags.Int64Var(&m.toOffset, "to-offset", 0, "read this `offset` next, in the one partition that --topic and --partition leave")
	flags.BoolVar(&m.skip, "skip", false, "skip the record on which a task failed, or the next in --topic and --partition")
	flags.StringVar(&m.topic, "topic", "", "only this `topic`")
	flags.Int32Var(&m.partition, "partition", 0, "only the partition with this `number`")
	flags.BoolVar(&dryRun, "dry-run", false, "show what would change, and change nothing")
	flags.BoolVarP(&yes, "yes", "y", false, "do not ask")
	takeOneConnector(command)
	return newClientCommand(command, func(ctx context.Context, c clientRun) (result, error) {
		if err := m.parse(flags.Changed, toTime, time.Now()); err != nil {
			return nil, console.UsageError("%v", err)
		}
		plan, err := previewOffsets(ctx, c, &m)
		if err != nil || !m.changes() || dryRun {
			return plan, err
		}
		if !yes {
			if !c.asJSON {
				plan.printTable(c.out)
			}
			if c.asJSON || !console.Confirm(ctx, command.InOrStdin(), c.errOut, "Change the offsets?") {
				return nil, errors.New("nothing was changed: confirm with --yes, or only look with --dry-run")
			}
		}
		return plan, plan.carryOut(ctx, c, &m)
	})
}

// carryOut stops the connector, changes its offsets and restores its state.
func (p *offsetsPlan) carryOut(ctx context.Context, c clientRun, m *offsetMove) (err error) {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP) // a lost terminal must not leave it stopped
	defer stop()
	// A write that is cut off might land after the one that undoes it.
	whole := context.WithoutCancel(ctx)
	status, err := c.worker.Status(ctx, p.Connector) // the question may have been open for long
	if err != nil {
		return err
	}
	if state := status.Connector.State; state == stateUnassigned || state == stateRestarting {
		return fmt.Errorf("%s is %s, so the state to put it back in is unknown: try again once it has a worker", p.Connector, state)
	}
	if p.State = intendedState(status); p.State != stateStopped {
		defer func() { err = p.restore(ctx, c, err) }()
		if err := c.worker.SetState(whole, p.Connector, stateStopped); err != nil {
			return err
		}
	}
	unmet, err := awaitGoals(ctx, c, []goal{{name: p.Connector, state: stateStopped}}, 0, stateTimeout)
	if err != nil {
		return err
	} else if len(unmet) > 0 {
		return fmt.Errorf("the offsets were not changed, since %s did not stop: it %s", p.Connector, unmet[p.Connector])
	}
	// The tasks stored their last offsets as they stopped.
	if err := errors.Join(p.read(ctx, c, m), ctx.Err()); err != nil {
		return err
	}
	if err := m.plan(p); err != nil {
		return fmt.Errorf("the offsets were not changed: %w", err)
	}
	var message string
	if changes := p.requests(); m.reset && !m.filters() {
		message, err = c.worker.ResetOffsets(whole, p.Connector)
	} else if len(changes) > 0 {
		message, err = c.worker.AlterOffsets(whole, p.Connector, changes)
	}
	if err != nil {
		return console.ExitError{Code: console.ExitFailure, Cause: c.explain(whole, err)}
	}
	if at := strings.Index(message, "Warning: "); at >= 0 {
		p.Notes = append(p.Notes, message[at:])
	} else if p.layout.offset == "" {
		p.Notes = append(p.Notes, message) // it says whether a position may be kept elsewhere too
	}
	p.Applied = true
	return nil
}

// restore undoes the stop, and adds how that went to failure.
func (p *offsetsPlan) restore(ctx context.Context, c clientRun, failure error) error {
	if exit, explained := errors.AsType[console.ExitError](failure); explained {
		failure = exit.Cause
	} else if failure != nil && ctx.Err() != nil {
		failure = errors.New("interrupted before the offsets were changed")
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stateTimeout)
	defer cancel()
	err := c.worker.SetState(ctx, p.Connector, p.State)
	// Until the status follows, the next command would take it for stopped.
	for err == nil {
		var status runtime.ConnectorStatus
		if status, err = c.worker.Status(ctx, p.Connector); status.Connector.State == stateFailed || status.Connector.State == p.State {
			break
		}
		time.Sleep(awaitInterval)
	}
	if err != nil {
		if failure == nil {
			failure = errors.New("the offsets were changed")
		}
		fix := map[string]string{stateRunning: "resume", statePaused: "pause"}[p.State]
		failure = fmt.Errorf("%w\n%s may still be stopped, so %s it: %w", failure, p.Connector, fix, err)
	} else if failure != nil {
		failure = fmt.Errorf("%w\n%s is %s again", failure, p.Connector, p.State)
	} else {
		return nil
	}
	return console.ExitError{Code: console.ExitFailure, Cause: failure}
}

func (p *offsetsPlan) printTable(out io.Writer) {
	number := func(n *int64) any {
		if n == nil {
			return "-"
		}
		return *n
	}
	headings := []any{"TOPIC", "PARTITION", "START", "END", "NEXT", "LAG"}
	if p.changes {
		headings = append(headings, "NEW", "EFFECT")
	}
	table, others := console.NewTable(headings...), console.NewTable("SOURCE PARTITION", "OFFSET")
	for _, row := range p.Partitions {
		cells := []any{row.Topic, row.Partition, number(row.Start), number(row.End), number(row.Next), number(row.lag())}
		if p.changes {
			cells = append(cells, number(row.New), row.Effect)
		}
		table.Add(cells...)
	}
	for _, offset := range p.Others {
		others.Add(compactJSON(offset.Partition), compactJSON(offset.Offset))
	}
	table.Print(out)
	others.Print(out)
	if len(p.Partitions)+len(p.Others) == 0 {
		console.PrintLine(out, "%s has no stored offsets.", p.Connector)
	}
	for _, note := range p.Notes {
		console.PrintLine(out, "%s", note)
	}
}

func (p *offsetsPlan) print(out io.Writer) {
	switch p.printTable(out); {
	case p.Applied && len(p.requests())+len(p.Others) == 0:
		console.PrintLine(out, "No offset had to change. %s is %s.", p.Connector, p.State)
	case p.Applied:
		console.PrintLine(out, "Changed the offsets. %s is %s.", p.Connector, p.State)
	case p.changes:
		console.PrintLine(out, "Dry run: nothing was changed.")
	}
}

func (*offsetsPlan) succeeded() bool { return true }

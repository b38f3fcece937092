package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-connect/penstock/cmd/penstock/internal/console"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime"
)

const minStatusInterval = 100 * time.Millisecond

func statusCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "status [NAME...]",
		Short: "Show connectors' state, rate, lag and cause of trouble",
		Long: `Show each connector's state, rate and lag across the cluster, with what needs
attention first. Given names, it shows their tasks too. A Java worker gives no
rate or lag.

Exits 0 if all are running, paused or stopped, 4 if any is not, and 1 if the
worker cannot be asked.`,
		ValidArgsFunction: completeConnectors,
	}
	watch := command.Flags().BoolP("watch", "w", false, "show it again at each interval, until Ctrl-C")
	interval := command.Flags().Duration("interval", 2*time.Second, "time over which a rate is measured; 0 leaves rates out")
	return newClientCommand(command, func(ctx context.Context, c clientRun) (result, error) {
		if *interval < minStatusInterval && (*watch || *interval != 0) {
			return nil, console.UsageError("--interval is %v: use %v or more, or 0 without --watch", *interval, minStatusInterval)
		}
		report, err := readStatus(ctx, c, nil)
		switch {
		case err != nil:
			return nil, err
		case *watch:
			return nil, watchStatus(ctx, c, report, *interval)
		case *interval == 0 || len(report.activity.Connectors) == 0:
			return report, nil
		}
		signal.Sleep(ctx, *interval)
		return readStatus(ctx, c, report)
	})
}

// watchStatus outlasts an outage, and shows it in place of the last figures.
func watchStatus(ctx context.Context, c clientRun, report *statusReport, interval time.Duration) error {
	for failure := error(nil); ; {
		var err error
		switch {
		case c.asJSON && failure != nil:
			err = printJSONLine(c.out, map[string]string{"error": failure.Error()})
		case c.asJSON:
			err = printJSONLine(c.out, report)
		default:
			console.ClearScreen(c.out)
			if console.PrintLine(c.out, "%s", time.Now().Format(time.RFC3339)); failure != nil {
				console.PrintLine(c.out, "%v", failure)
			} else {
				report.print(c.out)
			}
		}
		if err != nil || !signal.Sleep(ctx, interval) {
			return err
		}
		if report, failure = readStatus(ctx, c, report); ctx.Err() != nil {
			return nil
		}
	}
}

type statusReport struct {
	Time       time.Time      `json:"time"`
	Connectors []connectorRow `json:"connectors"`
	Notes      []string       `json:"notes"`

	activity  runtime.Activity
	withTasks bool
}

// throughput has nil for a figure that is unknown.
type throughput struct {
	Rate                 *float64 `json:"rate,omitempty"`
	Lag                  *int64   `json:"lag,omitempty"`
	OldestUnackedSeconds *float64 `json:"oldest_unacked_seconds,omitempty"`
}

type connectorRow struct {
	Name string `json:"name"`
	Type string `json:"type"`
	condition
	throughput
	Tasks []taskRow `json:"tasks"`
}

type taskRow struct {
	ID       int    `json:"id"`
	WorkerID string `json:"worker_id"`
	condition
	throughput
}

// readStatus takes its rates from the report before, which may be nil.
func readStatus(ctx context.Context, c clientRun, before *statusReport) (*statusReport, error) {
	names, err := c.worker.Connectors(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range c.args {
		if !slices.Contains(names, name) {
			return nil, noSuchConnector(name)
		}
	}
	statuses, err := c.worker.Statuses(ctx)
	if err != nil {
		return nil, err
	}
	r := &statusReport{Time: time.Now().UTC(), Connectors: []connectorRow{}, Notes: []string{}, withTasks: len(c.args) > 0}
	if r.activity, err = c.worker.Activity(ctx); isNotFound(err) {
		r.Notes = append(r.Notes, "This worker gives no rate or lag: it is Java's, or an older Penstock.")
	} else if err != nil {
		r.Notes = append(r.Notes, "No rate or lag: "+err.Error())
	}
	for _, worker := range r.activity.Workers {
		if worker.Error != "" {
			r.Notes = append(r.Notes, fmt.Sprintf("No rate or lag from worker %s: %s", worker.WorkerID, worker.Error))
		}
	}
	for _, name := range names {
		if len(c.args) == 0 || slices.Contains(c.args, name) {
			r.Connectors = append(r.Connectors, r.rowOf(name, statuses[name], cmp.Or(before, new(statusReport)).activity))
		}
	}
	slices.SortStableFunc(r.Connectors, func(a, b connectorRow) int { return cmp.Compare(urgency(a.State), urgency(b.State)) })
	return r, nil
}

// rowOf gives no sum that lacks a worker, since that would pass for the whole.
func (r *statusReport) rowOf(name string, status runtime.ConnectorStatus, before runtime.Activity) connectorRow {
	row := connectorRow{Name: name, Type: status.Type, condition: worstOf(status), Tasks: []taskRow{}}
	figures := r.activity.Connectors[name]
	if figures.Complete {
		row.Lag, row.OldestUnackedSeconds = figures.Lag, figures.OldestUnackedSeconds
	}
	for _, task := range status.Tasks {
		own := taskRow{ID: task.ID, WorkerID: task.WorkerID, condition: conditionOf(task.State)}
		if now, found := taskIn(r.activity, name, task.ID); found {
			own.throughput = throughput{rateOf(name, now, r.activity, before), now.Lag, now.OldestUnackedSeconds}
		}
		if own.Rate != nil && figures.Complete {
			row.Rate = new(*cmp.Or(row.Rate, new(float64)) + *own.Rate)
		}
		row.Tasks = append(row.Tasks, own)
	}
	return row
}

func taskIn(activity runtime.Activity, connector string, id int) (runtime.TaskActivity, bool) {
	tasks := activity.Connectors[connector].Tasks
	if at := slices.IndexFunc(tasks, func(task runtime.TaskActivity) bool { return task.ID == id }); at >= 0 {
		return tasks[at], true
	}
	return runtime.TaskActivity{}, false
}

// rateOf returns records a second, or nil if the task's worker did not answer both times.
func rateOf(connector string, task runtime.TaskActivity, now, before runtime.Activity) *float64 {
	timeIn := func(activity runtime.Activity) int64 {
		for _, worker := range activity.Workers {
			if worker.WorkerID == task.WorkerID {
				return worker.TimeMillis
			}
		}
		return 0
	}
	start, end := timeIn(before), timeIn(now)
	if start == 0 || end <= start {
		return nil
	}
	added := task.Written // after a restart or a move, it counts from 0
	if old, found := taskIn(before, connector, task.ID); found && old.WorkerID == task.WorkerID && old.Plan == task.Plan && old.Written <= task.Written {
		added -= old.Written
	}
	return new(float64(added) * 1000 / float64(end-start))
}

func (t throughput) cells() (rate, lag string) {
	rate, lag = "-", "-"
	if t.Rate != nil {
		rate = strings.TrimSuffix(strconv.FormatFloat(*t.Rate, 'f', 1, 64), ".0") + "/s"
	}
	if t.Lag != nil {
		lag = strconv.FormatInt(*t.Lag, 10)
	} else if t.OldestUnackedSeconds != nil {
		lag = fmt.Sprintf("%.1fs", *t.OldestUnackedSeconds)
	}
	return rate, lag
}

func (r *statusReport) print(out io.Writer) {
	if len(r.Connectors) == 0 {
		console.PrintLine(out, "The cluster has no connectors.")
	}
	connectors := console.NewTable("NAME", "TYPE", "STATE", "TASKS", "RATE", "LAG")
	tasks := console.NewTable("TASK", "WORKER", "STATE", "RATE", "LAG")
	var causes []string
	for _, row := range r.Connectors {
		if row.Cause != "" {
			causes = append(causes, row.Name+": "+row.Cause)
		}
		running := 0
		for _, task := range row.Tasks {
			if task.State == stateRunning {
				running++
			}
			if !r.withTasks {
				continue
			}
			rate, lag := task.cells()
			tasks.Add(fmt.Sprintf("%s/%d", row.Name, task.ID), task.WorkerID, task.State, rate, lag)
			if cause := fmt.Sprintf("task %d: %s", task.ID, task.Cause); task.Cause != "" && cause != row.Cause {
				causes = append(causes, row.Name+": "+cause)
			}
		}
		rate, lag := row.cells()
		connectors.Add(row.Name, row.Type, row.State, fmt.Sprintf("%d/%d", running, len(row.Tasks)), rate, lag)
	}
	connectors.Print(out)
	tasks.Print(out)
	for _, line := range append(causes, r.Notes...) {
		console.PrintLine(out, "%s", line)
	}
}

func (r *statusReport) succeeded() bool {
	return !slices.ContainsFunc(r.Connectors, func(row connectorRow) bool { return !row.isHealthy() })
}

func (*statusReport) exitCode() int { return console.ExitUnhealthy }

package cli

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/cmd/penstock/internal/console"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime"
)

const (
	awaitInterval = 200 * time.Millisecond
	// failureGrace lets a FAILED status from before a change be replaced. A task
	// has 5 s to stop, by default.
	failureGrace = 8 * time.Second
)

// goal is a state that a connector and its tasks are to reach.
type goal struct {
	name, state string
	// strict also asks that the tasks run the stored config, with no stall.
	strict bool
	// oldValues are those that a deploy has replaced.
	oldValues map[string]string
}

// awaitGoals returns once all goals have been met together for settle. It gives up
// at the timeout, or when all that are not met have failed, and then says what is
// wrong with each of those.
func awaitGoals(ctx context.Context, c clientRun, goals []goal, settle, timeout time.Duration) (map[string]string, error) {
	waiting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var unmet map[string]string
	var lastErr error
	lastUnmet, lastHopeful := time.Now(), time.Now()
	recent := map[string]string{}
	for ; waiting.Err() == nil; signal.Sleep(waiting, awaitInterval) {
		found, failed, err := checkGoals(waiting, c, goals)
		if waiting.Err() != nil {
			break
		}
		// A worker may be restarting, or a balancer may have chosen one that is.
		if lastErr = err; err != nil || len(found) > failed {
			lastHopeful = time.Now()
		}
		if err != nil {
			lastUnmet = time.Now()
			continue
		}
		if unmet = found; len(unmet) > 0 {
			lastUnmet, recent = time.Now(), unmet
		} else {
			lastHopeful = time.Now()
		}
		if len(unmet) == 0 && time.Since(lastUnmet) >= settle || time.Since(lastHopeful) >= failureGrace {
			return unmet, nil
		}
		c.progress.Show("Waiting for the connectors", int64(len(goals)-len(unmet)), int64(len(goals)))
	}
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case lastErr != nil:
		return nil, lastErr
	case len(unmet) > 0:
		return unmet, nil
	case len(recent) == 0:
		return nil, fmt.Errorf("the worker did not answer within %v", timeout)
	}
	for name, cause := range recent {
		recent[name] = fmt.Sprintf("has been healthy for less than %v; before that, it %s", settle, cause)
	}
	return recent, nil
}

func checkGoals(ctx context.Context, c clientRun, goals []goal) (unmet map[string]string, failed int, err error) {
	statuses, err := c.worker.Statuses(ctx)
	if err != nil {
		return nil, 0, err
	}
	var activity runtime.Activity
	if slices.ContainsFunc(goals, func(g goal) bool { return g.strict }) {
		if activity, err = c.worker.Activity(ctx); err != nil && !isNotFound(err) {
			return nil, 0, err
		}
	}
	unmet = map[string]string{}
	for _, g := range goals {
		status := statuses[g.name]
		cause := g.missedBy(status)
		if cause == "" && g.strict && g.state == stateRunning {
			if cause, err = g.outdatedIn(ctx, c, status, activity); err != nil {
				return nil, 0, err
			}
		}
		if cause == "" {
			continue
		}
		if unmet[g.name] = cause; worstOf(status).State == stateFailed || g.state == stateRunning && g.strict && isAtRest(status.Connector.State) {
			failed++
		}
	}
	return unmet, failed, nil
}

// missedBy says how a status falls short of the goal, or returns "".
func (g goal) missedBy(status runtime.ConnectorStatus) string {
	worst := worstOf(status)
	if worst.State == stateStale || g.state == stateRunning && (worst.State == stateFailed || g.strict && worst.State != stateRunning) {
		return worst.String()
	}
	// What has failed is at rest already, and a pause does not change its state.
	reached := func(job runtime.State) bool {
		return job.State == g.state || job.State == stateFailed && g.state == statePaused
	}
	if !reached(status.Connector) {
		return conditionOf(status.Connector).String()
	}
	for _, task := range status.Tasks {
		if !reached(task.State) || g.state == stateStopped {
			return fmt.Sprintf("has task %d, which %v", task.ID, conditionOf(task.State))
		}
	}
	return ""
}

// outdatedIn says why running tasks may not have the stored config, or returns "".
// Java does not tell, so there the task configs must have lost the old values.
func (g goal) outdatedIn(ctx context.Context, c clientRun, status runtime.ConnectorStatus, activity runtime.Activity) (string, error) {
	const outdated = "has tasks that have not started with the new config"
	if figures := activity.Connectors[g.name]; figures.Current {
		return "", nil
	} else if len(status.Tasks) == 0 {
		return "has no tasks yet", nil
	} else if figures.Complete {
		return outdated, nil
	}
	for _, worker := range activity.Workers {
		if worker.Error != "" {
			return fmt.Sprintf("has tasks whose config is unknown, for lack of an answer from worker %s: %s", worker.WorkerID, worker.Error), nil
		}
	}
	if len(g.oldValues) == 0 {
		return "", nil
	}
	tasks, err := c.worker.Tasks(ctx, g.name)
	for _, task := range tasks {
		for key, old := range g.oldValues {
			if value, isSet := task.Config[key]; isSet && value == old && old != hiddenValue {
				return outdated, nil
			}
		}
	}
	return "", err
}

func printUnhealthy(out io.Writer, causes map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(causes)) {
		console.PrintLine(out, "%s %s", name, causes[name])
	}
}

package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/runtime"
)

// Connect's states, and two that Penstock's traces add to them.
const (
	stateRunning    = "RUNNING"
	statePaused     = "PAUSED"
	stateStopped    = "STOPPED"
	stateFailed     = "FAILED"
	stateRestarting = "RESTARTING"
	stateUnassigned = "UNASSIGNED"
	stateStalled    = "STALLED"
	stateStale      = "STALE"
)

func isAtRest(state string) bool { return state == statePaused || state == stateStopped }

// urgency is lowest for the state that most needs a person.
func urgency(state string) int {
	return slices.Index([]string{stateFailed, stateStalled, stateStale, stateUnassigned, stateRestarting, stateStopped, statePaused, stateRunning}, state)
}

// condition is the state of a connector or task, and why it is so.
type condition struct {
	State string `json:"state"`
	// Cause is one line. For a healthy state it is a notice, if there is any.
	Cause string `json:"cause,omitempty"`
}

func (c condition) isHealthy() bool { return c.State == stateRunning || isAtRest(c.State) }

func (c condition) String() string {
	return strings.TrimSuffix("is "+c.State+": "+c.Cause, ": ")
}

func conditionOf(job runtime.State) condition {
	first, _, _ := strings.Cut(job.Trace, "\n")
	c := condition{job.State, first}
	// A Java trace ends with the root cause.
	if at := strings.LastIndex(job.Trace, "\nCaused by: "); at >= 0 {
		root, _, _ := strings.Cut(job.Trace[at+1:], "\n")
		c.Cause = strings.TrimSpace(first) + " " + root
	}
	switch {
	case job.State == stateFailed:
	case strings.HasPrefix(first, "This view is stale"):
		c.State = stateStale
	case strings.HasPrefix(first, "Stalled since"):
		c.State = stateStalled
	case job.State == "":
		c.State = stateUnassigned
	}
	c.Cause = fmt.Sprintf("%.1000s", strings.TrimSpace(c.Cause))
	return c
}

// worstOf sums a connector and its tasks up.
func worstOf(status runtime.ConnectorStatus) condition {
	worst := conditionOf(status.Connector)
	for _, task := range status.Tasks {
		c := conditionOf(task.State)
		if urgency(c.State) < urgency(worst.State) || c.State == worst.State && worst.Cause == "" && c.Cause != "" {
			worst = condition{c.State, strings.TrimSuffix(fmt.Sprintf("task %d: %s", task.ID, c.Cause), ": ")}
			if c.Cause == "" && c.isHealthy() {
				worst.Cause = ""
			}
		}
	}
	return worst
}

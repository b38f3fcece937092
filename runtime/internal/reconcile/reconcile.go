// Package reconcile decides what one worker must start, stop, pause or resume
// to match the config and its assignment. It is pure.
package reconcile

import (
	"slices"

	"github.com/penstock-connect/penstock/runtime/internal/state"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// Verb is what to do with a job.
type Verb string

// The verbs. A job is started again only once its last instance is gone.
const (
	Start Verb = "start"
	// Stop ends a job that this worker should not run.
	Stop Verb = "stop"
	// Restart ends an instance that another will replace.
	Restart Verb = "restart"
	Pause   Verb = "pause"
	Resume  Verb = "resume"
)

// Action is one step towards the wanted state.
type Action struct {
	Verb Verb
	Job  wire.Job
}

// Instance is a job that this worker has started. Marks are the config
// snapshot's at that moment.
type Instance struct {
	StartMark int64
	Target    wire.Target
	Failed    bool
	FailMark  int64
	Ending    bool
}

// Wanted reports whether the job should have an instance on its owner.
func Wanted(s state.Snapshot, job wire.Job) bool {
	c, _ := s.Connector(job.Connector)
	return s.Has(job) && (!job.IsTask() || c.Target != wire.Stopped)
}

// Assignment is what the group has given this worker.
type Assignment struct {
	Owned map[wire.Job]bool
	// ConfigMark is how far every worker has acted on the config. Tasks
	// committed later wait: their forerunners may not have stored their offsets.
	ConfigMark int64
}

// Diff returns the actions that are due, sorted by job.
func Diff(s state.Snapshot, a Assignment, running map[wire.Job]Instance) []Action {
	var actions []Action
	for job := range a.Owned {
		c, _ := s.Connector(job.Connector)
		if _, started := running[job]; !started && Wanted(s, job) && (!job.IsTask() || c.TasksMark <= a.ConfigMark) {
			actions = append(actions, Action{Start, job})
		}
	}
	for job, instance := range running {
		c, _ := s.Connector(job.Connector)
		switch {
		case instance.Ending:
		case !a.Owned[job] || !Wanted(s, job):
			actions = append(actions, Action{Stop, job})
		case outdated(c, job, instance):
			actions = append(actions, Action{Restart, job})
		case instance.Failed || instance.Target == c.Target:
		case c.Target == wire.Paused:
			actions = append(actions, Action{Pause, job})
		default:
			actions = append(actions, Action{Resume, job})
		}
	}
	slices.SortFunc(actions, func(a, b Action) int { return wire.CompareJobs(a.Job, b.Job) })
	return actions
}

func outdated(c state.Connector, job wire.Job, instance Instance) bool {
	changed, requested, ifFailed := c.TasksMark, c.Restarts.Tasks, c.Restarts.FailedTasks
	if !job.IsTask() {
		// A connector holds no work in progress, so a new target simply replaces it.
		if instance.Target != c.Target {
			return true
		}
		changed, requested, ifFailed = c.ConfigMark, c.Restarts.Connector, c.Restarts.FailedConnector
	}
	return max(changed, requested) > instance.StartMark || instance.Failed && ifFailed > instance.FailMark
}

package task

import (
	"fmt"
	"log/slog"
)

// Reporter is where the parts of a task say what happens: its status, its
// counters and its log. It is safe for concurrent use.
type Reporter struct {
	Status   *StatusTracker
	Counters *Counters
	Log      *slog.Logger
	Tap      TaskTap
	// Redact hides the connector's secrets in a text.
	Redact func(string) string
}

// NewReporter returns the Reporter for one task.
func NewReporter(o Options) *Reporter {
	r := &Reporter{Counters: new(Counters), Log: o.Log, Tap: TaskTap{o.Tap, o.Spec.Name, o.ID, o.Spec.Redact}, Redact: o.Spec.Redact}
	if r.Log == nil {
		r.Log = slog.New(slog.DiscardHandler)
	}
	r.Status = newStatusTracker(o.OnStatus, r.logHeldUp)
	if o.Spec.Sink != nil {
		r.Status.pluginParty = "sink"
	}
	return r
}

// Warn logs an error without its secrets.
func (r *Reporter) Warn(message string, cause error, args ...any) {
	r.Log.Warn(message, append(args, "error", r.Redact(fmt.Sprint(cause)))...)
}

func (r *Reporter) logHeldUp(cause error) {
	if cause == nil {
		r.Log.Info("the task is no longer held up")
		return
	}
	r.Warn("the task cannot progress, and keeps trying", cause)
}

package task

import (
	"context"
	"errors"
	"sync/atomic"
)

// ErrStopped is what a step returns when it gave up because the task is stopping.
var ErrStopped = errors.New("the task was stopped")

// Lifetime tells the goroutines around one opened plugin when to stop, and keeps
// the error that failed them. It is safe for concurrent use.
type Lifetime struct {
	running, draining         context.Context
	stopRunning, stopDraining context.CancelFunc
	report                    *Reporter
	failure                   atomic.Pointer[error]
}

// NewLifetime returns a Lifetime that runs until ctx ends. End must be called.
func NewLifetime(ctx context.Context, report *Reporter) *Lifetime {
	l := &Lifetime{report: report}
	l.running, l.stopRunning = context.WithCancel(ctx)
	l.draining, l.stopDraining = context.WithCancel(context.WithoutCancel(ctx))
	return l
}

// Running ends when the task is told to stop, or fails.
func (l *Lifetime) Running() context.Context { return l.running }

// Draining outlives Running, for as long as records in flight may be delivered.
func (l *Lifetime) Draining() context.Context { return l.draining }

// Stop ends Running.
func (l *Lifetime) Stop() { l.stopRunning() }

// End ends both Running and Draining.
func (l *Lifetime) End() {
	l.stopRunning()
	l.stopDraining()
}

// FailOn fails the task unless err is nil. Once the task is stopping, the error
// is only logged: the next run meets it again if its cause is still there.
func (l *Lifetime) FailOn(err error) {
	switch {
	case err == nil || l.failure.Load() != nil:
	case l.running.Err() == nil:
		l.failure.CompareAndSwap(nil, new(err))
		l.stopRunning()
	default:
		l.report.Warn("error while stopping", err)
	}
}

// Cause returns why the work ends, given the error that a step gave up with.
func (l *Lifetime) Cause(err error) error {
	if failure := l.failure.Load(); failure != nil {
		return *failure
	}
	if l.running.Err() != nil {
		return ErrStopped
	}
	return err
}

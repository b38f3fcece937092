package task

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/plugin"
)

const (
	// firstTimeout bounds an attempt, so that its cause shows in the status well
	// within half a minute.
	firstTimeout   = 15 * time.Second
	longestTimeout = 10 * time.Minute
)

// Retry repeats call for as long as its error is retriable, and shows that error
// in the status meanwhile. If ctx ends first, the result is still retriable.
func (r *Reporter) Retry(ctx context.Context, source FaultSource, call func() error) error {
	defer r.Status.Clear(source)
	return r.retry(ctx, source, call)
}

// retry is Retry that leaves the last error in the status.
func (r *Reporter) retry(ctx context.Context, source FaultSource, call func() error) error {
	var backoff signal.Backoff
	for {
		began := r.Status.Earliest(source)
		err := call()
		if !connect.IsRetriable(err) || ctx.Err() != nil {
			return err
		}
		r.Status.SetSince(source, err, began)
		if !r.BackOff(ctx, &backoff) {
			return err
		}
	}
}

// BackOff counts a retry and waits. It reports whether ctx lives.
func (r *Reporter) BackOff(ctx context.Context, b *signal.Backoff) bool {
	r.Counters.Update(func(s *Stats) { s.Retries++ })
	return b.Wait(ctx)
}

// WithTimeout bounds a call. An error after the time is up counts as retriable.
func WithTimeout(ctx context.Context, timeout time.Duration, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := call(ctx)
	if plugin.Interrupted(ctx, err) {
		return connect.Retriable(err)
	}
	return err
}

// WithDeadline is [context.WithDeadline], except that the zero time means none.
func WithDeadline(ctx context.Context, deadline time.Time) (context.Context, context.CancelFunc) {
	if deadline.IsZero() {
		return ctx, func() {}
	}
	return context.WithDeadline(ctx, deadline)
}

// GrowingTimeout bounds the attempts at one job. It doubles whenever it is
// reached, so that work which is only slow gets done in the end. The zero value
// is ready, and it is safe for concurrent use.
type GrowingTimeout struct{ grown atomic.Int64 }

// Run makes one attempt, as [WithTimeout] does.
func (g *GrowingTimeout) Run(ctx context.Context, call func(context.Context) error) error {
	timeout, began := max(time.Duration(g.grown.Load()), firstTimeout), time.Now()
	err := WithTimeout(ctx, timeout, call)
	if time.Since(began) >= timeout {
		g.grown.Store(int64(min(2*timeout, longestTimeout)))
	} else if err == nil {
		g.grown.Store(0)
	}
	return err
}

// WithGrowingTimeout makes a call for [Reporter.Retry].
func WithGrowingTimeout(ctx context.Context, call func(context.Context) error) func() error {
	var timeout GrowingTimeout
	return func() error { return timeout.Run(ctx, call) }
}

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
	// firstPatience bounds an attempt, so that its cause shows in the status
	// well within half a minute.
	firstPatience = 15 * time.Second
	maxPatience   = 10 * time.Minute
)

// waitFor reports whether event came before ctx ended.
func waitFor(ctx context.Context, event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	case <-ctx.Done():
		return false
	}
}

// sleep waits for d or for early. It reports whether ctx lives.
func sleep(ctx context.Context, d time.Duration, early <-chan struct{}) bool {
	select {
	case <-early: // spares each transaction a timer
		return ctx.Err() == nil
	default:
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-early:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// backOff counts a retry and waits. It reports whether ctx lives.
func (t *Task) backOff(ctx context.Context, b *signal.Backoff) bool {
	t.count(func(s *Stats) { s.Retries++ })
	return b.Wait(ctx)
}

// retry repeats call for as long as its fault is a passing one, and shows that
// fault in the status. If ctx ends first, the result is still retriable.
func (t *Task) retry(ctx context.Context, c concern, call func() error) error {
	defer t.board.report(c, nil)
	var delay signal.Backoff
	for {
		began := t.board.earliest(c)
		err := call()
		if !connect.IsRetriable(err) || ctx.Err() != nil {
			return err
		}
		t.board.reportSince(c, err, began)
		if !t.backOff(ctx, &delay) {
			return err
		}
	}
}

// within bounds a call. An error after the time is up counts as a passing one.
func within(ctx context.Context, limit time.Duration, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := call(ctx)
	if plugin.Interrupted(ctx, err) {
		return connect.Retriable(err)
	}
	return err
}

// growingTimeout bounds the attempts at one job. It doubles whenever it is
// reached, so that work which is merely slow gets done in the end.
type growingTimeout struct{ grown atomic.Int64 }

func (g *growingTimeout) run(ctx context.Context, call func(context.Context) error) error {
	limit, began := max(time.Duration(g.grown.Load()), firstPatience), time.Now()
	err := within(ctx, limit, call)
	if time.Since(began) >= limit {
		g.grown.Store(int64(min(2*limit, maxPatience)))
	} else if err == nil {
		g.grown.Store(0)
	}
	return err
}

// patiently makes a call for retry.
func patiently(ctx context.Context, call func(context.Context) error) func() error {
	var timeout growingTimeout
	return func() error { return timeout.run(ctx, call) }
}

// bell wakes one waiter, however often it was rung.
type bell chan struct{}

func newBell() bell { return make(bell, 1) }

func (b bell) ring() { signal.Ring(b) }

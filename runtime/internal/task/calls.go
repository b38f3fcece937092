package task

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/signal"
)

const (
	// firstPatience bounds an attempt, so that its cause shows in the status
	// well within half a minute.
	firstPatience = 15 * time.Second
	maxPatience   = 10 * time.Minute
	// cancelGrace is how long a call gets to return once its context has ended.
	cancelGrace = time.Second
)

// panicError unwraps to nothing, so that a panic is never taken as retriable.
type panicError string

func (e panicError) Error() string { return string(e) }

func isPanic(err error) bool { return errors.As(err, new(panicError)) }

// guard turns a panic in plugin code into an error.
func guard(what string, call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = panicError(fmt.Sprintf("panic in %s: %v\n%s", what, cause, debug.Stack()))
		}
	}()
	return call()
}

var errAbandoned = errors.New("was abandoned, since it did not return in time")

// detach is guard on another goroutine, which is left behind if it outlasts ctx.
func detach(ctx context.Context, what string, call func() error) error {
	var err error
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		err = guard(what, call)
	}()
	if waitFor(ctx, returned) || waitBriefly(returned) {
		return err
	}
	return fmt.Errorf("%s %w", what, errAbandoned)
}

// waitFor reports whether event came before ctx ended.
func waitFor(ctx context.Context, event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	case <-ctx.Done():
		return false
	}
}

func waitBriefly(event <-chan struct{}) bool {
	ctx, cancel := context.WithTimeout(context.Background(), cancelGrace)
	defer cancel()
	return waitFor(ctx, event)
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
	if err != nil && ctx.Err() != nil && !isPanic(err) && !errors.Is(err, errAbandoned) {
		return connect.Retriable(err)
	}
	return err
}

// patiently makes a call for retry. Its bound doubles whenever it is reached,
// so that work which is merely slow gets done in the end.
func patiently(ctx context.Context, call func(context.Context) error) func() error {
	limit := firstPatience
	return func() error {
		began := time.Now()
		err := within(ctx, limit, call)
		if time.Since(began) >= limit {
			limit = min(2*limit, maxPatience)
		}
		return err
	}
}

// bell wakes one waiter, however often it was rung.
type bell chan struct{}

func newBell() bell { return make(bell, 1) }

func (b bell) ring() { signal.Ring(b) }

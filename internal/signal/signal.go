// Package signal has the ways in which goroutines wait: for a change, for a
// time, and before a retry.
package signal

import (
	"context"
	"sync"
	"time"
)

// Change wakes any number of waiters. Take its channel before reading the
// state it guards, and no change is missed. The zero Change is ready.
type Change struct {
	mu sync.Mutex
	ch chan struct{}
}

// Next returns a channel that is closed by the next Notify.
func (c *Change) Next() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ch == nil {
		c.ch = make(chan struct{})
	}
	return c.ch
}

// Notify wakes the waiters.
func (c *Change) Notify() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ch != nil {
		close(c.ch)
		c.ch = nil
	}
}

// Await returns once done does, asking again after each change.
func (c *Change) Await(ctx context.Context, done func() bool) error {
	for {
		changed := c.Next()
		if done() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Wakeup wakes one goroutine, which receives from it. A Notify that comes while
// that goroutine is busy is kept for its next receive.
type Wakeup chan struct{}

// NewWakeup returns a Wakeup with no Notify pending.
func NewWakeup() Wakeup { return make(Wakeup, 1) }

// Notify wakes the goroutine. It never blocks.
func (w Wakeup) Notify() {
	select {
	case w <- struct{}{}:
	default:
	}
}

// NextBeat returns the first multiple of period after t. Periodic jobs that wait
// for it run at the same moment, so one wake-up or request serves them all.
func NextBeat(t time.Time, period time.Duration) time.Time {
	return t.Add(period - t.Sub(t.Truncate(period))) // Add keeps the monotonic clock
}

// Wait reports whether event came before ctx ended.
func Wait(ctx context.Context, event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	case <-ctx.Done():
		return false
	}
}

// Sleep waits, and reports whether ctx still lives.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

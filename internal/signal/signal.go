// Package signal has the ways in which goroutines wait: for a change, for a
// time, and for a passing fault to pass.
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

// Ring wakes the one goroutine that waits, or next will, on a channel of capacity 1.
func Ring(waiter chan<- struct{}) {
	select {
	case waiter <- struct{}{}:
	default:
	}
}

// NextBeat returns the first multiple of period after t. Routine work that waits
// for it falls into step, and can share wake-ups and requests.
func NextBeat(t time.Time, period time.Duration) time.Time {
	return t.Add(period - t.Sub(t.Truncate(period))) // Add keeps the monotonic clock
}

const (
	firstBackoff   = 50 * time.Millisecond
	longestBackoff = 3 * time.Second
)

// Backoff spaces out retries. The zero Backoff is ready.
type Backoff struct{ last time.Duration }

// Wait sleeps twice as long as last time, and reports whether ctx still lives.
func (b *Backoff) Wait(ctx context.Context) bool {
	b.last = min(max(2*b.last, firstBackoff), longestBackoff)
	return Sleep(ctx, b.last)
}

// Sleep waits, and reports whether ctx still lives.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

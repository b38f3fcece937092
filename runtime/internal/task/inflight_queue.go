package task

import (
	"context"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/internal/signal"
)

// Size is an amount of records in flight, or a limit on that.
type Size struct{ Records, Bytes int64 }

// Plus returns the sum of two sizes.
func (s Size) Plus(other Size) Size { return Size{s.Records + other.Records, s.Bytes + other.Bytes} }

// Half returns half of s.
func (s Size) Half() Size { return Size{s.Records / 2, s.Bytes / 2} }

// Reaches reports whether s has at least limit's records, or at least its bytes.
func (s Size) Reaches(limit Size) bool { return s.Records >= limit.Records || s.Bytes >= limit.Bytes }

// InflightQueue passes batches, in order, from the goroutine that reads them to
// the one that settles them. A batch counts against the budget from Push until
// Release. No other part of a task decides whether there is memory for more.
type InflightQueue[Batch any] struct {
	budget           Size
	pushed, released signal.Wakeup

	mu      sync.Mutex
	batches []*Batch
	held    Size
	closed  bool
}

// NewInflightQueue returns an empty queue.
func NewInflightQueue[Batch any](budget Size) *InflightQueue[Batch] {
	return &InflightQueue[Batch]{budget: budget, pushed: signal.NewWakeup(), released: signal.NewWakeup()}
}

// Budget returns how much may be in flight.
func (q *InflightQueue[Batch]) Budget() Size { return q.budget }

// Push queues b, and reports false if the queue is closed. It never blocks.
func (q *InflightQueue[Batch]) Push(b *Batch, size Size) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return false
	}
	q.batches, q.held = append(q.batches, b), q.held.Plus(size)
	q.pushed.Notify()
	return true
}

// Pop waits for the oldest batch. It returns nil once the queue is closed and
// empty, or when timeout, which may be nil, fires.
func (q *InflightQueue[Batch]) Pop(timeout <-chan time.Time) *Batch {
	for {
		if b, closed := q.TryPop(); b != nil || closed {
			return b
		}
		select {
		case <-q.pushed:
		case <-timeout:
			return nil
		}
	}
}

// TryPop returns the oldest batch, or nil if there is none.
func (q *InflightQueue[Batch]) TryPop() (b *Batch, closed bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.batches) == 0 {
		return nil, q.closed
	}
	b, q.batches[0] = q.batches[0], nil
	if len(q.batches) == 1 {
		q.batches = q.batches[:0] // keeps the slot, so that a short queue allocates nothing
	} else {
		q.batches = q.batches[1:]
	}
	return b, q.closed
}

// Release gives back the size that a popped batch was pushed with.
func (q *InflightQueue[Batch]) Release(size Size) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.held = q.held.Plus(Size{-size.Records, -size.Bytes})
	q.released.Notify()
}

// Close refuses further batches. Those in the queue can still be popped.
func (q *InflightQueue[Batch]) Close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.pushed.Notify()
}

// AwaitRoom waits until the budget is not used up; the next batch may then
// exceed it. It returns false if ctx ends first.
func (q *InflightQueue[Batch]) AwaitRoom(ctx context.Context) bool {
	return q.awaitBelow(ctx, q.budget)
}

// AwaitEmpty waits until every batch is released, and returns false if ctx ends
// first. It must not overlap AwaitRoom.
func (q *InflightQueue[Batch]) AwaitEmpty(ctx context.Context) bool {
	return q.awaitBelow(ctx, Size{Records: 1, Bytes: 1})
}

// IsHalfFull reports whether half of the budget is in use.
func (q *InflightQueue[Batch]) IsHalfFull() bool { return q.holds(q.budget.Half()) }

func (q *InflightQueue[Batch]) awaitBelow(ctx context.Context, limit Size) bool {
	for q.holds(limit) {
		if !signal.Wait(ctx, q.released) {
			return false
		}
	}
	return true
}

func (q *InflightQueue[Batch]) holds(size Size) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.held.Reaches(size)
}

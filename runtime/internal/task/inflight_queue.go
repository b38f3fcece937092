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
	share            *MemoryShare
	limit            func(share int64) Size
	pushed, released signal.Wakeup

	mu      sync.Mutex
	batches []*Batch
	held    Size
	closed  bool
}

// NewInflightQueue returns an empty queue that draws on share. limit turns the
// bytes that the share allows at the moment into the queue's budget.
func NewInflightQueue[Batch any](share *MemoryShare, limit func(share int64) Size) *InflightQueue[Batch] {
	return &InflightQueue[Batch]{share: share, limit: limit, pushed: signal.NewWakeup(), released: signal.NewWakeup()}
}

// Budget returns how much may be in flight now.
func (q *InflightQueue[Batch]) Budget() Size { return q.limit(q.share.InFlightLimit()) }

// Held returns how much is in flight.
func (q *InflightQueue[Batch]) Held() Size {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.held
}

// Push queues b, and reports false if the queue is closed. It never blocks.
func (q *InflightQueue[Batch]) Push(b *Batch, size Size) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return false
	}
	q.batches, q.held = append(q.batches, b), q.held.Plus(size)
	q.share.hold(size.Bytes)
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
	if q.held.Records == 0 { // after Discard
		return
	}
	q.held = q.held.Plus(Size{-size.Records, -size.Bytes})
	q.share.hold(-size.Bytes)
	q.released.Notify()
}

// Close refuses further batches. Those in the queue can still be popped.
func (q *InflightQueue[Batch]) Close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.pushed.Notify()
}

// Discard follows Close, and returns to the worker's budget whatever an abandoned
// settler has not released.
func (q *InflightQueue[Batch]) Discard() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.share.hold(-q.held.Bytes)
	q.held = Size{}
}

// AwaitRoom waits until the budget is not used up; the next batch may then
// exceed it. It returns false if ctx ends first.
func (q *InflightQueue[Batch]) AwaitRoom(ctx context.Context) bool {
	return q.awaitBelow(ctx, q.Budget)
}

// AwaitEmpty waits until every batch is released, and returns false if ctx ends
// first. It must not overlap AwaitRoom.
func (q *InflightQueue[Batch]) AwaitEmpty(ctx context.Context) bool {
	return q.awaitBelow(ctx, func() Size { return Size{Records: 1, Bytes: 1} })
}

// IsHalfFull reports whether half of the budget is in use.
func (q *InflightQueue[Batch]) IsHalfFull() bool { return q.Held().Reaches(q.Budget().Half()) }

func (q *InflightQueue[Batch]) awaitBelow(ctx context.Context, limit func() Size) bool {
	for q.Held().Reaches(limit()) {
		if !signal.Wait(ctx, q.released) {
			return false
		}
	}
	return true
}

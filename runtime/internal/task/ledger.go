package task

import (
	"context"
	"sync"
	"time"
)

const (
	// The budget allows one record for so many of its bytes, which bounds the
	// task's own bookkeeping, and the collector's scans of it, when records are tiny.
	budgetPerRecord = 2 << 10
	minRecordBudget = 1 << 10
)

// load is an amount of unsettled work.
type load struct{ records, bytes int64 }

func budgetOf(bufferMemory int64, exactlyOnce bool) load {
	records := bufferMemory / budgetPerRecord
	if exactlyOnce {
		records *= 3 // a transaction takes only half, and each costs several round trips
	}
	return load{records: max(records, minRecordBudget), bytes: bufferMemory}
}

func (l *load) add(b *batch, sign int64) {
	l.records += sign * int64(len(b.records))
	l.bytes += sign * b.bytes
}

func (l load) half() load { return load{records: l.records / 2, bytes: l.bytes / 2} }

func (l load) reaches(limit load) bool { return l.records >= limit.records || l.bytes >= limit.bytes }

// ledger queues batches in poll order, from the pump to the settler, and holds
// them against the budget until they are settled.
type ledger struct {
	budget       load
	added, freed bell

	mu         sync.Mutex
	head, tail *batch
	held       load
	closed     bool
}

func newLedger(budget load) *ledger {
	return &ledger{budget: budget, added: newBell(), freed: newBell()}
}

// push queues b, unless the ledger is closed.
func (l *ledger) push(b *batch) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return false
	}
	if l.head == nil {
		l.head = b
	} else {
		l.tail.next = b
	}
	l.tail = b
	l.held.add(b, 1)
	l.added.ring()
	return true
}

// pop waits for the oldest batch. It returns nil once the ledger is closed and
// has none, or when timeout, which may be nil, fires.
func (l *ledger) pop(timeout <-chan time.Time) *batch {
	for {
		if b, closed := l.tryPop(); b != nil || closed {
			return b
		}
		select {
		case <-l.added:
		case <-timeout:
			return nil
		}
	}
}

func (l *ledger) tryPop() (b *batch, closed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if b = l.head; b != nil {
		if l.head = b.next; l.head == nil {
			l.tail = nil
		}
	}
	return b, l.closed
}

// release returns a popped batch's share of the budget.
func (l *ledger) release(b *batch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held.add(b, -1)
	l.freed.ring()
}

func (l *ledger) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	l.added.ring()
}

// awaitRoom waits until the budget is not used up; the next batch may then
// exceed it. Like awaitEmpty, with which it never overlaps, it returns false
// if ctx ends first.
func (l *ledger) awaitRoom(ctx context.Context) bool { return l.awaitBelow(ctx, l.budget) }

func (l *ledger) awaitEmpty(ctx context.Context) bool {
	return l.awaitBelow(ctx, load{records: 1, bytes: 1})
}

func (l *ledger) awaitBelow(ctx context.Context, limit load) bool {
	for {
		l.mu.Lock()
		full := l.held.reaches(limit)
		l.mu.Unlock()
		if !full {
			return true
		}
		if !waitFor(ctx, l.freed) {
			return false
		}
	}
}

func (l *ledger) halfFull() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.held.reaches(l.budget.half())
}

package microbatch

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/internal/fault"
	"github.com/penstock-connect/penstock/internal/kafka/fetch"
	"github.com/penstock-connect/penstock/internal/signal"
)

// state is what the caller, the [prefetcher] and the [metadataRefresher] share:
// the partitions, and the means to wake each other. Its methods need the lock.
type state struct {
	continuous    bool
	cancel        context.CancelFunc // ends the reader's goroutines
	faults        *fault.Tracker[faultSource]
	wakeCaller    signal.Wakeup // has a waiting Next or Read look again
	wakeRefresher signal.Wakeup

	mu         sync.Mutex
	err        error // why the reader has ended
	partitions []*partition
	heldBytes  int64      // memory of the queued replies, and of what is decoded of them
	overLimit  *partition // the one whose decoded records may exceed the bound on that
	decoder    fetch.Decoder
	link       link

	unfinished  int        // partitions whose part of the current batch is not all read
	ready       readyQueue // those of them with something to hand over
	callerWaits bool       // Next or Read is waiting for records

	nextRefresh refreshScope
	refreshed   time.Time // when the last finished refresh began
}

func newState(continuous bool, onTrouble func(error), cancel context.CancelFunc) *state {
	return &state{
		continuous: continuous, cancel: cancel, wakeCaller: signal.NewWakeup(), wakeRefresher: signal.NewWakeup(),
		link:   link{window: firstWindow},
		faults: &fault.Tracker[faultSource]{Report: func(f fault.Fault) { onTrouble(f.Cause) }},
	}
}

// fail ends the reader, unless it has ended already.
func (s *state) fail(err error) {
	if s.err == nil {
		s.err = err
		s.cancel()
		s.faults.Close()
		s.wakeCaller.Notify()
	}
}

func (s *state) requestRefresh(scope refreshScope) {
	s.nextRefresh = max(s.nextRefresh, scope)
	s.wakeRefresher.Notify()
}

// hasLag reports whether any partition has records waiting.
func (s *state) hasLag() bool {
	return slices.ContainsFunc(s.partitions, func(p *partition) bool { return p.lag() > 0 })
}

// partitionChanged must follow each change to p's position, plan or queues. It
// raises an error that the position has reached, and wakes the caller if there is
// something to hand over. It reports whether there is now room to fetch more.
func (s *state) partitionChanged(p *partition) (freed bool) {
	freed = s.dropPassed(p)
	head := p.ranges[0]
	switch {
	case head.err == nil || len(head.queue) > 0:
	case errors.Is(head.err, fetch.ErrOutOfRange):
		s.markSuspect(p)
		s.requestRefresh(refreshAll)
	default:
		s.fail(head.err)
	}
	hasNews := p.moved || len(head.queue) > 0
	if p.part != nil && !p.isReady && (hasNews || p.position >= p.until) {
		s.ready.push(p)
	} else if !hasNews || !s.continuous || s.unfinished > 0 {
		return freed
	}
	s.callerWaits = false
	s.wakeCaller.Notify()
	return freed
}

// discard forgets all that was fetched beyond p's position.
func (s *state) discard(p *partition) {
	for _, r := range p.ranges {
		r.discarded = true
		for i := range r.queue {
			s.release(&r.queue[i])
		}
	}
	p.ranges = []*fetchRange{newFetchRange(p, p.position, 0)}
	p.epochs = slices.DeleteFunc(p.epochs, func(e fetch.EpochStart) bool { return e.Offset >= p.position })
}

// seek moves p's position, and ends its part of the batch there.
func (s *state) seek(p *partition, offset int64) {
	p.position, p.until, p.moved = offset, offset, true
	s.discard(p)
}

// markSuspect stops fetching p until it has had a [truncationCheck].
func (s *state) markSuspect(p *partition) {
	p.suspect = true
	s.discard(p)
}

// remove forgets a deleted partition.
func (s *state) remove(p *partition) {
	p.until, p.moved = p.position, false
	s.markSuspect(p)
	s.partitionChanged(p)
	s.faults.Set(faultSource{partition: p}, nil)
	s.partitions = slices.DeleteFunc(s.partitions, func(other *partition) bool { return other == p })
}

// readyQueue is a queue of partitions that does not allocate.
type readyQueue struct{ first, last *partition }

func (q *readyQueue) push(p *partition) {
	if p.isReady, p.nextReady = true, nil; q.first == nil {
		q.first = p
	} else {
		q.last.nextReady = p
	}
	q.last = p
}

func (q *readyQueue) pushFirst(p *partition) {
	if p.isReady, p.nextReady = true, q.first; q.first == nil {
		q.last = p
	}
	q.first = p
}

func (q *readyQueue) pop() *partition {
	p := q.first
	q.first, p.isReady = p.nextReady, false
	return p
}

package pubsub

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/internal/signal"
)

const (
	// roundInterval is how long acks, nacks and renewals gather.
	roundInterval = 100 * time.Millisecond
	// renewalsPerLease leaves a lease standing after one renewal has failed.
	renewalsPerLease = 3
	// A round goes early once its acks would free this share of the flow-control limits.
	earlyRoundShare = 4

	longestRetryRest = time.Second
	// closingRetrySpan is short because pulling cannot start again until it is over.
	closingRetrySpan = 2 * time.Second
)

// round is what Pub/Sub is told at one time. No message is in it twice.
type round struct {
	acks, nacks, renewals []*message
}

// leases knows what a session owes Pub/Sub: renewals of the messages it holds,
// and the outcomes of those it is done with.
type leases struct {
	engine      *engine
	woken, rush chan struct{}

	mu                sync.Mutex
	responses         [][]message // those with a leased message, as of the last round
	held              int         // leased messages
	next              round
	acked, ackedBytes int64 // since the last round
	closed            bool
}

func newLeases(e *engine) *leases {
	return &leases{engine: e, woken: make(chan struct{}, 1), rush: make(chan struct{}, 1)}
}

// hold soon renews a response's leases, since they began when Pub/Sub sent it.
func (l *leases) hold(messages []message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range messages {
		// Most are acked before this, and need no renewal.
		messages[i].leased, messages[i].dueAt = true, messages[i].received.Add(roundInterval)
	}
	if l.held += len(messages); len(messages) > 0 {
		l.responses = append(l.responses, messages)
	}
	signal.Ring(l.woken)
}

func (l *leases) ack(m *message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.next.acks, l.acked, l.ackedBytes = append(l.next.acks, m), l.acked+1, l.ackedBytes+m.size
	if l.acked >= l.engine.maxMessages/earlyRoundShare || l.ackedBytes >= l.engine.maxBytes/earlyRoundShare {
		signal.Ring(l.rush)
	}
	l.end(m)
}

func (l *leases) nack(m *message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.next.nacks = append(l.next.nacks, m)
	l.end(m)
}

func (l *leases) end(m *message) {
	if m.dueAt = (time.Time{}); m.leased {
		m.leased, l.held = false, l.held-1
	}
	if l.held == 0 {
		l.noteChange()
	}
}

// retry has later rounds repeat what failed for now. An ack or a nack is given
// up once its lease must be over, and soon in a session that is ending.
func (l *leases) retry(failed round) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now, span := time.Now(), l.engine.leaseLength
	if l.closed {
		span = closingRetrySpan
	}
	for _, m := range failed.renewals {
		if m.leased {
			m.dueAt = now.Add(longestRetryRest)
		}
	}
	requeue := func(queue *[]*message, messages []*message) {
		for _, m := range messages {
			if m.failingSince.IsZero() {
				m.failingSince = now
			}
			if failing := now.Sub(m.failingSince); failing < span && int64(len(*queue)) < l.engine.maxMessages+idsPerCall {
				m.dueAt, *queue = now.Add(min(failing, longestRetryRest)), append(*queue, m)
			}
		}
	}
	requeue(&l.next.acks, failed.acks)
	requeue(&l.next.nacks, failed.nacks)
}

// close says that no more messages will come.
func (l *leases) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	l.noteChange()
}

func (l *leases) noteChange() {
	if signal.Ring(l.woken); l.closed && l.held == 0 {
		signal.Ring(l.rush)
	}
}

// awaitRound waits until a round is due, and reports false if none ever will be.
func (l *leases) awaitRound(ctx context.Context) bool {
	for ctx.Err() == nil {
		l.mu.Lock()
		idle, closed := l.held+len(l.next.acks)+len(l.next.nacks) == 0, l.closed
		l.mu.Unlock()
		switch {
		case idle && closed:
			return false
		case idle:
			select {
			case <-l.woken:
			case <-ctx.Done():
			}
		default:
			select {
			case <-time.After(roundInterval):
				return true
			case <-l.rush:
				return true
			case <-ctx.Done():
			}
		}
	}
	return false
}

// nextRound also lets go of the leases that have been renewed for as long as they may be.
func (l *leases) nextRound(now time.Time) round {
	l.mu.Lock()
	defer l.mu.Unlock()
	due := round{acks: takeDue(&l.next.acks, now), nacks: takeDue(&l.next.nacks, now)}
	l.acked, l.ackedBytes = 0, 0
	select {
	case <-l.rush:
	default:
	}
	l.responses = slices.DeleteFunc(l.responses, func(messages []message) (over bool) {
		over = true
		for i := range messages {
			switch m := &messages[i]; {
			case !m.leased:
				continue
			case now.Before(m.dueAt):
			case now.Sub(m.received) >= l.engine.deadlines.extension:
				l.end(m)
				continue
			default:
				m.dueAt, due.renewals = now.Add(l.engine.leaseLength/renewalsPerLease), append(due.renewals, m)
			}
			over = false
		}
		return over
	})
	return due
}

func takeDue(queue *[]*message, now time.Time) (due []*message) {
	due = make([]*message, 0, len(*queue))
	*queue = slices.DeleteFunc(*queue, func(m *message) bool {
		if now.Before(m.dueAt) {
			return false
		}
		due = append(due, m)
		return true
	})
	return due
}

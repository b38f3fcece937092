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

	mu        sync.Mutex
	responses [][]message // those with a leased message, as of the last round
	held      int         // leased messages
	next      round
	ackBytes  int64
	closed    bool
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
		messages[i].leased, messages[i].renewAt = true, messages[i].received.Add(roundInterval)
	}
	if l.held += len(messages); len(messages) > 0 {
		l.responses = append(l.responses, messages)
	}
	signal.Ring(l.woken)
}

func (l *leases) ack(m *message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.next.acks, l.ackBytes = append(l.next.acks, m), l.ackBytes+m.size
	if int64(len(l.next.acks)) >= l.engine.maxMessages/earlyRoundShare || l.ackBytes >= l.engine.maxBytes/earlyRoundShare {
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
	if m.leased {
		m.leased, l.held = false, l.held-1
	}
	if l.held == 0 {
		l.noteChange()
	}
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
	due := l.next
	l.next, l.ackBytes = round{}, 0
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
			case now.Before(m.renewAt):
			case now.Sub(m.received) >= l.engine.deadlines.extension:
				l.end(m)
				continue
			default:
				m.renewAt, due.renewals = now.Add(l.engine.leaseLength/renewalsPerLease), append(due.renewals, m)
			}
			over = false
		}
		return over
	})
	return due
}

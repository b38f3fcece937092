package pubsub

import (
	"context"
	"sync"
	"time"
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

	mu       sync.Mutex
	held     map[*message]time.Time // until its next renewal
	next     round
	ackBytes int64
	closed   bool
}

func newLeases(e *engine) *leases {
	return &leases{engine: e, woken: make(chan struct{}, 1), rush: make(chan struct{}, 1), held: map[*message]time.Time{}}
}

// hold has the next round renew the messages, whose leases began when Pub/Sub sent them.
func (l *leases) hold(messages []message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range messages {
		l.held[&messages[i]] = time.Time{}
	}
	nudge(l.woken)
}

func (l *leases) ack(m *message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.next.acks, l.ackBytes = append(l.next.acks, m), l.ackBytes+m.size
	if int64(len(l.next.acks)) >= l.engine.maxMessages/earlyRoundShare || l.ackBytes >= l.engine.maxBytes/earlyRoundShare {
		nudge(l.rush)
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
	if delete(l.held, m); len(l.held) == 0 {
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
	if nudge(l.woken); l.closed && len(l.held) == 0 {
		nudge(l.rush)
	}
}

// awaitRound waits until a round is due, and reports false if none ever will be.
func (l *leases) awaitRound(ctx context.Context) bool {
	for ctx.Err() == nil {
		l.mu.Lock()
		idle, closed := len(l.held)+len(l.next.acks)+len(l.next.nacks) == 0, l.closed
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
	for m, renewAt := range l.held {
		switch age := now.Sub(m.received); {
		case age >= l.engine.deadlines.extension:
			delete(l.held, m)
		case age >= roundInterval && !now.Before(renewAt): // most are acked younger
			l.held[m] = now.Add(l.engine.leaseLength / renewalsPerLease)
			due.renewals = append(due.renewals, m)
		}
	}
	return due
}

// nudge wakes the one goroutine that waits on a channel of capacity 1.
func nudge(waiter chan<- struct{}) {
	select {
	case waiter <- struct{}{}:
	default:
	}
}

package pubsub

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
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
	// orderedAcks has the acks that must be in order, one slice for each call.
	orderedAcks [][]*message
	// blockedAcks become nacks, since an earlier message of their key was not acked.
	blockedAcks []*message
}

// leases knows what a session owes Pub/Sub: renewals of the messages it holds,
// and the outcomes of those it is done with.
type leases struct {
	engine      *engine
	woken, rush signal.Wakeup
	current     atomic.Int64 // the length of a lease

	mu                   sync.Mutex
	responses            [][]message // those with a leased message, as of the last round
	held                 int         // leased messages
	next                 round
	order                ackOrder
	ackCount, ackedBytes int64 // since the last round
	closed               bool
}

func newLeases(e *engine) *leases {
	l := &leases{engine: e, woken: signal.NewWakeup(), rush: signal.NewWakeup(), order: ackOrder{}}
	l.adapt(false)
	return l
}

func (l *leases) length() time.Duration { return time.Duration(l.current.Load()) }

// adapt sets and returns the length of a lease, given whether the subscription has exactly-once delivery.
func (l *leases) adapt(exactlyOnce bool) time.Duration {
	length := l.engine.leaseLength
	if exactlyOnce && !l.engine.leaseGiven {
		length = exactlyOnceLeaseLength
	}
	l.current.Store(int64(length))
	return length
}

// hold soon renews a response's leases, since they began when Pub/Sub sent it.
func (l *leases) hold(r *response) {
	firstRenewal := roundInterval // most are acked before this, and need none
	if r.exactlyOnce {
		firstRenewal = l.length() / renewalsPerLease // confirmLeases extends them now
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range r.messages {
		m := &r.messages[i]
		m.leased, m.dueAt = true, m.received.Add(firstRenewal)
		if r.exactlyOnce && r.ordered && m.OrderingKey != "" {
			l.order.add(m)
		}
	}
	if l.held += len(r.messages); len(r.messages) > 0 {
		l.responses = append(l.responses, r.messages)
	}
	l.woken.Notify()
}

func (l *leases) ack(m *message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ackCount, l.ackedBytes = l.ackCount+1, l.ackedBytes+m.size
	if l.ackCount >= l.engine.maxMessages/earlyRoundShare || l.ackedBytes >= l.engine.maxBytes/earlyRoundShare {
		l.rush.Notify()
	}
	switch {
	case m.ackQueue != nil:
		m.ackWanted = true // it stays leased until its turn
		return
	case m.ackBlocked:
		l.next.blockedAcks = append(l.next.blockedAcks, m)
	default:
		l.next.acks = append(l.next.acks, m)
	}
	l.end(m)
}

func (l *leases) nack(m *message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.next.nacks = append(l.next.nacks, m)
	l.abandon(m)
	l.end(m)
}

// acked notes the acks that Pub/Sub took, and those it refused for good.
func (l *leases) acked(taken, refused []*message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.order) == 0 {
		return
	}
	for _, m := range taken {
		l.order.taken(m)
	}
	for _, m := range refused {
		l.abandon(m)
	}
}

// abandon notes that m will not be acked, which blocks the acks that must follow m's.
func (l *leases) abandon(m *message) {
	for _, later := range l.order.abandon(m) {
		if later.ackBlocked = true; later.ackWanted {
			l.next.blockedAcks = append(l.next.blockedAcks, later)
			l.end(later)
		}
	}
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
	now, span := time.Now(), l.length()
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
			failing := now.Sub(m.failingSince)
			m.dueAt = now.Add(min(failing, longestRetryRest))
			switch {
			case failing >= span:
				l.abandon(m)
			case m.ackWanted: // its ackQueue sends it again, unless it is blocked
			case int64(len(*queue)) < l.engine.maxMessages+idsPerCall:
				*queue = append(*queue, m)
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
	if l.woken.Notify(); l.closed && l.held == 0 {
		l.rush.Notify()
	}
}

// awaitRound waits until a round is due, and reports false if none ever will be.
func (l *leases) awaitRound(ctx context.Context) bool {
	for ctx.Err() == nil {
		l.mu.Lock()
		idle, closed := l.held+len(l.next.acks)+len(l.next.nacks)+len(l.next.blockedAcks)+len(l.order) == 0, l.closed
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
	due := round{acks: takeDue(&l.next.acks, now), nacks: takeDue(&l.next.nacks, now), orderedAcks: l.order.due(now)}
	for _, call := range due.orderedAcks {
		for _, m := range call {
			if m.leased {
				l.end(m)
			}
		}
	}
	due.blockedAcks, l.next.blockedAcks = l.next.blockedAcks, nil
	l.ackCount, l.ackedBytes = 0, 0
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
				l.abandon(m)
				l.end(m)
				continue
			default:
				m.dueAt, due.renewals = now.Add(l.length()/renewalsPerLease), append(due.renewals, m)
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

package subscriber

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-connect/penstock/internal/signal"
)

const (
	// flushInterval is how long acks, nacks and renewals gather.
	flushInterval = 100 * time.Millisecond
	// renewalsPerLease lets a lease survive one failed renewal.
	renewalsPerLease = 3
	// A flush goes early once its acks fill a call, or would free this share of the flow-control limits.
	earlyFlushShare = 4

	maxRetryDelay = time.Second
	// closingRetryTimeout is short because pulling cannot start again until it is over.
	closingRetryTimeout = 2 * time.Second
)

// flush is the acks, nacks and renewals that are sent together. No message is in it twice.
type flush struct {
	acks, nacks, renewals []*Delivery
	// orderedAcks has the acks that must be in order, one slice for each call.
	orderedAcks [][]*Delivery
	// blockedAcks become nacks, since an earlier message of their key was not acked.
	blockedAcks []*Delivery
}

// leases holds what a session has yet to send: renewals for the messages that
// it holds, and the acks and nacks of the others.
type leases struct {
	settings          Settings
	epoch             time.Time // of its instants
	counts            *Counts
	roundTrip         *roundTrip
	changed, flushNow signal.Wakeup
	current           atomic.Int64 // the length of a lease

	mu                   sync.Mutex
	responses            []*response // those with a leased message, as of the last flush
	held                 int         // leased messages
	calls                int         // under way
	next                 flush
	order                ackOrder
	ackCount, ackedBytes int64  // since the last flush
	flushAt              limits // of those two
	closed               bool
}

func newLeases(settings Settings, counts *Counts) *leases {
	l := &leases{
		settings: settings, counts: counts, epoch: time.Now().Add(-time.Nanosecond),
		changed: signal.NewWakeup(), flushNow: signal.NewWakeup(), order: ackOrder{},
		roundTrip: newRoundTrip(2 * min(settings.MaxBytes, maxStreamWindow)),
	}
	l.adapt(false)
	l.restartAckCount()
	return l
}

func (l *leases) at(t time.Time) instant { return t.Sub(l.epoch) }

func (l *leases) restartAckCount() {
	current := l.currentLimits()
	l.ackCount, l.ackedBytes = 0, 0
	l.flushAt = limits{min(current.messages/earlyFlushShare, idsPerCall), current.bytes / earlyFlushShare}
}

func (l *leases) length() time.Duration { return time.Duration(l.current.Load()) }

// adapt sets and returns the length of a lease, given whether the subscription has exactly-once delivery.
func (l *leases) adapt(exactlyOnce bool) time.Duration {
	length := cmp.Or(l.settings.Lease, DefaultLease)
	if exactlyOnce {
		length = cmp.Or(l.settings.Lease, exactlyOnceLease)
	}
	l.current.Store(int64(length))
	return length
}

// hold starts to renew a response's leases. The first renewal comes soon, since
// the leases began when Pub/Sub sent the response.
func (l *leases) hold(r *response) {
	firstRenewal := flushInterval // most are acked before this, and need none
	if r.exactlyOnce {
		firstRenewal = l.length() / renewalsPerLease // confirmLeases extends them now
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range r.deliveries {
		d := &r.deliveries[i]
		d.leases, d.response, d.leased, d.dueAt = l, r, true, l.at(d.Received)+firstRenewal
		if r.exactlyOnce && r.ordered && d.Content.OrderingKey != "" {
			l.order.add(d)
		}
	}
	if l.held += len(r.deliveries); len(r.deliveries) > 0 {
		r.leased, r.dueAt = len(r.deliveries), r.deliveries[0].dueAt
		l.responses = append(l.responses, r)
	}
	l.changed.Notify()
}

func (l *leases) ack(d *Delivery) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ackCount, l.ackedBytes = l.ackCount+1, l.ackedBytes+d.Size
	if l.ackCount >= l.flushAt.messages || l.ackedBytes >= l.flushAt.bytes {
		l.flushNow.Notify()
	}
	switch {
	case d.ackQueue != nil:
		d.ackWanted = true // it stays leased until its turn
		return
	case d.ackBlocked:
		l.next.blockedAcks = append(l.next.blockedAcks, d)
	default:
		l.next.acks = append(l.next.acks, d)
	}
	l.end(d)
}

func (l *leases) nack(d *Delivery) {
	l.counts.Nacks.Add(1)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.next.nacks = append(l.next.nacks, d)
	l.abandon(d)
	l.end(d)
}

// acked notes the acks that Pub/Sub took, and those it refused for good.
func (l *leases) acked(taken, refused []*Delivery) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.order) == 0 {
		return
	}
	for _, d := range taken {
		l.order.taken(d)
	}
	for _, d := range refused {
		l.abandon(d)
	}
}

// abandon notes that d will not be acked, which blocks the acks that must follow d's.
func (l *leases) abandon(d *Delivery) {
	for _, later := range l.order.abandon(d) {
		if later.ackBlocked = true; later.ackWanted {
			l.next.blockedAcks = append(l.next.blockedAcks, later)
			l.end(later)
		}
	}
}

func (l *leases) end(d *Delivery) {
	if d.dueAt = 0; d.leased {
		d.leased, l.held = false, l.held-1
		d.response.leased--
	}
	if l.held == 0 {
		l.noteChange()
	}
}

// retry has later flushes repeat what failed with a retriable error. An ack or a
// nack is retried for the length of a lease, or only briefly once the session is ending.
func (l *leases) retry(failed flush) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now, timeout := l.at(time.Now()), l.length()
	if l.closed {
		timeout = closingRetryTimeout
	}
	for _, d := range failed.renewals {
		if d.leased {
			d.dueAt, d.response.dueAt = now+maxRetryDelay, now
		}
	}
	requeue := func(queue *[]*Delivery, messages []*Delivery) {
		for _, d := range messages {
			if d.failingSince == 0 {
				d.failingSince = now
			}
			failing := now - d.failingSince
			d.dueAt = now + min(failing, maxRetryDelay)
			switch {
			case failing >= timeout:
				l.abandon(d)
			case d.ackWanted: // its ackQueue sends it again, unless it is blocked
			case int64(len(*queue)) < l.settings.MaxMessages+idsPerCall:
				*queue = append(*queue, d)
			}
		}
	}
	requeue(&l.next.acks, failed.acks)
	requeue(&l.next.nacks, failed.nacks)
}

// countCall notes that a call which names these messages begins (1) or has ended (-1).
func (l *leases) countCall(messages []*Delivery, change int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, d := range messages {
		d.calls += int32(change)
	}
	if l.calls += change; change < 0 {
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
	if l.changed.Notify(); l.closed && l.held == 0 {
		l.flushNow.Notify()
	}
}

// awaitFlush waits until a flush is due, and reports false if none ever will be.
func (l *leases) awaitFlush(ctx context.Context) bool {
	for ctx.Err() == nil {
		l.mu.Lock()
		idle, closed := l.held+l.calls+len(l.next.acks)+len(l.next.nacks)+len(l.next.blockedAcks)+len(l.order) == 0, l.closed
		l.mu.Unlock()
		switch {
		case idle && closed:
			return false
		case idle:
			select {
			case <-l.changed:
			case <-ctx.Done():
			}
		default:
			select {
			case <-time.After(flushInterval):
				return true
			case <-l.flushNow:
				return true
			case <-ctx.Done():
			}
		}
	}
	return false
}

// nextFlush takes what is due, and stops renewing the leases that have reached MaxExtension.
func (l *leases) nextFlush(t time.Time) flush {
	now := l.at(t)
	l.mu.Lock()
	defer l.mu.Unlock()
	due := flush{
		acks: takeDue(&l.next.acks, func(d *Delivery) bool { return now >= d.dueAt }),
		// A renewal that arrived after the nack would undo it.
		nacks:       takeDue(&l.next.nacks, func(d *Delivery) bool { return d.calls == 0 && now >= d.dueAt }),
		blockedAcks: takeDue(&l.next.blockedAcks, func(d *Delivery) bool { return d.calls == 0 }),
		orderedAcks: l.order.due(now),
	}
	for _, call := range due.orderedAcks {
		for _, d := range call {
			if d.leased {
				l.end(d)
			}
		}
	}
	l.restartAckCount()
	select {
	case <-l.flushNow:
	default:
	}
	l.responses = slices.DeleteFunc(l.responses, func(r *response) bool {
		if r.leased > 0 && now >= r.dueAt {
			due.renewals = l.appendRenewals(due.renewals, r, now)
		}
		return r.leased == 0
	})
	return due
}

// appendRenewals adds r's leases that are due, and notes when its next one is.
func (l *leases) appendRenewals(renewals []*Delivery, r *response, now instant) []*Delivery {
	next := now + l.length()/renewalsPerLease
	r.dueAt = next
	for i := range r.deliveries {
		switch d := &r.deliveries[i]; {
		case !d.leased:
		case now < d.dueAt:
			r.dueAt = min(r.dueAt, d.dueAt)
		case now-l.at(d.Received) >= l.settings.MaxExtension:
			l.abandon(d)
			l.end(d)
		default:
			d.dueAt, renewals = next, append(renewals, d)
		}
	}
	return renewals
}

func takeDue(queue *[]*Delivery, isDue func(*Delivery) bool) (due []*Delivery) {
	due = make([]*Delivery, 0, len(*queue))
	*queue = slices.DeleteFunc(*queue, func(d *Delivery) bool {
		if !isDue(d) {
			return false
		}
		due = append(due, d)
		return true
	})
	return due
}

package task

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/penstock-connect/penstock/connectors/pubsub/internal/dedup"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/subscriber"
	"github.com/penstock-connect/penstock/internal/fault"
)

// reportWaitAfter is how long a message may wait for its copy in another task before the status says so.
const reportWaitAfter = 3 * time.Second

// admitter is one session's [subscriber.Handler]. It queues new messages for
// Poll, acks delivered ones, and holds back copies of those in flight.
type admitter struct {
	subscription string
	filter       *dedup.Filter
	buffer       *buffer
	faults       *fault.Tracker[any]
	suppressed   *atomic.Int64
	waiting      *waitlist
}

func (t *Task) newAdmitter() *admitter {
	return &admitter{
		subscription: t.settings.Pull.Subscription, filter: t.filter, buffer: t.buffer,
		faults: &t.faults, suppressed: &t.suppressed, waiting: newWaitlist(),
	}
}

func (a *admitter) Received(s *subscriber.Session, deliveries []*subscriber.Delivery, ordered bool) {
	a.buffer.updateLimits(s)
	items := make([]item, len(deliveries))
	for i, d := range deliveries {
		it := &items[i]
		it.delivery, it.copy, d.Token = d, a.filter.Identify(&d.Content, ordered), it
		if !a.waiting.has(d.Content.OrderingKey) && a.admit(s, it) == nil {
			continue
		}
		a.buffer.ready.Notify() // it may be waiting for a message that is queued
		if !a.waiting.add(s.Context(), it, func(next *item) { a.admitAfterCopies(s, next) }) {
			reject(it)
		}
	}
	a.buffer.ready.Notify()
}

func (a *admitter) StreamsEnded() { a.waiting.wait() }

func (a *admitter) Failed(err error) { a.buffer.fail(err) }

func (a *admitter) Acked(deliveries []*subscriber.Delivery, confirmed bool) {
	a.filter.Acked(func(yield func(*dedup.Copy) bool) {
		for _, d := range deliveries {
			if !yield(&d.Token.(*item).copy) {
				return
			}
		}
	}, confirmed)
}

// admit queues a message, or acks it if it was delivered. If another copy is in
// flight, it does neither, and returns that copy.
func (a *admitter) admit(s *subscriber.Session, it *item) (other *dedup.Copy) {
	d := it.delivery
	delivered, other := a.filter.Claim(&it.copy, d.Received)
	switch {
	case other != nil:
	case delivered:
		a.suppressed.Add(1)
		d.RecycleContent()
		d.Ack()
	case !a.buffer.enqueue(s, it):
		a.filter.Release(&it.copy, false, d.Received)
		reject(it)
	}
	return other
}

// admitAfterCopies admits a message once no other copy is in flight.
func (a *admitter) admitAfterCopies(s *subscriber.Session, it *item) {
	for other := a.admit(s, it); other != nil; other = a.admit(s, it) {
		if !a.awaitCopy(s.Context(), it, other) {
			reject(it)
			return
		}
	}
	a.buffer.ready.Notify()
}

// awaitCopy reports whether the other copy settled before ctx ended.
func (a *admitter) awaitCopy(ctx context.Context, it *item, other *dedup.Copy) bool {
	// The worker itself reports what holds up this task's own copies.
	if !a.filter.Owns(other) {
		defer a.faults.Set(it, nil)
		defer a.faults.Watch(it, reportWaitAfter, func() error {
			return fmt.Errorf("messages of %s wait until Kafka confirms an earlier copy, which another task has", a.subscription)
		})()
	}
	select {
	case <-other.Settled():
		return true
	case <-ctx.Done():
		return false
	}
}

// reject nacks a message that was never queued.
func reject(it *item) {
	it.delivery.DropContent()
	it.delivery.Nack()
}

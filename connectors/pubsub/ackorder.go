package pubsub

import (
	"slices"
	"strings"
	"time"
)

// ackQueue holds one ordering key's deliveries, oldest first, until Pub/Sub has
// taken their acks. A subscription with both ordering and exactly-once delivery
// refuses an ack that comes before an earlier message's.
type ackQueue struct {
	key      string
	messages []*message
}

// ackOrder holds the ackQueue of each key. The lock of its leases guards it.
type ackOrder map[string]*ackQueue

func (o ackOrder) add(m *message) {
	q := o[m.OrderingKey]
	if q == nil {
		q = &ackQueue{key: strings.Clone(m.OrderingKey)} // it outlives its response
		o[q.key] = q
	}
	m.ackQueue, q.messages = q, append(q.messages, m)
}

// due returns the acks that may go now, as calls. A key's acks share one call,
// since calls run side by side.
func (o ackOrder) due(now time.Time) (calls [][]*message) {
	for _, q := range o {
		if first := q.messages[0]; !first.leased && now.Before(first.dueAt) {
			continue // its ack failed, and the retry is not due
		}
		n := 0
		for n < min(len(q.messages), idsPerCall) && q.messages[n].ackWanted {
			n++
		}
		if n == 0 {
			continue
		}
		if len(calls) == 0 || len(calls[len(calls)-1])+n > idsPerCall {
			calls = append(calls, nil)
		}
		calls[len(calls)-1] = append(calls[len(calls)-1], q.messages[:n]...)
	}
	return calls
}

// taken removes a message whose ack Pub/Sub took.
func (o ackOrder) taken(m *message) {
	q := m.ackQueue
	if q == nil {
		return
	}
	if i := slices.Index(q.messages, m); i == 0 {
		pop(&q.messages)
	} else {
		q.messages = slices.Delete(q.messages, i, i+1)
	}
	m.ackQueue = nil
	o.dropIfEmpty(q)
}

// abandon removes a message that will not be acked, and returns the later ones
// of its key, which Pub/Sub will redeliver with it.
func (o ackOrder) abandon(m *message) (later []*message) {
	q := m.ackQueue
	if q == nil {
		return nil
	}
	i := slices.Index(q.messages, m)
	for _, each := range q.messages[i:] {
		each.ackQueue = nil
	}
	q.messages, later = q.messages[:i:i], q.messages[i+1:]
	o.dropIfEmpty(q)
	return later
}

func (o ackOrder) dropIfEmpty(q *ackQueue) {
	if len(q.messages) == 0 {
		delete(o, q.key)
	}
}

package subscriber

import (
	"slices"
	"strings"
)

// ackQueue holds one ordering key's deliveries, oldest first, until Pub/Sub has
// taken their acks. A subscription with both ordering and exactly-once delivery
// refuses an ack that comes before an earlier message's.
type ackQueue struct {
	key      string
	messages []*Delivery
}

// ackOrder holds the ackQueue of each key. The lock of its leases guards it.
type ackOrder map[string]*ackQueue

func (o ackOrder) add(d *Delivery) {
	q := o[d.Content.OrderingKey]
	if q == nil {
		q = &ackQueue{key: strings.Clone(d.Content.OrderingKey)} // it outlives its response
		o[q.key] = q
	}
	d.ackQueue, q.messages = q, append(q.messages, d)
}

// due returns the acks that may go now, as calls. A key has one call at a time,
// since calls run side by side.
func (o ackOrder) due(now instant) (calls [][]*Delivery) {
	for _, q := range o {
		if first := q.messages[0]; first.calls > 0 || !first.leased && now < first.dueAt {
			continue // its ack may be on its way, or has failed and the retry is not due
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
func (o ackOrder) taken(d *Delivery) {
	q := d.ackQueue
	if q == nil {
		return
	}
	if i := slices.Index(q.messages, d); i == 0 {
		q.messages[0], q.messages = nil, q.messages[1:]
	} else {
		q.messages = slices.Delete(q.messages, i, i+1)
	}
	d.ackQueue = nil
	o.dropIfEmpty(q)
}

// abandon removes a message that will not be acked, and returns the later ones
// of its key, which Pub/Sub will redeliver with it.
func (o ackOrder) abandon(d *Delivery) (later []*Delivery) {
	q := d.ackQueue
	if q == nil {
		return nil
	}
	i := slices.Index(q.messages, d)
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

package pubsub

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

const pollBytes = 512 << 10

// unpacking is a batch message whose entries are being polled.
type unpacking struct {
	message *message
	batch   *avroBatch
}

// Poll also starts pulling, so a task that is not polled takes no messages.
func (t *task) Poll(ctx context.Context, dst []connect.Record) (int, error) {
	fill := t.fill
	if t.ledger != nil {
		if len(dst) < leastLedgerPoll {
			return 0, fmt.Errorf("an exactly-once poll needs room for %d records, not %d", leastLedgerPoll, len(dst))
		}
		fill = t.fillWithLedger
	}
	for ctx.Err() == nil {
		sessionDone, err := t.keepPulling()
		if err != nil {
			return 0, err
		}
		if n := fill(dst); n > 0 {
			return n, nil
		}
		select {
		case <-ctx.Done():
		case <-t.wake:
		case <-sessionDone:
		}
	}
	return 0, ctx.Err()
}

// keepPulling starts a session if the last one is done.
func (t *task) keepPulling() (sessionDone <-chan struct{}, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err = t.err; err != nil {
		return nil, err
	}
	if t.halted {
		return nil, nil
	}
	if t.session == nil || t.session.isDone() {
		if t.session, err = startSession(t); err != nil {
			return nil, err
		}
	}
	return t.session.done, nil
}

func (t *task) fill(dst []connect.Record) (n int) {
	u := &t.unpacking
	for room := pollBytes; n < len(dst) && room > 0; {
		if u.message != nil {
			entry := u.batch.next()
			t.record(u.message, entry, &dst[n])
			n, room = n+1, room-len(entry.Data)
			if u.batch.left == 0 {
				*u = unpacking{}
			}
			continue
		}
		m := t.take(int64(room), n == 0)
		switch {
		case m == nil:
			return n
		case t.begin(m, &dst[n]):
			n, room = n+1, room-int(m.size)
		case n > 0 && u.message != nil && (u.batch.left > len(dst)-n || u.batch.size() > room):
			// A batch that fits one poll is not split, since a stop would repeat its first part.
			return n
		}
	}
	return n
}

// take moves the oldest queued message, if it fits or is the poll's first, to the polled ones.
func (t *task) take(room int64, first bool) *message {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.queued) == 0 || !first && t.queued[0].size > room {
		return nil
	}
	m := pop(&t.queued)
	m.unsettled = 1
	t.polled = append(t.polled, m)
	return m
}

// begin turns m into the one record r, or reports false if it starts unpacking m or fails the task.
func (t *task) begin(m *message, r *connect.Record) bool {
	t.record(m, &m.content, r)
	if t.unpack == nil {
		return true
	}
	batch, err := t.unpack(&m.content)
	switch {
	case errors.Is(err, errLoweredLimit):
		t.fail(fmt.Errorf("message %s: %w", m.ID, err))
		t.mu.Lock()
		defer t.mu.Unlock()
		t.settle(m, 1, false, time.Now())
		return false
	case err != nil:
		r.Fault = err
	case batch == nil:
	case batch.left == 0:
		r.PositionOnly = true
	default:
		t.mu.Lock()
		defer t.mu.Unlock()
		m.unsettled, t.unpacking = batch.left, unpacking{m, batch}
		return false
	}
	return true
}

func (t *task) record(m *message, from *content, r *connect.Record) {
	*r = connect.Record{
		Topic:    t.topic,
		Position: connect.Position{Partition: t.partition, Index: m.PublishTime.UnixMilli(), Label: m.ID},
		Received: m.received,
		Deadline: m.received.Add(t.deadlines.expiry),
		Token:    m,
	}
	t.shape(from, r)
}

// fillWithLedger puts the ledger's entry ahead of its messages, so that it
// settles before they are acked. Tombstones get up to half of the room, which
// lets them delete IDs as fast as they come.
func (t *task) fillWithLedger(dst []connect.Record) (n int) {
	t.mu.Lock()
	idle := len(t.queued) == 0
	t.mu.Unlock()
	if idle {
		return 0
	}
	t.tracker.locked(func() { n = t.ledger.retire(dst[:len(dst)/2]) })
	entry, records := &dst[n], dst[n+1:]
	ids := make([]ref, t.fill(records[:min(len(records), maxLedgerBatch)]))
	if len(ids) == 0 {
		return n
	}
	for i := range ids {
		ids[i] = records[i].Token.(*message).ref
	}
	t.tracker.locked(func() { *entry = t.ledger.entry(ids) })
	return n + 1 + len(ids)
}

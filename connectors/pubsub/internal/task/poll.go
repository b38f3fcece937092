package task

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/avrobatch"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/dedup"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/message"
)

const (
	maxPollBytes = 512 << 10
	// minLedgerPoll is room for an entry, a message and a tombstone.
	minLedgerPoll = 3
)

// ErrNotTolerated marks an error of Unpack that fails the task, whatever errors.tolerance says.
var ErrNotTolerated = errors.New("errors.tolerance does not apply")

// Batch is a message that holds many records.
type Batch struct {
	Entries *avrobatch.Batch
	// Time stands in for each entry's publish time.
	Time time.Time
}

// unpacking is a batch message whose entries are being polled.
type unpacking struct {
	item  *item
	batch *Batch
	entry message.Content
}

// Poll also starts pulling, so a task that is not polled takes no messages.
func (t *Task) Poll(ctx context.Context, dst []connect.Record) (int, error) {
	fill := t.fill
	if t.filter.HasLedger() {
		if len(dst) < minLedgerPoll {
			return 0, fmt.Errorf("an exactly-once poll needs room for %d records, not %d", minLedgerPoll, len(dst))
		}
		fill = t.fillWithLedger
	}
	for ctx.Err() == nil {
		sessionDone, err := t.buffer.keepPulling(t.startSession)
		if err != nil {
			return 0, err
		}
		if n := fill(dst); n > 0 {
			return n, nil
		}
		select {
		case <-ctx.Done():
		case <-t.buffer.ready:
		case <-sessionDone:
		}
	}
	return 0, ctx.Err()
}

func (t *Task) fill(dst []connect.Record) (n int) {
	u := &t.unpacking
	for room := maxPollBytes; n < len(dst) && room > 0; {
		if u.item != nil {
			u.entry.Data, u.entry.Attributes = u.batch.Entries.Next()
			t.record(u.item, &u.entry, &dst[n])
			n, room = n+1, room-len(u.entry.Data)
			if u.batch.Entries.Len() == 0 {
				*u = unpacking{}
			}
			continue
		}
		it := t.buffer.take(int64(room), n == 0)
		switch {
		case it == nil:
			return n
		case t.begin(it, &dst[n]):
			n, room = n+1, room-int(it.delivery.Size)
		case n > 0 && u.item != nil && (u.batch.Entries.Len() > len(dst)-n || u.batch.Entries.Size() > room):
			// A batch that fits one poll is not split, since a stop would repeat its first part.
			return n
		}
	}
	return n
}

// begin turns a message into the one record r. It reports false if it starts
// unpacking the message instead, or fails the task.
func (t *Task) begin(it *item, r *connect.Record) bool {
	content := &it.delivery.Content
	t.record(it, content, r)
	if t.settings.Unpack == nil {
		return true
	}
	batch, err := t.settings.Unpack(content)
	switch {
	case errors.Is(err, ErrNotTolerated):
		t.buffer.fail(fmt.Errorf("message %s: %w", content.ID, err))
		t.buffer.abandon(it, 1)
		return false
	case err != nil:
		r.Fault = err
	case batch == nil:
	case batch.Entries.Len() == 0:
		r.PositionOnly = true
	default:
		t.buffer.expect(it, batch.Entries.Len())
		t.unpacking = unpacking{it, batch, message.Content{ID: content.ID, PublishTime: batch.Time}}
		return false
	}
	return true
}

func (t *Task) record(it *item, from *message.Content, r *connect.Record) {
	d := it.delivery
	*r = connect.Record{
		Topic:    t.settings.Topic,
		Position: connect.Position{Partition: t.settings.Partition, Index: d.Content.PublishTime.UnixMilli(), Label: d.Content.ID},
		Received: d.Received,
		Deadline: d.Received.Add(t.settings.Expiry),
		Token:    it,
	}
	t.settings.Record(from, r)
}

// fillWithLedger puts the ledger's entry ahead of its messages, so that it
// settles before they are acked. Tombstones get up to half of the room, which
// lets them delete IDs as fast as they come.
func (t *Task) fillWithLedger(dst []connect.Record) (n int) {
	if !t.buffer.hasQueued() {
		return 0
	}
	n = t.filter.Tombstones(dst[:len(dst)/2])
	records := dst[n+1:]
	copies := make([]*dedup.Copy, t.fill(records[:min(len(records), dedup.MaxBatch)]))
	if len(copies) == 0 {
		return n
	}
	for i := range copies {
		copies[i] = &records[i].Token.(*item).copy
	}
	dst[n] = t.filter.Entry(copies)
	return n + 1 + len(copies)
}

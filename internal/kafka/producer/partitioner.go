package producer

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
)

// stickyBytes is the least that records without a key put in one partition
// before they move on.
const stickyBytes = 16 << 10

// route queues a message, or holds it until more is known of its topic.
func (w *Writer) route(t *topicWriter, e entry, now time.Time) {
	switch id := e.msg.Partition; {
	case t.failed != nil:
		w.settle(e, connect.Unsent, t.failed)
	case len(t.absent) > 0 && t.absent[id] != nil:
		w.settle(e, connect.Unsent, t.absent[id])
	case len(t.unplaced) == 0 && t.knows(id):
		w.place(t, e, now)
	default:
		if len(t.unplaced) == 0 {
			t.unplacedSince = now
			w.refreshSoon(t)
		}
		t.unplaced = append(t.unplaced, e)
	}
}

func (t *topicWriter) knows(partition int32) bool { return max(int(partition), 0) < t.count }

// place appends a message to its partition's queue.
func (w *Writer) place(t *topicWriter, e entry, now time.Time) {
	p := t.choose(e, w.settings.ignoreKeys)
	if p.failed != nil {
		w.settle(e, connect.Unsent, p.failed)
		return
	}
	if !e.encoded && !w.fits(e) {
		err := w.refuse(p, e)
		w.settle(e, connect.Unsent, err)
		if !w.options.SkipRejected {
			w.fail(p, p.queue.len(), err)
		}
		return
	}
	if p.queue.len() == 0 {
		p.send.known = p.send.known && now.Sub(p.waitingSince) < rememberedFor
		p.waitingSince = now
	}
	p.queue.push(e)
	switch {
	case p.phase == idle:
		w.schedule(p)
	case p.phase == inFlight && p.send.known && p.send.sent < maxInFlight:
		w.proceed(p, now)
	case p.phase == ready && (p.full() || e.encoded && p.halfFull()):
		p.sender.wakeup.Notify()
	}
}

// fits reports whether a record can be put in a request.
func (w *Writer) fits(e entry) bool {
	return e.size+recordbatch.HeaderSize <= w.maxRecordSize && e.millis >= 0 && e.millis <= lastMillis
}

// refuse returns the rejection of a message that cannot be put in a request.
func (w *Writer) refuse(p *partitionWriter, e entry) error {
	if size := e.size + recordbatch.HeaderSize; size > w.maxRecordSize {
		return rejection{fmt.Errorf("a record of %d bytes for %v is larger than max.request.size (%d): raise "+
			"producer.override.max.request.size on the connector (or producer.max.request.size on the worker), "+
			"and the topic's max.message.bytes", size, p, w.maxRecordSize)}
	}
	return rejection{fmt.Errorf("a record for %v has the timestamp %d: use epoch milliseconds between the years 1970 and 2262", p, e.millis)}
}

func (t *topicWriter) choose(e entry, ignoreKeys bool) *partitionWriter {
	switch m := e.msg; {
	case m.Partition >= 0:
		return t.partitions[m.Partition]
	case m.Key != nil && !ignoreKeys:
		return t.partitions[(murmur2(m.Key)&math.MaxInt32)%uint32(t.count)]
	}
	if t.sticky == nil || t.stickyUsed+e.size > t.batchLimit-recordbatch.HeaderSize {
		t.moveSticky()
	}
	t.stickyUsed += e.size
	return t.sticky
}

// moveSticky turns to the next partition, passing over those in trouble.
func (t *topicWriter) moveSticky() {
	next := rand.IntN(t.count)
	if t.sticky != nil {
		next = int(t.sticky.id) + 1
	}
	t.sticky, t.stickyUsed = t.partitions[next%t.count], 0
	for i := range t.count {
		if p := t.partitions[(next+i)%t.count]; p.leader >= 0 && p.retry.cause == nil {
			t.sticky = p
			return
		}
	}
}

// absentPartitionGrace is how long a partition that was named has to appear.
// It covers a broker that has yet to hear that the topic grew.
const absentPartitionGrace = 2 * time.Second

// placeUnplaced places unplaced messages after fresh metadata, as far as it can.
func (w *Writer) placeUnplaced(t *topicWriter, now time.Time) {
	for len(t.unplaced) > 0 {
		e := t.unplaced[0]
		id := e.msg.Partition
		if !t.knows(id) && t.absent[id] == nil {
			err := fmt.Errorf("a record names partition %d of topic %q, which has %d partitions: add partitions to the topic, "+
				"or change what chooses the partition", id, t.name, t.count)
			if t.absentSince.IsZero() {
				t.absentSince = now
			}
			if now.Sub(t.absentSince) < absentPartitionGrace {
				t.stale = true
				t.retry.note(connect.Retriable(err), &w.settings.Connection, now)
				return
			}
			if t.absent == nil {
				t.absent = map[int32]error{}
			}
			t.absent[id] = err
		}
		t.unplaced = t.unplaced[1:]
		if err := t.absent[id]; err != nil {
			w.settle(e, connect.Unsent, err)
			w.failTransaction(err)
		} else {
			w.place(t, e, now)
		}
	}
	t.unplaced, t.absentSince = nil, time.Time{}
}

// failUnplaced fails the unplaced messages from index i on. Their partitions are
// not known, so the topic takes no more.
func (w *Writer) failUnplaced(t *topicWriter, i int, cause error) {
	if t.failed == nil {
		t.failed = cause
	}
	for _, e := range t.unplaced[i:] {
		w.settle(e, connect.Unsent, cause)
	}
	clear(t.unplaced[i:])
	t.unplaced = t.unplaced[:i]
	w.failTransaction(cause)
}

func (w *Writer) failTopic(t *topicWriter, cause error) {
	w.failUnplaced(t, 0, cause)
	for _, p := range t.partitions {
		w.fail(p, 0, cause)
	}
}

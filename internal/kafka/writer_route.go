package kafka

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/signal"
)

// stickyBytes is the least that records without a key put in one partition
// before they move on.
const stickyBytes = 16 << 10

// outTopic is a Writer's view of a topic.
type outTopic struct {
	name, id   string
	partitions []*outPartition // never shrinks
	count      int             // how many of them exist
	absent     map[int32]error // partitions that were asked for in vain
	batchLimit int             // batch.size, or less once the topic has refused that
	failed     error

	// waiting holds messages until metadata tells their partition. Later ones
	// queue behind them, to keep the order.
	waiting      []entry
	waitingSince time.Time
	missingSince time.Time // since when the first of them has named no partition

	sticky     *outPartition
	stickyUsed int

	refreshed time.Time
	stale     bool
	parked    []*outPartition
	retry
}

// retry is the state of a run of failures.
type retry struct {
	cause    error
	failures int
	since    time.Time
	due      time.Time
}

func (r *retry) note(cause error, s *Settings, now time.Time) {
	if r.failures == 0 {
		r.since = now
	}
	r.failures++
	delay := s.retryDelay(r.failures)
	if stillCommitting(cause) {
		delay = min(delay, time.Millisecond<<min(r.failures-1, 20))
	}
	r.cause, r.due = cause, now.Add(delay)
}

// stillCommitting reports whether the coordinator is finishing the last
// transaction. That follows most commits, and takes milliseconds.
func stillCommitting(err error) bool { return codeOf(err) == sarama.ErrConcurrentTransactions }

// topic returns the state of a topic that is about to get messages.
func (w *Writer) topic(name string, now time.Time) *outTopic {
	t := w.topics[name]
	if t == nil {
		t = &outTopic{name: name, batchLimit: w.settings.batchSize}
		w.topics[name] = t
	}
	if t.count > 0 && now.Sub(t.refreshed) > max(w.settings.metadataMaxAge, w.settings.backoff) {
		w.refreshSoon(t)
	}
	if t.stickyUsed >= stickyBytes {
		t.moveSticky() // between calls, so that a large call makes a large batch
	}
	return t
}

// route queues a message, or holds it until more is known of its topic.
func (w *Writer) route(t *outTopic, e entry, now time.Time) {
	switch id := e.msg.Partition; {
	case t.failed != nil:
		w.settle(e, connect.Unsent, t.failed)
	case len(t.absent) > 0 && t.absent[id] != nil:
		w.settle(e, connect.Unsent, t.absent[id])
	case len(t.waiting) == 0 && t.knows(id):
		w.place(t, e, now)
	default:
		if len(t.waiting) == 0 {
			t.waitingSince = now
			w.refreshSoon(t)
		}
		t.waiting = append(t.waiting, e)
	}
}

func (t *outTopic) knows(partition int32) bool { return max(int(partition), 0) < t.count }

// place appends a message to its partition's queue.
func (w *Writer) place(t *outTopic, e entry, now time.Time) {
	p := t.choose(e, w.settings.ignoreKeys)
	if p.failed != nil {
		w.settle(e, connect.Unsent, p.failed)
		return
	}
	if e.size+batchOverhead > w.maxRecordSize || e.millis < 0 || e.millis > lastMillis {
		err := w.unfit(p, e)
		w.settle(e, connect.Unsent, err)
		if !w.options.SkipRejected {
			w.fail(p, p.len(), err)
		}
		return
	}
	if p.len() == 0 {
		p.waitingSince = now
	}
	p.push(e)
	if p.state == resting {
		w.schedule(p)
	} else if p.state == ready && w.settings.linger > 0 && p.full() {
		signal.Ring(p.lane.wake)
	}
}

// unfit is the rejection of a message that cannot be put in a request.
func (w *Writer) unfit(p *outPartition, e entry) error {
	if size := e.size + batchOverhead; size > w.maxRecordSize {
		return rejection{fmt.Errorf("a record of %d bytes for %v is larger than max.request.size (%d): raise "+
			"producer.override.max.request.size on the connector (or producer.max.request.size on the worker), "+
			"and the topic's max.message.bytes", size, p, w.maxRecordSize)}
	}
	return rejection{fmt.Errorf("a record for %v has the timestamp %d: use epoch milliseconds between the years 1970 and 2262", p, e.millis)}
}

func (t *outTopic) choose(e entry, ignoreKeys bool) *outPartition {
	switch m := e.msg; {
	case m.Partition >= 0:
		return t.partitions[m.Partition]
	case m.Key != nil && !ignoreKeys:
		return t.partitions[(murmur2(m.Key)&math.MaxInt32)%uint32(t.count)]
	}
	if t.sticky == nil || t.stickyUsed+e.size > t.batchLimit-batchOverhead {
		t.moveSticky()
	}
	t.stickyUsed += e.size
	return t.sticky
}

// moveSticky turns to the next partition, passing over those in trouble.
func (t *outTopic) moveSticky() {
	next := rand.IntN(t.count)
	if t.sticky != nil {
		next = int(t.sticky.id) + 1
	}
	t.sticky, t.stickyUsed = t.partitions[next%t.count], 0
	for i := range t.count {
		if p := t.partitions[(next+i)%t.count]; p.leader >= 0 && p.cause == nil {
			t.sticky = p
			return
		}
	}
}

// missingPartitionGrace is how long a partition that was named has to appear.
// It covers a broker that has yet to hear that the topic grew.
const missingPartitionGrace = 2 * time.Second

// placeWaiting places held messages after fresh metadata, as far as it can.
func (w *Writer) placeWaiting(t *outTopic, now time.Time) {
	for len(t.waiting) > 0 {
		e := t.waiting[0]
		id := e.msg.Partition
		if !t.knows(id) && t.absent[id] == nil {
			err := fmt.Errorf("a record names partition %d of topic %q, which has %d partitions: add partitions to the topic, "+
				"or change what chooses the partition", id, t.name, t.count)
			if t.missingSince.IsZero() {
				t.missingSince = now
			}
			if now.Sub(t.missingSince) < missingPartitionGrace {
				t.stale = true
				t.note(connect.Retriable(err), &w.settings.Settings, now)
				return
			}
			if t.absent == nil {
				t.absent = map[int32]error{}
			}
			t.absent[id] = err
		}
		t.waiting = t.waiting[1:]
		if err := t.absent[id]; err != nil {
			w.settle(e, connect.Unsent, err)
			w.spoilTransaction(err)
		} else {
			w.place(t, e, now)
		}
	}
	t.waiting, t.missingSince = nil, time.Time{}
}

// failWaiting fails the held messages from index i on. Their partitions are
// not known, so the topic takes no more.
func (w *Writer) failWaiting(t *outTopic, i int, cause error) {
	if t.failed == nil {
		t.failed = cause
	}
	for _, e := range t.waiting[i:] {
		w.settle(e, connect.Unsent, cause)
	}
	clear(t.waiting[i:])
	t.waiting = t.waiting[:i]
	w.spoilTransaction(cause)
}

func (w *Writer) failTopic(t *outTopic, cause error) {
	w.failWaiting(t, 0, cause)
	for _, p := range t.partitions {
		w.fail(p, 0, cause)
	}
}

package dedup

import (
	"encoding/json"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

// MaxBatch is the most messages in one ledger entry, which keeps it well under Kafka's default record size.
const MaxBatch = 1024

// Batch is the messages of one transaction.
type Batch struct {
	number  int64
	clock   time.Duration
	ids     []ref
	unacked int
}

type ledgerSlot struct {
	batch *Batch
	index int32 // in the batch
	acked bool
}

type batchQueue struct {
	batches []*Batch // oldest first
	ids     int
	maxIDs  int
}

// ledger is the history of an exactly-once task, and mirrors its topic.
//
// A batch is forgotten when it exceeds the limits, unless Pub/Sub has not taken
// all of its acks. After a crash those messages come again only when their
// leases end, and a backlog can push them out long before that. So such a batch
// is held for the full age.
type ledger struct {
	topic  string
	owner  Owner
	maxAge time.Duration

	slots         map[identity]ledgerSlot
	recent, held  batchQueue
	obsolete      []int64 // batches to delete that have no slots
	newlyAcked    []int64
	first, next   int64
	hasOldEntries bool // with no checksums
	// clock advances only on a write, and by at most a twentieth of maxAge, so no stop or outage empties the ledger.
	clock     time.Duration
	lastWrite time.Time
}

func newLedger(topic string, o Owner, limits Limits, maxOutstanding int64) *ledger {
	return &ledger{
		topic: topic, owner: o, maxAge: limits.Age, slots: map[identity]ledgerSlot{}, lastWrite: time.Now(),
		recent: batchQueue{maxIDs: limits.IDs},
		held:   batchQueue{maxIDs: max(limits.IDs, int(maxOutstanding))},
	}
}

func (l *ledger) find(r ref, _ time.Time) (first position, found bool) {
	_, slot := l.slotOf(r)
	if slot.batch == nil {
		return position{}, false
	}
	return slot.batch.ids[slot.index].position, true
}

// slotOf also finds a message from an entry with no checksums, by its ID and publish time.
func (l *ledger) slotOf(r ref) (identity, ledgerSlot) {
	id := r.identity
	slot, ok := l.slots[id]
	if !ok && l.hasOldEntries && id.checksum != byAttribute {
		id.checksum = r.position.published
		slot = l.slots[id]
	}
	return id, slot
}

// add has nothing to do: the message's whole batch was committed before it settled.
func (l *ledger) add(ref, time.Time) {}

// trim forgets nothing: a batch is forgotten only when its tombstone is written.
func (l *ledger) trim(time.Time) int { return len(l.slots) }

func (l *ledger) acked(r ref, confirmed bool) {
	id, slot := l.slotOf(r)
	if slot.batch == nil || slot.acked == confirmed {
		return
	}
	slot.acked = confirmed
	l.slots[id] = slot
	if !confirmed {
		slot.batch.unacked++
	} else if slot.batch.unacked--; slot.batch.unacked == 0 {
		l.newlyAcked = append(l.newlyAcked, slot.batch.number)
	}
}

// tracker returns a tracker that goes on from where the ledger's last writer stopped.
func (l *ledger) tracker() *tracker {
	t := newTracker(l, l.held.maxIDs)
	for _, batch := range l.recent.batches {
		for _, r := range batch.ids {
			t.lastWritten.set(r.key, r.position)
		}
	}
	return t
}

// entry returns the record that lists a transaction's messages.
func (l *ledger) entry(ids []ref) connect.Record {
	now := time.Now()
	l.clock, l.lastWrite = l.clock+min(now.Sub(l.lastWrite), l.maxAge/20), now
	reported := min(len(l.newlyAcked), MaxBatch)
	entry := ledgerEntry{Version: ledgerVersion, First: l.first, Clock: l.clock.Milliseconds(), Acked: l.newlyAcked[:reported]}
	entry.setRefs(ids)
	value, _ := json.Marshal(entry) // strings and numbers cannot fail
	r := l.record(l.next, value)
	r.Token = &Batch{number: l.next, clock: l.clock, ids: ids, unacked: len(ids)}
	l.next, l.newlyAcked = l.next+1, l.newlyAcked[reported:]
	return r
}

func (l *ledger) record(batch int64, value []byte) connect.Record {
	key, _ := json.Marshal(ledgerKey{l.owner.Connector, l.owner.Subscription, batch}) // strings and numbers cannot fail
	return connect.Record{Topic: l.topic, HasPartition: true, Bookkeeping: true, Key: connect.Bytes(key), Value: connect.Bytes(value)}
}

func (l *ledger) committed(b *Batch) {
	for i, r := range b.ids {
		l.slots[r.identity] = ledgerSlot{b, int32(i), b.unacked == 0}
	}
	l.recent.push(b)
}

// tombstones fills dst with tombstones of the batches that are due to be forgotten.
func (l *ledger) tombstones(dst []connect.Record) (n int) {
	for n < len(dst) {
		switch {
		case len(l.obsolete) > 0:
			dst[n], l.obsolete = l.record(l.obsolete[0], nil), l.obsolete[1:]
		case l.due(&l.held):
			dst[n] = l.forget(l.held.pop())
		case !l.due(&l.recent):
			return n
		case l.recent.batches[0].unacked > 0:
			l.held.push(l.recent.pop())
			continue
		default:
			dst[n] = l.forget(l.recent.pop())
		}
		n++
	}
	return n
}

// due reports whether q's oldest batch is too old, or q is full without it.
func (l *ledger) due(q *batchQueue) bool {
	return len(q.batches) > 0 && (q.ids-len(q.batches[0].ids) >= q.maxIDs || l.clock-q.batches[0].clock > l.maxAge)
}

func (l *ledger) forget(b *Batch) connect.Record {
	for _, r := range b.ids {
		if l.slots[r.identity].batch == b {
			delete(l.slots, r.identity)
		}
	}
	return l.record(b.number, nil)
}

func (q *batchQueue) push(b *Batch) {
	q.batches, q.ids = append(q.batches, b), q.ids+len(b.ids)
}

func (q *batchQueue) pop() *Batch {
	b := q.batches[0]
	q.batches[0], q.batches = nil, q.batches[1:]
	q.ids -= len(b.ids)
	return b
}

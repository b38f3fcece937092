package pubsub

import (
	"encoding/json"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

const (
	ledgerVersion = 1
	// maxLedgerBatch keeps an entry well under Kafka's default record size.
	maxLedgerBatch = 1024
	// leastLedgerPoll is an entry, a message and a tombstone.
	leastLedgerPoll = 3
)

// ledgerKey and ledgerEntry are the ledger topic's format, as JSON. There is
// one entry for each transaction, and a tombstone once it is forgotten.
type ledgerKey struct {
	owner
	Batch int64 `json:"batch"`
}

type ledgerEntry struct {
	Version int `json:"version"`
	// First voids the batches below it, which are from before an offset reset.
	First int64 `json:"first"`
	// Clock is the ledger's time in milliseconds.
	Clock     int64    `json:"clock"`
	IDs       []string `json:"ids"`
	Published []int64  `json:"published"`
	// Acked lists the earlier batches that Pub/Sub has taken all acks of since the last entry.
	Acked []int64 `json:"acked,omitempty"`
}

// ledgerBatch is the messages of one transaction.
type ledgerBatch struct {
	number  int64
	clock   time.Duration
	ids     []identity
	unacked int
}

type ledgerSlot struct {
	batch *ledgerBatch
	acked bool
}

type batchQueue struct {
	batches []*ledgerBatch // oldest first
	ids     int
	maxIDs  int
}

// ledger is the history of an exactly-once task, and mirrors its topic.
//
// A batch is forgotten when it leaves the window, unless Pub/Sub has not taken
// all of its acks: after a crash those messages come again only when their
// leases end, and a backlog can turn the window over long before that. Such a
// batch is held for the window's full age.
type ledger struct {
	topic  string
	owner  owner
	maxAge time.Duration

	slots        map[identity]ledgerSlot
	recent, held batchQueue
	void         []int64 // batches to delete that have no slots
	newlyAcked   []int64
	first, next  int64
	// clock moves only with writes, and by little each time, so no stop or outage empties the ledger.
	clock     time.Duration
	lastWrite time.Time
}

func newLedger(topic string, o owner, limits windowLimits, maxOutstanding int64) *ledger {
	return &ledger{
		topic: topic, owner: o, maxAge: limits.age, slots: map[identity]ledgerSlot{}, lastWrite: time.Now(),
		recent: batchQueue{maxIDs: limits.ids},
		held:   batchQueue{maxIDs: max(limits.ids, int(maxOutstanding))},
	}
}

func (l *ledger) has(id identity, _ time.Time) bool {
	_, ok := l.slots[id]
	return ok
}

// add has nothing to do: the message's whole batch was committed before it settled.
func (l *ledger) add(identity, time.Time) {}

// trim leaves forgetting to retire, which must delete from the topic too.
func (l *ledger) trim(time.Time) int { return len(l.slots) }

func (l *ledger) acked(id identity, confirmed bool) {
	slot, ok := l.slots[id]
	if !ok || slot.acked == confirmed {
		return
	}
	l.slots[id] = ledgerSlot{slot.batch, confirmed}
	if !confirmed {
		slot.batch.unacked++
	} else if slot.batch.unacked--; slot.batch.unacked == 0 {
		l.newlyAcked = append(l.newlyAcked, slot.batch.number)
	}
}

// entry returns the record that lists a transaction's messages.
func (l *ledger) entry(ids []identity) connect.Record {
	now := time.Now()
	l.clock, l.lastWrite = l.clock+min(now.Sub(l.lastWrite), l.maxAge/20), now
	reported := min(len(l.newlyAcked), maxLedgerBatch)
	entry := ledgerEntry{
		Version: ledgerVersion, First: l.first, Clock: l.clock.Milliseconds(), Acked: l.newlyAcked[:reported],
		IDs: make([]string, len(ids)), Published: make([]int64, len(ids)),
	}
	for i, id := range ids {
		entry.IDs[i], entry.Published[i] = id.id, id.published
	}
	value, _ := json.Marshal(entry) // strings and numbers cannot fail
	r := l.record(l.next, value)
	r.Token = &ledgerBatch{number: l.next, clock: l.clock, ids: ids, unacked: len(ids)}
	l.next, l.newlyAcked = l.next+1, l.newlyAcked[reported:]
	return r
}

func (l *ledger) record(batch int64, value []byte) connect.Record {
	key, _ := json.Marshal(ledgerKey{l.owner, batch}) // strings and numbers cannot fail
	return connect.Record{Topic: l.topic, HasPartition: true, Bookkeeping: true, Key: connect.Bytes(key), Value: connect.Bytes(value)}
}

func (l *ledger) committed(b *ledgerBatch) {
	for _, id := range b.ids {
		l.slots[id] = ledgerSlot{b, b.unacked == 0}
	}
	l.recent.push(b)
}

// retire fills dst with tombstones of the batches that are due to be forgotten.
func (l *ledger) retire(dst []connect.Record) (n int) {
	for n < len(dst) {
		switch {
		case len(l.void) > 0:
			dst[n], l.void = l.record(l.void[0], nil), l.void[1:]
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

func (l *ledger) forget(b *ledgerBatch) connect.Record {
	for _, id := range b.ids {
		if l.slots[id].batch == b {
			delete(l.slots, id)
		}
	}
	return l.record(b.number, nil)
}

func (q *batchQueue) push(b *ledgerBatch) {
	q.batches, q.ids = append(q.batches, b), q.ids+len(b.ids)
}

func (q *batchQueue) pop() *ledgerBatch {
	b := pop(&q.batches)
	q.ids -= len(b.ids)
	return b
}

package task

import (
	"sync"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
)

// fate is what the task set out to do with a record.
type fate uint8

const (
	sent         fate = iota // its message is the record
	deadLettered             // its message is a dead letter
	filtered
	dropped
	positionOnly
	withheld // never given to the writer
)

type entry struct {
	fate    fate
	message int32 // index in msgs of its message, or else of the last one before it
}

// batch is one poll on its way through the task. records, entries and outcomes
// run in parallel; records stay as they were polled.
type batch struct {
	records  []connect.Record
	entries  []entry
	outcomes []connect.Outcome
	msgs     []kafka.Message
	headers  []kafka.Header // backs those of msgs
	bytes    int64
	polled   time.Time
	// cut says that the batch was given up part of the way through.
	cut bool

	// written is rung through onWritten, when the writer lets go of msgs.
	written   bell
	onWritten func()
	class     int
	next      *batch
}

// Batches come in these capacities. Pools that all tasks share let an idle
// task hold one small batch, and let the collector have the rest.
var (
	batchSizes = [...]int{2, 8, 32, 128, 512, 1024}
	batchPools [len(batchSizes)]sync.Pool
)

const smallestPollClass = 2

// classFor returns the smallest class that holds n records, or the largest.
func classFor(n int) int {
	for class, size := range batchSizes {
		if n <= size {
			return class
		}
	}
	return len(batchSizes) - 1
}

// newBatch returns a batch whose records fill its capacity.
func newBatch(class int) *batch {
	if b, ok := batchPools[class].Get().(*batch); ok {
		return b
	}
	b := &batch{class: class, records: make([]connect.Record, batchSizes[class]), written: newBell()}
	b.onWritten = b.written.ring
	return b
}

// fitted returns a batch of b's first n records. A few move to a smaller
// batch, so that a backlog of small polls takes little memory.
func (b *batch) fitted(n int) *batch {
	b.records = b.records[:n]
	if class := classFor(n); class < b.class {
		small := newBatch(class)
		small.records = append(small.records[:0], b.records...)
		b.recycle()
		b = small
	}
	if size := batchSizes[b.class]; b.entries == nil {
		b.entries = make([]entry, 0, size)
		b.outcomes = make([]connect.Outcome, 0, size)
		b.msgs = make([]kafka.Message, 0, size)
	}
	return b
}

// note records the fate of the next record.
func (b *batch) note(f fate, cause error) {
	token := b.records[len(b.entries)].Token
	b.entries = append(b.entries, entry{fate: f, message: int32(len(b.msgs) - 1)})
	b.outcomes = append(b.outcomes, connect.Outcome{Token: token, Err: cause})
}

// withholdFrom gives up the records from index i on.
func (b *batch) withholdFrom(i int, cause error) {
	kept := 0
	if i > 0 {
		kept = int(b.entries[i-1].message) + 1
	}
	clear(b.msgs[kept:])
	b.msgs, b.entries, b.outcomes, b.cut = b.msgs[:kept], b.entries[:i], b.outcomes[:i], true
	for len(b.entries) < len(b.records) {
		b.note(withheld, cause)
	}
}

// recycle lets go of the source's memory and returns b to its pool.
func (b *batch) recycle() {
	clear(b.records)
	clear(b.outcomes)
	clear(b.msgs)
	clear(b.headers)
	b.records = b.records[:batchSizes[b.class]]
	b.entries, b.outcomes, b.msgs, b.headers = b.entries[:0], b.outcomes[:0], b.msgs[:0], b.headers[:0]
	b.bytes, b.cut, b.next = 0, false, nil
	batchPools[b.class].Put(b)
}

func messageSize(m *kafka.Message) int {
	size := len(m.Key) + len(m.Value)
	for i := range m.Headers {
		size += len(m.Headers[i].Name) + len(m.Headers[i].Value)
	}
	return size
}

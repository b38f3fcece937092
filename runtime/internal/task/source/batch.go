package source

import (
	"sync"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

type inflightQueue = task.InflightQueue[batch]

// entry links a record to its message.
type entry struct {
	disposition task.Disposition
	message     int32 // index in msgs of its message, or else of the last one before it
	// doneParts is how many of a failed encoded batch's first records are done.
	doneParts int32
}

// batch is one poll on its way through the task. An index means the same record
// in records, entries and outcomes. Records stay as they were polled.
type batch struct {
	records  []connect.Record
	entries  []entry
	outcomes []connect.Outcome
	msgs     []producer.Message
	headers  []producer.Header // backs those of msgs
	skipped  []skippedPart
	bytes    int64
	// ahead is the bytes that were in flight once it was queued, its own included.
	ahead  int64
	polled time.Time
	// incomplete says that some of the records are withheld.
	incomplete bool
	// released says that it no longer counts against the budget.
	released bool

	// written is notified through onWritten, when the writer is done with msgs.
	written   signal.Wakeup
	onWritten func()
	class     int // index in batchSizes
}

// Batches come in these capacities. Pools that all tasks share let an idle
// task hold one small batch, and let the collector have the rest.
var (
	batchSizes = [...]int{2, 8, 32, 128, 512, maxBatchRecords}
	batchPools [len(batchSizes)]sync.Pool
)

const maxBatchRecords = 1024

// leastPollClass returns the class of an idle source's polls.
func leastPollClass(defaults connect.Defaults) int {
	if defaults.SmallPolls {
		return classFor(8)
	}
	return classFor(32)
}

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
	b := &batch{class: class, records: make([]connect.Record, batchSizes[class]), written: signal.NewWakeup()}
	b.onWritten = b.written.Notify
	return b
}

// batchOf returns the smallest batch that holds a copy of records.
func batchOf(records []connect.Record) *batch {
	b := newBatch(classFor(len(records)))
	b.records = append(b.records[:0], records...)
	b.allocate()
	return b
}

// allocate is left until there are records, so that an idle poll holds less memory.
func (b *batch) allocate() {
	if size := batchSizes[b.class]; b.entries == nil {
		b.entries = make([]entry, 0, size)
		b.outcomes = make([]connect.Outcome, 0, size)
		b.msgs = make([]producer.Message, 0, size)
	}
}

// trimmed returns a batch of b's first n records. A few move to a smaller
// batch, so that a backlog of small polls takes little memory.
func (b *batch) trimmed(n int) *batch {
	if b.records = b.records[:n]; classFor(n) < b.class {
		defer b.recycle()
		return batchOf(b.records)
	}
	b.allocate()
	return b
}

// splitOffUnbuilt moves the records that have no entry yet to a new batch.
func (b *batch) splitOffUnbuilt() *batch {
	unbuilt := b.records[len(b.entries):]
	rest := batchOf(unbuilt)
	rest.polled = b.polled
	clear(unbuilt)
	b.records = b.records[:len(b.entries)]
	return rest
}

// size is what b takes of the budget.
func (b *batch) size() task.Size { return task.Size{Records: int64(len(b.records)), Bytes: b.bytes} }

// addMessage returns a new, empty message for r.
func (b *batch) addMessage(r *connect.Record, deadline time.Time) *producer.Message {
	if b.headers == nil && len(r.Headers) > 0 {
		b.headers = make([]producer.Header, 0, cap(b.records))
	}
	b.msgs = append(b.msgs, producer.Message{})
	m := &b.msgs[len(b.msgs)-1]
	m.Deadline = deadline
	return m
}

func (b *batch) removeLastMessage() {
	last := len(b.msgs) - 1
	b.msgs[last], b.msgs = producer.Message{}, b.msgs[:last]
}

// addEntry sets the disposition of the next record.
func (b *batch) addEntry(d task.Disposition, cause error) {
	token := b.records[len(b.entries)].Token
	b.entries = append(b.entries, entry{disposition: d, message: int32(len(b.msgs) - 1)})
	b.outcomes = append(b.outcomes, connect.Outcome{Token: token, Partition: -1, Offset: -1, Err: cause})
}

// withholdFrom gives up the records from index i on.
func (b *batch) withholdFrom(i int, cause error) {
	kept := 0
	if i > 0 {
		kept = int(b.entries[i-1].message) + 1
	}
	clear(b.msgs[kept:])
	b.msgs, b.entries, b.outcomes, b.incomplete = b.msgs[:kept], b.entries[:i], b.outcomes[:i], true
	for len(b.entries) < len(b.records) {
		b.addEntry(task.Withheld, cause)
	}
}

// failAll gives all of b's records one outcome, whatever the writer said of them.
func (b *batch) failAll(result connect.Result, cause error) {
	for i := range b.outcomes {
		o := &b.outcomes[i]
		o.Result, o.Err, o.Partition, o.Offset, o.Parts = result, cause, -1, -1, nil
	}
}

// recycle drops b's references to the source's memory and returns b to its pool.
func (b *batch) recycle() {
	clear(b.records)
	clear(b.outcomes)
	clear(b.msgs)
	clear(b.headers)
	b.records = b.records[:batchSizes[b.class]]
	b.entries, b.outcomes, b.msgs, b.headers = b.entries[:0], b.outcomes[:0], b.msgs[:0], b.headers[:0]
	b.skipped, b.bytes, b.incomplete, b.released = nil, 0, false, false
	batchPools[b.class].Put(b)
}

func messageSize(m *producer.Message) int {
	size := len(m.Key) + len(m.Value) + len(m.Encoded)
	for i := range m.Headers {
		size += len(m.Headers[i].Name) + len(m.Headers[i].Value)
	}
	return size
}

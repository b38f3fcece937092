package sink

import (
	"sync"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/consumer"
	"github.com/penstock-connect/penstock/internal/kafka/fetch"
	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

// entryMemory is about what an entry and its SinkRecord take, beside their bytes.
const entryMemory = 512

// batch is the records of one call of Put, and those read between them.
type batch struct {
	// entries has every record that was read, and runs divides them by partition.
	entries []entry
	runs    []run
	// records are what the sink gets. They share headers, and their bytes are in buffers.
	records []connect.SinkRecord
	headers []connect.Header
	buffers []*fetch.Buffer
	size    task.Size

	readAt time.Time
	// done is closed when the sink has set its results. putErr is what Put returned.
	done   chan struct{}
	putErr error
}

type entry struct {
	consumed recordbatch.Record
	// isPut says that the record is the next of the batch's records.
	isPut, finished bool
	// failure is set for a record that is itself at fault.
	failure *task.RecordError
}

// run is some entries of one partition, and the position after them.
type run struct {
	kafka.TopicPartition
	entries int
	next    consumer.Position
	end     int64
	reset   bool
}

var spareBatches = sync.Pool{New: func() any { return new(batch) }}

func newBatch() *batch {
	b, _ := spareBatches.Get().(*batch)
	b.done = make(chan struct{})
	return b
}

// recycle follows the last use of the batch and its bytes, the sink's included.
func (b *batch) recycle() {
	for _, buffer := range b.buffers {
		buffer.Release()
	}
	*b = batch{entries: emptied(b.entries), runs: emptied(b.runs), records: emptied(b.records), headers: emptied(b.headers), buffers: emptied(b.buffers)}
	spareBatches.Put(b)
}

func emptied[T any](s []T) []T {
	clear(s)
	return s[:0]
}

// hasUnfinished reports whether the sink has already said that it did not write a record.
func (b *batch) hasUnfinished() bool {
	select {
	case <-b.done:
	default:
		return false
	}
	for i := range b.records {
		if !b.records[i].Result.Done() {
			return true
		}
	}
	return false
}

func sizeOf(r *recordbatch.Record) int64 {
	size := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += len(h.Name) + len(h.Value)
	}
	return int64(size)
}

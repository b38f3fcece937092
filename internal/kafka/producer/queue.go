package producer

import (
	"slices"
	"sync"

	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
)

// entry is a message in a queue.
type entry struct {
	msg    *Message
	call   *writeCall
	size   int // at most, once encoded
	millis int64

	records int32
	codec   recordbatch.Codec // its source's
	encoded bool              // it is a whole batch
	decode  bool              // which must be decoded
}

func recordEntry(m *Message, call *writeCall, nowMillis int64) entry {
	e := entry{msg: m, call: call, size: recordbatch.MaxRecordSize(m.Key, m.Value, m.Headers), millis: nowMillis, records: 1}
	if !m.Time.IsZero() {
		e.millis = m.Time.UnixMilli()
	}
	if m.Codec <= recordbatch.Zstd {
		e.codec = m.Codec
	}
	return e
}

// queue holds one partition's messages in order. The zero queue is empty.
type queue struct {
	array *queueArray // nil when empty
	bytes int
}

type queueArray struct {
	entries []entry
	head    int
}

// spareArrays lets busy partitions pass their arrays on, so that memory follows
// what is outstanding and not the number of partitions.
var spareArrays = sync.Pool{New: func() any { return new(queueArray) }}

// entries is valid until the queue changes.
func (q *queue) entries() []entry {
	if q.array == nil {
		return nil
	}
	return q.array.entries[q.array.head:]
}

func (q *queue) len() int { return len(q.entries()) }

func (q *queue) push(e entry) {
	if q.array == nil {
		q.array, _ = spareArrays.Get().(*queueArray)
	}
	q.array.entries = append(q.array.entries, e)
	q.bytes += e.size
}

func (q *queue) replaceFirst(entries []entry) {
	a := q.array
	q.bytes -= a.entries[a.head].size
	for i := range entries {
		q.bytes += entries[i].size
	}
	a.entries = slices.Replace(a.entries, a.head, a.head+1, entries...)
	q.compact()
}

func (q *queue) dropFirst(n int) {
	if n > 0 {
		q.forget(q.entries()[:n])
		q.array.head += n
		q.compact()
	}
}

func (q *queue) dropFrom(i int) {
	if i < q.len() {
		q.forget(q.entries()[i:])
		q.array.entries = q.array.entries[:q.array.head+i]
		q.compact()
	}
}

func (q *queue) forget(entries []entry) {
	for i := range entries {
		q.bytes -= entries[i].size
	}
	clear(entries)
}

// compact moves the entries to the front once half the array lies before them.
func (q *queue) compact() {
	a := q.array
	if left := q.len(); left <= a.head {
		copy(a.entries, a.entries[a.head:])
		clear(a.entries[a.head:])
		a.entries, a.head = a.entries[:left], 0
	}
	if len(a.entries) == 0 {
		q.array = nil
		spareArrays.Put(a)
	}
}

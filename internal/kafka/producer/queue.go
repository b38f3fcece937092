package producer

import "sync"

// entry is a message in a queue.
type entry struct {
	msg    *Message
	call   *writeCall
	size   int // at most, once encoded
	millis int64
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

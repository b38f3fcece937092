package microbatch

import (
	"bytes"
	"slices"

	"github.com/penstock-connect/penstock/internal/kafka/fetch"
	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
)

// queuedRecords is what one fetch brought for a range. It stays as the broker
// sent it, and only the first record batch is ever decoded.
type queuedRecords struct {
	batches  []recordbatch.Batch
	count    int   // of the records that are left
	next     int64 // where the partition goes on after them
	consumer *consumer
	reply    *replyMemory

	decoded      fetch.Records // what is left of the first batch, once that is decoded
	decodedBytes int64
}

// replyMemory is the memory of one fetch's reply, which any of its batches keeps alive.
type replyMemory struct {
	bytes  int64
	users  int
	buffer *fetch.Buffer
}

// batchesUpTo returns the batches that may hold offsets below stop, and the
// offset after them. An old message set does not say where it starts, so only
// last offsets are compared.
func batchesUpTo(got *fetch.PartitionReply, stop int64) (_ []recordbatch.Batch, next int64) {
	if stop < got.Next {
		if i := slices.IndexFunc(got.Batches, func(b recordbatch.Batch) bool { return b.LastOffset >= stop-1 }); i >= 0 {
			clear(got.Batches[i+1:])
			return got.Batches[:i+1], got.Batches[i].LastOffset + 1
		}
	}
	return got.Batches, got.Next
}

// measure counts the records from an offset on, and returns the size of their batches.
func (q *queuedRecords) measure(from int64) (size int64) {
	for i := range q.batches {
		b := &q.batches[i]
		q.count += int(max(min(int64(b.Count), min(b.LastOffset+1, q.next)-max(b.FirstOffset, from)), 0))
		size += int64(len(b.Bytes))
	}
	return size
}

// copyBatches moves the batches out of their reply.
func (q *queuedRecords) copyBatches() {
	for i := range q.batches {
		q.batches[i].Bytes = bytes.Clone(q.batches[i].Bytes)
	}
}

// taken notes that n records were handed over.
func (q *queuedRecords) taken(n int) {
	n = min(n, q.count) // an old message set counts as one record
	q.count, q.consumer.queued = q.count-n, q.consumer.queued-n
}

// decodeFirst decodes the first batch's records from an offset on.
func (s *state) decodeFirst(q *queuedRecords, from int64) (err error) {
	batch := &q.batches[0]
	if batch.Codec() == recordbatch.None {
		q.reply.buffer.Retain() // for good, since the records point into it and their caller may keep them
	}
	q.decoded, q.decodedBytes, err = s.decoder.Decode(batch, from, q.next)
	s.heldBytes += q.decodedBytes
	return err
}

// dropDecoded frees the first batch's records. They can be decoded again.
func (s *state) dropDecoded(q *queuedRecords) {
	q.decoded.Recycle()
	s.heldBytes, q.decodedBytes = s.heldBytes-q.decodedBytes, 0
}

// dropFirst removes the first batch.
func (s *state) dropFirst(q *queuedRecords) {
	s.dropDecoded(q)
	q.batches = q.batches[1:]
}

// release drops queued records, and reports whether that freed their reply.
func (s *state) release(q *queuedRecords) bool {
	reply := q.reply
	s.dropDecoded(q)
	q.taken(q.count)
	clear(q.batches)
	*q = queuedRecords{}
	if reply.users--; reply.users > 0 {
		return false
	}
	s.heldBytes -= reply.bytes
	reply.buffer.Release()
	return true
}

// dropPassed removes the queued records and the fetch ranges that p's position
// has passed, and reports whether that made room to fetch more. Neighbouring
// ranges overlap by the record batch that lies across their border.
func (s *state) dropPassed(p *partition) (freed bool) {
	for {
		switch head := p.ranges[0]; {
		case len(head.queue) > 0 && head.queue[0].next <= p.position:
			freed = s.release(&head.queue[0]) || freed
			head.queue = head.queue[1:]
		case len(head.queue) == 0 && max(head.next, p.position) >= head.stop:
			head.discarded = true
			p.ranges, freed = p.ranges[1:], true
		default:
			return freed
		}
	}
}

package microbatch

import (
	"fmt"
	"time"

	"github.com/penstock-connect/penstock/internal/kafka/fetch"
	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
)

// chunkBytes ends a chunk once its records are that large.
const chunkBytes = 1 << 20

// take hands over from the ready partitions in turn.
func (b *Batch) take(dst []Record) (chunk Chunk, ok bool) {
	r, s := b.reader, b.reader.state
	for !ok && s.ready.first != nil {
		p := s.ready.pop()
		chunk = Chunk{Range: Range{TopicPartition(p.name), p.position, p.position}, TopicID: p.topicID}
		freed := false
		if head := p.ranges[0]; !p.moved && p.position < p.until && len(head.queue) > 0 {
			var err error
			if freed, err = b.drain(p, &head.queue[0], &chunk, dst); err != nil {
				s.fail(fmt.Errorf("reading %v at offset %d: %w", p.name, p.position, err))
				s.ready = readyQueue{}
				return Chunk{}, false
			}
			r.clearTimeout()
		}
		chunk.Fingerprint = p.fingerprints.verified.text
		if ok = p.moved || chunk.Until > chunk.From; ok {
			p.moved, p.part.read, p.part.reached = false, true, Offset{p.position, p.topicID, chunk.Fingerprint}
			b.offsets += chunk.Until - chunk.From
		}
		if p.position >= p.until {
			p.part, p.urgent = nil, false
			s.unfinished--
		}
		b.boundDecoded(p)
		if s.partitionChanged(p) || freed {
			r.prefetcher.startFetches()
		}
	}
	return chunk, ok
}

// boundDecoded lets only one partition at a time keep decoded records beyond the
// bound on memory. That partition goes first until they are read.
func (b *Batch) boundDecoded(p *partition) {
	s := b.reader.state
	if p.halfRead() == nil || !b.reader.prefetcher.isOverLimit() {
		return
	}
	if other := s.overLimit; other != nil && other != p && other.halfRead() != nil {
		s.dropDecoded(other.halfRead())
	}
	if s.overLimit = p; p.part != nil {
		s.ready.pushFirst(p)
	}
}

// halfRead returns p's queued records that are partly decoded, or nil.
func (p *partition) halfRead() *queuedRecords {
	if queue := p.ranges[0].queue; len(queue) > 0 && queue[0].decoded.Len() > 0 {
		return &queue[0]
	}
	return nil
}

// drain moves records from q to the chunk, and p's position past them. It
// reports whether that made room to fetch more.
func (b *Batch) drain(p *partition, q *queuedRecords, chunk *Chunk, dst []Record) (freed bool, err error) {
	r := b.reader
	until, queued, wasOverLimit := min(p.until, q.next), q.consumer.queued, r.prefetcher.isOverLimit()
	for len(q.batches) > 0 && q.batches[0].LastOffset < p.position {
		r.state.dropFirst(q)
	}
	if err = b.decode(p, q, chunk, dst, until); len(chunk.Records) > 0 {
		q.taken(len(chunk.Records))
		if p.position = chunk.Records[len(chunk.Records)-1].Offset + 1; p.topicID == "" {
			p.fingerprints.note(&chunk.Records[0])
		}
	} else if err != nil { // else the next call meets it again
		return false, err
	} else if b.forward(p, q, chunk, len(dst), until); len(chunk.Encoded) == 0 {
		p.position = until // there is no record before it
	}
	chunk.Until = p.position
	limit := r.config.Prefetch.Records
	return queued >= limit && q.consumer.queued < limit || wasOverLimit && !r.prefetcher.isOverLimit(), nil
}

// staysEncoded reports whether q's first batch is handed over as it is.
func (b *Batch) staysEncoded(p *partition, q *queuedRecords, until int64) bool {
	first := &q.batches[0]
	return b.reader.config.KeepEncoded && q.decoded.Len() == 0 && first.Forwardable() &&
		first.FirstOffset >= p.position && first.LastOffset < until &&
		(p.topicID != "" || !p.fingerprints.wantsRecord())
}

// forward gives the chunk at most that many whole batches, up to one that must be decoded.
func (b *Batch) forward(p *partition, q *queuedRecords, chunk *Chunk, most int, until int64) {
	encoded := b.encoded[:0]
	for len(q.batches) > 0 && len(encoded) < most && chunk.Bytes < chunkBytes && b.staysEncoded(p, q, until) {
		first := &q.batches[0]
		encoded = append(encoded, EncodedBatch{Bytes: first.Bytes, From: first.FirstOffset, Until: first.LastOffset + 1})
		if newest := first.MaxTimestamp(); newest >= 0 {
			encoded[len(encoded)-1].Time = time.UnixMilli(newest)
		}
		p.position, chunk.Bytes = first.LastOffset+1, chunk.Bytes+len(first.Bytes)
		q.taken(int(first.Count))
		q.batches = q.batches[1:]
	}
	if b.encoded = encoded; len(encoded) > 0 {
		q.reply.buffer.Retain()
		chunk.Encoded, chunk.Release = encoded, q.reply.buffer.Release
	}
}

// decode gives the chunk the records below until, up to a batch that stays
// encoded. It gives none only if there are none, or with an error.
func (b *Batch) decode(p *partition, q *queuedRecords, chunk *Chunk, dst []Record, until int64) error {
	s := b.reader.state
	b.headers = b.headers[:0]
	for len(q.batches) > 0 && !b.staysEncoded(p, q, until) {
		first := &q.batches[0]
		if q.decoded.Len() == 0 {
			if first.Magic == recordbatch.Magic && first.FirstOffset >= until || len(chunk.Records) > 0 && !b.joins(chunk, first, len(dst)) {
				break
			}
			if err := s.decodeFirst(q, p.position); err != nil {
				return err
			}
		}
		chunk.Codec = int8(first.Codec())
		if b.fill(chunk, dst, &q.decoded, until); q.decoded.Len() > 0 {
			break
		}
		overLimit := b.reader.prefetcher.isOverLimit()
		if s.dropFirst(q); overLimit && len(chunk.Records) > 0 && s.overLimit == p {
			s.overLimit = nil
			break // it went first for this batch only
		}
	}
	return nil
}

// joins reports whether a further batch is decoded into a chunk of at most that many records.
func (b *Batch) joins(chunk *Chunk, next *recordbatch.Batch, most int) bool {
	return len(chunk.Records)+max(int(next.Count), 1) <= most && chunk.Bytes < chunkBytes && int8(next.Codec()) == chunk.Codec
}

// fill adds records to the chunk, whose own are at the start of dst.
func (b *Batch) fill(chunk *Chunk, dst []Record, records *fetch.Records, until int64) {
	n, size, headers := len(chunk.Records), chunk.Bytes, b.headers
	for ; n < len(dst) && size < chunkBytes && records.Len() > 0; n++ {
		fetched := records.First()
		if fetched.Offset() >= until {
			break
		}
		record := &dst[n]
		record.TopicPartition, record.Offset, record.Time = chunk.TopicPartition, fetched.Offset(), fetched.Time()
		record.Key, record.Value, record.Headers = fetched.Key(), fetched.Value(), nil
		size += len(record.Key) + len(record.Value)
		if count := fetched.Headers(); count > 0 {
			for i := range count {
				name, value := fetched.Header(i)
				headers = append(headers, Header{name, value})
				size += len(name) + len(value)
			}
			record.Headers = headers[len(headers)-count : len(headers) : len(headers)]
		}
		records.DropFirst()
	}
	chunk.Records, chunk.Bytes, b.headers = dst[:n], size, headers
}

package producer

import (
	"time"

	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
)

// A request takes one batch for each partition, so small encoded batches that wait
// together are merged. Over a long link all that fit are, since five batches are
// all that a round trip carries.
const (
	// smallBatch is for a compressed batch, which is costly to merge. It grows to a
	// KiB for each millisecond of the round trip.
	smallBatch = 4 << 10
	// smallPlainBatch is for one that is not compressed, or must change its codec anyway.
	smallPlainBatch = 32 << 10
	// Merging rewrites each record's offset, so for a larger batch it pays only with records of largeRecord.
	largeRecord = 512
	// maxMerged bounds the encoded batches that are offered for one.
	maxMerged = 2048

	// longRoundTrip is where a link counts as long.
	longRoundTrip = 15 * time.Millisecond
)

// unsealed returns the messages that are in no batch yet.
func (p *partitionWriter) unsealed() []entry {
	return p.queue.entries()[p.send.sumOfFirst(p.send.sealed).messages:]
}

// hasUnsealed reports whether the messages that are in no batch have so many bytes.
func (p *partitionWriter) hasUnsealed(bytes int) bool {
	return p.queue.bytes >= bytes && p.queue.bytes-p.send.sumOfFirst(p.send.sealed).bytes >= bytes
}

// full reports whether the messages that are in no batch would fill one.
func (p *partitionWriter) full() bool {
	return p.hasUnsealed(p.topic.batchLimit - recordbatch.HeaderSize)
}

// halfFull reports whether they would fill half of one.
func (p *partitionWriter) halfFull() bool { return p.hasUnsealed(p.topic.batchLimit / 2) }

// hasNextBatch reports whether p has a batch that may follow those in flight.
func (w *Writer) hasNextBatch(p *partitionWriter) bool {
	if p.failAfter != nil || !p.send.maySend() {
		return false
	}
	if _, again := p.send.toResend(); again {
		return true
	}
	// A batch is decoded only at the front, so that a partition holds one at a time.
	waiting := p.unsealed()
	return len(waiting) > 0 && (p.send.sent == 0 || !w.mustDecode(p.topic, waiting[0]))
}

// mayGrow reports whether p's next batch would gain by waiting.
func (w *Writer) mayGrow(s *brokerSender, p *partitionWriter) bool {
	if _, again := p.send.toResend(); again || p.send.maxMessages > 0 || p.full() {
		return false
	}
	first := p.unsealed()[0]
	if w.mayShareBatch(p.topic, first) {
		return true
	}
	// Behind a large batch the broker is busy anyway, and more of the backlog is on its way.
	return s.inFlight > 0 && s.lastWasLarge && !p.halfFull() && w.mergedInBacklog(p.topic, first)
}

// mergedInBacklog reports whether e is an uncompressed batch that is worth a copy if
// several wait, since the broker then appends once for them all.
func (w *Writer) mergedInBacklog(t *topicWriter, e entry) bool {
	return e.codec == recordbatch.None && e.size < t.batchLimit/8 && e.size >= int(e.records)*largeRecord && !w.mustDecode(t, e)
}

func (w *Writer) mayShareBatch(t *topicWriter, e entry) bool {
	if !e.encoded {
		return true
	}
	small := t.batchLimit / 2
	switch roundTrip := w.RoundTrip(); {
	case roundTrip >= longRoundTrip:
	case e.codec == recordbatch.None || e.codec != w.codecFor(t, e):
		small = min(small, smallPlainBatch)
	default:
		small = min(small, max(smallBatch, int(roundTrip.Milliseconds())<<10))
	}
	return e.size < small && !w.mustDecode(t, e)
}

// isBackedUp reports whether waiting, left unmerged, needs more than one round trip.
func isBackedUp(waiting []entry) bool {
	batches := 0
	for i, e := range waiting[:min(len(waiting), maxMerged)] {
		if i == 0 || e.encoded || waiting[i-1].encoded || e.codec != waiting[i-1].codec {
			if batches++; batches > maxInFlight {
				return true
			}
		}
	}
	return false
}

// codecFor returns the codec in which a message is written.
func (w *Writer) codecFor(t *topicWriter, e entry) recordbatch.Codec {
	switch {
	case w.settings.codecNamed:
		return w.settings.codec
	case t.refusesCodecs:
		return recordbatch.None
	default:
		return e.codec
	}
}

// nextBatch chooses the messages of a new batch. Encoded ones may turn out not to
// fit once they are decompressed, so the batch can still shrink as it is built.
func (w *Writer) nextBatch(s *brokerSender, p *partitionWriter) sealedBatch {
	t, waiting := p.topic, p.unsealed()
	if limit := p.send.maxMessages; limit > 0 {
		waiting = waiting[:min(limit, len(waiting))]
	}
	first, backedUp := waiting[0], isBackedUp(waiting)
	b := sealedBatch{messages: 1, records: int(first.records), bytes: first.size, codec: w.codecFor(t, first)} // one always goes
	backlog := s.lastWasLarge || p.halfFull()
	worthMerging := func(e entry) bool {
		return backlog && w.mergedInBacklog(t, e) ||
			w.mayShareBatch(t, e) && (backedUp || e.codec == recordbatch.None || e.size < smallBatch)
	}
	if first.encoded && !worthMerging(first) {
		return b
	}
	// A request for each change of codec would stall the partition over a long link,
	// and anywhere can make a backlog miss its delivery timeout.
	mixCodecs := backedUp && (w.RoundTrip() >= longRoundTrip || !first.msg.Deadline.IsZero())
	for _, e := range waiting[1:] {
		if recordbatch.HeaderSize+b.bytes+e.size > t.batchLimit || e.encoded && (b.messages >= maxMerged || !worthMerging(e)) {
			break
		}
		if codec := w.codecFor(t, e); codec != b.codec {
			if !mixCodecs || b.bytes >= t.batchLimit/2 {
				break
			}
			b.codec = max(b.codec, codec)
		}
		b.messages, b.records, b.bytes = b.messages+1, b.records+int(e.records), b.bytes+e.size
	}
	return b
}

package producer

import (
	"fmt"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
)

// maxDecoded is the memory in decoded batches at which a Writer decodes no more
// until some are settled.
const maxDecoded = 8 << 20

// decodedBatch is the records of a Message's Encoded, as messages of their own.
type decodedBatch struct {
	whole  entry
	parts  []Message
	memory int64
}

func encodedEntry(m *Message, call *writeCall) entry {
	e := entry{msg: m, call: call, size: len(m.Encoded), records: 1, encoded: true, decode: true}
	if b, err := recordbatch.Parse(m.Encoded); err == nil && b.Forwardable() && len(b.Bytes) == len(m.Encoded) {
		e.records, e.codec = b.Count, b.Codec()
		e.decode = b.MaxTimestamp() < 0 || b.MaxTimestamp() > lastMillis
	}
	return e
}

// mustDecode reports whether e is a batch that cannot be written as a whole.
func (w *Writer) mustDecode(t *topicWriter, e entry) bool {
	return e.encoded && (e.decode || e.size > w.maxRecordSize || t.refusedSize > 0 && e.size >= t.refusedSize)
}

// decode is slow, so it runs without the Writer's lock.
func decode(whole entry) (*decodedBatch, error) {
	m := whole.msg
	batch, err := recordbatch.Parse(m.Encoded)
	if err != nil {
		return nil, err
	}
	if !batch.Forwardable() || len(batch.Bytes) != len(m.Encoded) {
		return nil, errNotForwardable
	}
	var decoder recordbatch.Decoder
	records, _, err := decoder.Append(nil, &batch)
	if err != nil {
		return nil, err
	}
	const messageMemory = 256
	d := &decodedBatch{whole: whole, parts: make([]Message, len(records)), memory: decoder.Memory + messageMemory*int64(len(records))}
	for i, r := range records {
		d.parts[i] = Message{
			Topic: m.Topic, Partition: m.Partition, Key: r.Key, Value: r.Value, Headers: r.Headers, Deadline: m.Deadline, Codec: batch.Codec(),
		}
		if r.Timestamp >= 0 {
			d.parts[i].Time = time.UnixMilli(r.Timestamp)
		}
	}
	return d, nil
}

// replaceFirst puts the records of p's first message in its place.
func (w *Writer) replaceFirst(p *partitionWriter, d *decodedBatch, now time.Time) {
	w.decodedMemory += d.memory
	call := &writeCall{unsettled: len(d.parts), decoded: d}
	entries := make([]entry, 0, len(d.parts))
	var refusal error
	var refusedAt int
	for i := range d.parts {
		e := recordEntry(&d.parts[i], call, now.UnixMilli())
		if refusal != nil || w.fits(e) {
			entries = append(entries, e)
			continue
		}
		err := w.refuse(p, e)
		w.settle(e, p.send.failedResult(0), err)
		if !w.options.SkipRejected {
			refusal, refusedAt = err, len(entries)
		}
	}
	p.queue.replaceFirst(entries)
	p.send = p.send.withFirstReplaced(len(entries))
	if refusal != nil {
		w.fail(p, refusedAt, refusal)
	}
}

// settleDecoded gives a batch its result, once each of its records has one.
func (w *Writer) settleDecoded(d *decodedBatch) {
	if w.decodedMemory >= maxDecoded {
		w.wakeSenders()
	}
	w.decodedMemory -= d.memory
	m, first := d.whole.msg, &d.parts[0]
	if i := slices.IndexFunc(d.parts, func(part Message) bool { return part.Err != nil }); i >= 0 {
		m.Parts = d.parts
		w.settle(d.whole, d.parts[i].Result, d.parts[i].Err)
		return
	}
	m.Partition, m.Offset = first.Partition, first.Offset
	for i := range d.parts {
		if d.parts[i].Offset != first.Offset+int64(i) {
			m.Offset, m.Parts = -1, d.parts
		}
	}
	w.settle(d.whole, connect.Written, nil)
}

func undecodable(p *partitionWriter, cause error) error {
	return fmt.Errorf("a batch for %v cannot be written as it is, and cannot be decoded: %w", p, cause)
}

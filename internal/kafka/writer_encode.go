package kafka

import (
	"encoding/binary"
	"reflect"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/IBM/sarama"
)

var spareEncoders = sync.Pool{New: func() any { return new(requestEncoder) }}

// requestEncoder encodes the records of one request, in buffers that it reuses.
// Sarama's encoder goes through each record twice and allocates twice its size,
// which was a third of the cost of a copy.
type requestEncoder struct {
	batches []*sarama.RecordBatch
	entries []entry // of all the batches, in order
	// When a buffer grows, earlier batches keep the old one, which is as good.
	encoded, plain []byte
	// placeholders are all nil: sarama only counts the records of an encoded batch.
	placeholders []*sarama.Record
}

// add returns a batch for entries, which it copies since their queue moves.
func (e *requestEncoder) add(entries []entry) *sarama.RecordBatch {
	if len(e.placeholders) < len(entries) {
		e.placeholders = make([]*sarama.Record, 2*len(entries))
	}
	batch := &sarama.RecordBatch{
		Version: 2, PartitionLeaderEpoch: -1, Records: e.placeholders[:len(entries)], LastOffsetDelta: int32(len(entries) - 1),
	}
	e.batches, e.entries = append(e.batches, batch), append(e.entries, entries...)
	return batch
}

// encode fills in the batches' records and times. It needs no lock.
func (e *requestEncoder) encode() (err error) {
	rest := e.entries
	for _, batch := range e.batches {
		entries, start := rest[:len(batch.Records)], len(e.encoded)
		rest = rest[len(entries):]
		if batch.Codec == sarama.CompressionNone {
			e.encoded = appendRecords(e.encoded, batch, entries)
		} else {
			e.plain = appendRecords(e.plain[:0], batch, entries)
			if e.encoded, err = appendCompressed(e.encoded, e.plain, batch.Codec, batch.CompressionLevel); err != nil {
				return err
			}
		}
		setEncodedRecords(batch, e.encoded[start:])
	}
	return nil
}

// recycle lets go of the callers' messages and offers the buffers for reuse.
func (e *requestEncoder) recycle() {
	e.batches, e.entries, e.encoded = emptied(e.batches), emptied(e.entries), e.encoded[:0]
	spareEncoders.Put(e)
}

func emptied[T any](items []T) []T {
	clear(items)
	return items[:0]
}

// setEncodedRecords fills the private field in which sarama caches a batch's
// encoded records, and which it sends as it is.
func setEncodedRecords(batch *sarama.RecordBatch, encoded []byte) {
	*(*[]byte)(unsafe.Add(unsafe.Pointer(batch), encodedRecordsOffset())) = encoded
}

var encodedRecordsOffset = sync.OnceValue(func() uintptr {
	field, _ := reflect.TypeFor[sarama.RecordBatch]().FieldByName("compressedRecords")
	if field.Type != reflect.TypeFor[[]byte]() {
		panic("this release of sarama keeps a batch's encoded records elsewhere")
	}
	return field.Offset
})

// appendRecords appends entries in Kafka's record format, and sets batch's times.
func appendRecords(dst []byte, batch *sarama.RecordBatch, entries []entry) []byte {
	first, latest, size := entries[0].millis, entries[0].millis, 0
	for i := range entries {
		latest, size = max(latest, entries[i].millis), size+entries[i].size
	}
	batch.FirstTimestamp, batch.MaxTimestamp = time.UnixMilli(first), time.UnixMilli(latest)
	dst = slices.Grow(dst, size)
	for i := range entries {
		m, delta := entries[i].msg, entries[i].millis-first
		dst = binary.AppendVarint(dst, int64(1+signedSize(delta)+varintSize(i)+entries[i].size-recordOverhead))
		dst = append(dst, 0) // attributes
		dst = binary.AppendVarint(binary.AppendVarint(dst, delta), int64(i))
		dst = appendNullable(appendNullable(dst, m.Key), m.Value)
		dst = binary.AppendVarint(dst, int64(len(m.Headers)))
		for _, h := range m.Headers {
			dst = append(binary.AppendVarint(dst, int64(len(h.Name))), h.Name...)
			dst = appendNullable(dst, h.Value)
		}
	}
	return dst
}

func appendNullable(dst, bytes []byte) []byte {
	if bytes == nil {
		return binary.AppendVarint(dst, -1)
	}
	return append(binary.AppendVarint(dst, int64(len(bytes))), bytes...)
}

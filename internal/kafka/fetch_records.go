package kafka

import (
	"cmp"
	"encoding/binary"
	"reflect"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/IBM/sarama"
)

// What sarama allocates for each decoded batch, record and header.
const (
	decodedBatchSize  = int64(unsafe.Sizeof(sarama.RecordBatch{}) + unsafe.Sizeof(sarama.Records{}))
	decodedRecordSize = int64(unsafe.Sizeof(sarama.Record{})) + 8
	decodedHeaderSize = int64(unsafe.Sizeof(sarama.RecordHeader{})) + 8
)

// Records is a queue of fetched records of one partition. Their bytes never change.
type Records struct {
	batches []*sarama.RecordBatch // none is empty
	count   int
}

// FetchedRecord is a view of one of [Records].
type FetchedRecord struct {
	batch  *sarama.RecordBatch
	record *sarama.Record
}

// Len returns how many records are left.
func (r *Records) Len() int { return r.count }

// First returns the first record, of which there must be one.
func (r *Records) First() FetchedRecord {
	return FetchedRecord{r.batches[0], r.batches[0].Records[0]}
}

// DropFirst removes the first record.
func (r *Records) DropFirst() {
	r.count--
	if batch := r.batches[0]; len(batch.Records) > 1 {
		batch.Records = batch.Records[1:]
	} else {
		r.batches = r.batches[1:]
	}
}

// DropFrom removes the records at and after offset.
func (r *Records) DropFrom(offset int64) {
	for len(r.batches) > 0 {
		last := r.batches[len(r.batches)-1]
		keep := countBefore(last, offset)
		r.count -= len(last.Records) - keep
		if last.Records = last.Records[:keep]; keep > 0 {
			return
		}
		r.batches[len(r.batches)-1] = nil
		r.batches = r.batches[:len(r.batches)-1]
	}
}

// Detach copies the records' bytes, so that holding them no longer keeps the
// rest of their reply alive.
func (r *Records) Detach() {
	var size int64
	for _, batch := range r.batches {
		batchSize, _ := measureFetched(batch)
		size += batchSize
	}
	own := make([]byte, 0, size)
	move := func(field *[]byte) {
		if *field != nil {
			own = append(own, *field...)
			*field = own[len(own)-len(*field) : len(own) : len(own)]
		}
	}
	for _, batch := range r.batches {
		for _, record := range batch.Records {
			move(&record.Key)
			move(&record.Value)
			for _, h := range record.Headers {
				move(&h.Key)
				move(&h.Value)
			}
		}
	}
}

// Offset returns the record's offset.
func (r FetchedRecord) Offset() int64 { return r.batch.FirstOffset + r.record.OffsetDelta }

// Key returns the record's key, nil for null.
func (r FetchedRecord) Key() []byte { return r.record.Key }

// Value returns the record's value, nil for null.
func (r FetchedRecord) Value() []byte { return r.record.Value }

// Headers returns how many headers the record has.
func (r FetchedRecord) Headers() int { return len(r.record.Headers) }

// Header returns one of the record's headers, uncopied.
func (r FetchedRecord) Header(i int) (name string, value []byte) {
	h := r.record.Headers[i]
	return unsafe.String(unsafe.SliceData(h.Key), len(h.Key)), h.Value
}

// Time returns the record's timestamp, or the zero time if it has none.
func (r FetchedRecord) Time() time.Time {
	if r.batch.LogAppendTime {
		return r.batch.MaxTimestamp
	}
	millis := epochMillis(r.batch.FirstTimestamp) + r.record.TimestampDelta.Milliseconds()
	if millis < 0 {
		return time.Time{}
	}
	return time.UnixMilli(millis)
}

// epochMillis undoes sarama's reading of -1 as the zero time.
func epochMillis(t time.Time) int64 { return max(t.UnixMilli(), -1) }

func countBefore(batch *sarama.RecordBatch, offset int64) int {
	n, _ := slices.BinarySearchFunc(batch.Records, offset-batch.FirstOffset, func(r *sarama.Record, delta int64) int {
		return cmp.Compare(r.OffsetDelta, delta)
	})
	return n
}

// read fills f, whose Next is the offset asked for, and returns how much memory
// decoding took beyond the reply's own bytes.
func (f *Fetched) read(block *sarama.FetchResponseBlock, readCommitted bool) (memory int64) {
	f.End, f.Preferred = block.HighWaterMarkOffset, block.PreferredReadReplica
	from := f.Next
	var aborted abortFilter
	if readCommitted {
		f.End, aborted = block.LastStableOffset, newAbortFilter(block.AbortedTransactions)
	}
	if len(block.RecordsSet) == 0 {
		f.Next = max(f.Next, endOfEmptiedBatches(block))
	}
	for _, set := range block.RecordsSet {
		batch := set.RecordBatch
		if batch == nil {
			batch = upgradeMessages(set.MsgSet)
		}
		if batch.PartialTrailingRecord {
			// Only batches that compaction emptied can have come before it.
			f.Next = max(f.Next, batch.FirstOffset)
			break
		}
		size, decoded := measureFetched(batch)
		f.Size, f.Largest, memory = f.Size+size, max(f.Largest, size), memory+decoded
		from, f.Count = min(from, batch.FirstOffset), f.Count+int64(len(batch.Records))
		f.add(batch, aborted.hides(batch) || batch.Control)
	}
	f.Span = f.Next - from
	return memory
}

func (f *Fetched) add(batch *sarama.RecordBatch, hidden bool) {
	if batch.LastOffset() < f.Next {
		return
	}
	if n := len(f.Epochs); n == 0 || f.Epochs[n-1].Epoch != batch.PartitionLeaderEpoch {
		f.Epochs = append(f.Epochs, EpochStart{batch.PartitionLeaderEpoch, max(batch.FirstOffset, f.Next)})
	}
	if batch.FirstOffset < f.Next {
		batch.Records = batch.Records[countBefore(batch, f.Next):]
	}
	if !hidden && len(batch.Records) > 0 {
		f.Records.batches = append(f.Records.batches, batch)
		f.Records.count += len(batch.Records)
	}
	f.Next = batch.LastOffset() + 1
}

// measureFetched estimates a batch's uncompressed size, and what decoding it allocated.
func measureFetched(batch *sarama.RecordBatch) (size, decoded int64) {
	const batchFraming, recordFraming, headerFraming = 61, 10, 2
	size, decoded = batchFraming, decodedBatchSize+decodedRecordSize*int64(len(batch.Records))
	for _, r := range batch.Records {
		size += int64(recordFraming + len(r.Key) + len(r.Value))
		for _, h := range r.Headers {
			size += int64(headerFraming + len(h.Key) + len(h.Value))
			decoded += decodedHeaderSize
		}
	}
	if batch.Codec != sarama.CompressionNone {
		decoded += size
	}
	return size, decoded
}

// endOfEmptiedBatches returns the offset after a reply's batches, or 0. Sarama
// drops the batches that compaction emptied and keeps their end to itself;
// without it they would be fetched for ever.
func endOfEmptiedBatches(block *sarama.FetchResponseBlock) int64 {
	if next := reflect.ValueOf(block).Elem().Field(nextOffsetField()); !next.IsNil() {
		return next.Elem().Int()
	}
	return 0
}

var nextOffsetField = sync.OnceValue(func() int {
	field, _ := reflect.TypeFor[sarama.FetchResponseBlock]().FieldByName("recordsNextOffset")
	return field.Index[0]
})

// upgradeMessages makes a batch of messages in the formats before Kafka 0.11,
// which old segments may still hold.
func upgradeMessages(set *sarama.MessageSet) *sarama.RecordBatch {
	batch := &sarama.RecordBatch{PartitionLeaderEpoch: -1, FirstTimestamp: time.UnixMilli(0), LastOffsetDelta: -1}
	for _, outer := range set.Messages {
		inner := outer.Messages()
		for _, m := range inner {
			// Offsets in a compressed message count back from the wrapper's.
			offset, stamp := m.Offset+outer.Offset-inner[len(inner)-1].Offset, m.Msg.Timestamp
			if outer.Msg.LogAppendTime {
				stamp = outer.Msg.Timestamp
			}
			if batch.Records == nil {
				batch.FirstOffset = offset
			}
			batch.Codec = max(batch.Codec, outer.Msg.Codec)
			batch.LastOffsetDelta = int32(offset - batch.FirstOffset)
			batch.Records = append(batch.Records, &sarama.Record{
				OffsetDelta: offset - batch.FirstOffset, Key: m.Msg.Key, Value: m.Msg.Value,
				TimestampDelta: time.Duration(epochMillis(stamp)) * time.Millisecond,
			})
		}
	}
	return batch
}

// abortFilter follows one reply's batches to tell which were aborted.
type abortFilter struct {
	ahead []*sarama.AbortedTransaction // by first offset
	open  map[int64]bool               // by producer
}

func newAbortFilter(aborted []*sarama.AbortedTransaction) abortFilter {
	if len(aborted) == 0 {
		return abortFilter{}
	}
	slices.SortFunc(aborted, func(a, b *sarama.AbortedTransaction) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	return abortFilter{ahead: aborted, open: map[int64]bool{}}
}

func (a *abortFilter) hides(batch *sarama.RecordBatch) bool {
	for len(a.ahead) > 0 && a.ahead[0].FirstOffset <= batch.LastOffset() {
		a.open[a.ahead[0].ProducerID] = true
		a.ahead = a.ahead[1:]
	}
	if batch.Control && isAbortMarker(batch.Records[0].Key) {
		delete(a.open, batch.ProducerID)
	}
	return batch.IsTransactional && a.open[batch.ProducerID]
}

// isAbortMarker reads a control record's key: a version and a type.
func isAbortMarker(key []byte) bool {
	return len(key) >= 4 && sarama.ControlRecordType(binary.BigEndian.Uint16(key[2:])) == sarama.ControlRecordAbort
}

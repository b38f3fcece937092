package fetch

import (
	"cmp"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
)

// Records is a queue of fetched records of one partition. Their bytes never change.
type Records struct {
	records []recordbatch.Record
	whole   *[]recordbatch.Record // what Recycle hands back
}

// Record is a view of one of [Records].
type Record struct{ record *recordbatch.Record }

// Len returns how many records are left.
func (r *Records) Len() int { return len(r.records) }

// First returns the first record, of which there must be one.
func (r *Records) First() Record { return Record{&r.records[0]} }

// DropFirst removes the first record.
func (r *Records) DropFirst() { r.records = r.records[1:] }

// DropFrom removes the records at and after offset.
func (r *Records) DropFrom(offset int64) {
	r.records = slices.Delete(r.records, countBefore(r.records, offset), len(r.records))
}

func countBefore(records []recordbatch.Record, offset int64) int {
	n, _ := slices.BinarySearchFunc(records, offset, func(r recordbatch.Record, offset int64) int { return cmp.Compare(r.Offset, offset) })
	return n
}

// Detach copies the records' bytes, so that holding them no longer keeps the
// rest of their reply alive. Copies of r see the change too.
func (r *Records) Detach() {
	size, headerCount := 0, 0
	for _, record := range r.records {
		size, headerCount = size+len(record.Key)+len(record.Value), headerCount+len(record.Headers)
		for _, h := range record.Headers {
			size += len(h.Value)
		}
	}
	own, headers := make([]byte, 0, size), make([]recordbatch.Header, 0, headerCount)
	move := func(field []byte) []byte {
		if field == nil {
			return nil
		}
		own = append(own, field...)
		return own[len(own)-len(field) : len(own) : len(own)]
	}
	for i := range r.records {
		record := &r.records[i]
		for _, h := range record.Headers {
			headers = append(headers, recordbatch.Header{Name: h.Name, Value: move(h.Value)})
		}
		record.Key, record.Value, record.Headers = move(record.Key), move(record.Value), headers[len(headers)-len(record.Headers):]
	}
}

// Copy returns the record itself, which outlasts [Records.Recycle]. Its bytes are not copied.
func (r Record) Copy() recordbatch.Record { return *r.record }

// Offset returns the record's offset.
func (r Record) Offset() int64 { return r.record.Offset }

// Key returns the record's key, nil for null.
func (r Record) Key() []byte { return r.record.Key }

// Value returns the record's value, nil for null.
func (r Record) Value() []byte { return r.record.Value }

// Headers returns how many headers the record has.
func (r Record) Headers() int { return len(r.record.Headers) }

// Header returns one of the record's headers, uncopied.
func (r Record) Header(i int) (name string, value []byte) {
	return r.record.Headers[i].Name, r.record.Headers[i].Value
}

// Time returns the record's timestamp, or the zero time if it has none.
func (r Record) Time() time.Time {
	if r.record.Timestamp < 0 {
		return time.Time{}
	}
	return time.UnixMilli(r.record.Timestamp)
}

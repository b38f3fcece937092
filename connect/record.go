package connect

import (
	"time"
	"unsafe"
)

// Record is one record on its way to or from Kafka.
type Record struct {
	Topic      string
	Key, Value Data
	Headers    []Header
	// Time is the record's timestamp; the zero time means none.
	Time time.Time
	// Partition counts only with HasPartition; otherwise the key decides.
	Partition    int32
	HasPartition bool
	// PositionOnly marks an entry that writes nothing. Its Position takes its
	// turn behind earlier records, and it settles as Written.
	PositionOnly bool
	// Bookkeeping marks the connector's own state, such as a ledger entry. Its
	// bytes bypass transforms and converters, it is never skipped, and its
	// topic is not listed as active.
	Bookkeeping bool
	// Compression is the codec that the record came in. It is written with the
	// same, unless the user sets the producer's compression.type.
	Compression Compression
	// Boundary counts only with [Env.OwnTransactions], and may be set only on the last
	// entry of a poll. That can be a PositionOnly one with no Position.
	Boundary Boundary
	// Offset counts only with HasOffset, which the worker sets for a sink's records.
	HasOffset bool
	Offset    int64
	// Encoded, if not nil, stands for many records, with one Position and one
	// Outcome. Key, Value, Headers and Time are then unused, and HasPartition must
	// be set. Position is that of the last record; each one before it has an
	// Index of one less.
	Encoded EncodedBatch
	// Fault marks input that the source could not make sense of; Value holds
	// its original bytes. The record is never written to Topic: errors.tolerance
	// decides, as for one that cannot be converted.
	Fault error

	// Position is where a replayable source resumes once this record is written.
	Position Position
	// Received and Deadline are for leased sources. The delivery timeout
	// counts from Received, if set, and the record is given up at Deadline.
	Received, Deadline time.Time
	// Token comes back in the record's Outcome. A pointer costs no allocation.
	Token any
}

// Header is a record header. Names may repeat, and order is kept.
type Header struct {
	Name  string
	Value Data
}

// Data is a key, a value or a header value, with an optional schema. The zero
// Data is null. Bytes and text may sit unboxed in Raw; all else is in Value.
type Data struct {
	Schema *Schema
	// Raw counts when Value is nil: UTF-8 text under a schema of [TypeString],
	// otherwise bytes.
	Raw []byte
	// Value is an int8, int16, int32, int64, float32, float64, bool, string,
	// []byte, []any, *Map, *Struct, Decimal or time.Time.
	Value any
}

// Bytes returns b, uncopied, as optional bytes. A nil slice is null.
func Bytes(b []byte) Data { return Data{Schema: OptionalBytes, Raw: b} }

// Text returns s, uncopied, as an optional string.
func Text(s string) Data {
	if s == "" {
		return Data{Schema: OptionalString, Raw: []byte{}}
	}
	// Record bytes are never written to, so sharing the string's memory is safe.
	return Data{Schema: OptionalString, Raw: unsafe.Slice(unsafe.StringData(s), len(s))}
}

// IsNull reports whether d holds no value.
func (d Data) IsNull() bool { return d.Raw == nil && d.Value == nil }

// Boxed returns d's value, taken from Raw or Value, or nil.
func (d Data) Boxed() any {
	switch {
	case d.Value != nil || d.Raw == nil:
		return d.Value
	case d.Schema != nil && d.Schema.Type == TypeString:
		return string(d.Raw)
	default:
		return d.Raw
	}
}

// Position is a place in a source partition. It is turned into an offset only
// when stored, so that records need no map each.
type Position struct {
	// Partition is nil for a record with no position. A task uses one pointer
	// for each partition.
	Partition *Partition
	// Index and Label mean what the partition's Offset function makes of them.
	Index int64
	Label string
}

// Partition is a stream of a source that has an offset of its own.
type Partition struct {
	// Key identifies the partition in the offset topic, in this order.
	Key Fields
	// Offset renders a position for storing, on any goroutine.
	Offset func(Position) Fields
	// Describe, if set, names the record at a position, for error messages.
	Describe func(Position) string
	// Topic, if set, is the Kafka topic that the records are read from. A decoder is
	// told it in place of the record's own.
	Topic string
	// Informational says that the source does not resume from this offset. A
	// record that was not written then neither holds it back nor reopens the task.
	Informational bool
}

// Fields is a flat JSON object that keeps its order. Values are strings,
// booleans, integers, floats, a [Number] or nil.
type Fields []Field

// Number is a JSON number that is stored with exactly this spelling.
type Number string

// Field is a member of [Fields].
type Field struct {
	Name  string
	Value any
}

// Get returns the named member's value, or nil.
func (f Fields) Get(name string) any {
	for _, field := range f {
		if field.Name == name {
			return field.Value
		}
	}
	return nil
}

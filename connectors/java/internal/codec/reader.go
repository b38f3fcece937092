package codec

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math"
	"math/big"
	"slices"
	"time"
	"unsafe"

	"github.com/penstock-connect/penstock/connect"
)

// ErrDamaged says that a frame does not have the format.
var ErrDamaged = errors.New("the JVM sent a frame that cannot be read")

// Schemas are those that one connection's frames have defined.
type Schemas struct{ defined []*connect.Schema }

// Open returns a frame's kind and a reader of its body. Every frame must be opened,
// in order. What is read points into the frame, which must not change.
func (s *Schemas) Open(frame []byte) (Kind, *Reader) {
	r := &Reader{schemas: s.defined}
	if len(frame) < HeaderSize {
		r.fail()
		return OK, r
	}
	end := int(binary.BigEndian.Uint32(frame[4:]))
	if end < HeaderSize || end > len(frame) {
		r.fail()
		return OK, r
	}
	// Defaults point into the definitions, and outlive the frame.
	for r.rest = slices.Clone(frame[end:]); len(r.rest) > 0; {
		if r.Tag() == forget {
			r.schemas = nil
		} else {
			r.schemas = append(r.schemas, r.definition())
		}
	}
	r.values, r.structs = nil, nil // a default would keep the records beside it, and so the frame
	r.lastFields, r.place = nil, 0
	if s.defined = r.schemas; r.err == nil {
		r.rest = frame[HeaderSize:end]
	}
	return Kind(frame[HeaderSize-1]), r
}

// Reader reads a frame's body. After a fault it returns zero values: see Err.
type Reader struct {
	rest    []byte
	schemas []*connect.Schema
	err     error
	depth   int

	// What the next record may repeat. place counts the current record's fields.
	topic       string
	lastHeaders []connect.Header
	lastFields  []any
	place       int
	// headersSize is what lastHeaders took in the frame, and repeated what was left out of it so far.
	headersSize, repeated int

	// What is left of the last allocation of each kind: see allocate.
	values  []any
	structs []connect.Struct
	headers []connect.Header
}

// allocate returns n items from spare, so that a frame's records share a few allocations.
func allocate[T any](r *Reader, spare *[]T, n int) []T {
	if n > len(*spare) || *spare == nil {
		*spare = make([]T, max(n, min(len(r.rest)/64, 256)))
	}
	items := (*spare)[:n:n]
	*spare = (*spare)[n:]
	return items
}

// Err says whether everything so far could be read.
func (r *Reader) Err() error { return r.err }

// Len returns how many bytes are left.
func (r *Reader) Len() int { return len(r.rest) }

// Repeated returns about how many bytes of the records so far were left out as repeats.
func (r *Reader) Repeated() int { return r.repeated }

func (r *Reader) fail() { r.rest, r.err = nil, ErrDamaged }

func (r *Reader) take(n int64) []byte {
	if n < 0 || n > int64(len(r.rest)) {
		r.fail()
		return nil
	}
	taken := r.rest[:n:n]
	r.rest = r.rest[n:]
	return taken
}

// Tag reads a byte.
func (r *Reader) Tag() byte {
	if len(r.rest) == 0 {
		r.fail()
		return 0
	}
	tag := r.rest[0]
	r.rest = r.rest[1:]
	return tag
}

// Flag reads a boolean.
func (r *Reader) Flag() bool { return r.Tag() != 0 }

// Number reads a whole number.
func (r *Reader) Number() int64 {
	n, size := binary.Varint(r.rest)
	if size <= 0 {
		r.fail()
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

// Count reads how many items follow, each of a byte or more.
func (r *Reader) Count() int { return r.checked(r.Number()) }

func (r *Reader) checked(count int64) int {
	if count < 0 || count > int64(len(r.rest)) {
		r.fail()
		return 0
	}
	return int(count)
}

// Bytes reads bytes, or nil for a null.
func (r *Reader) Bytes() []byte { return r.bytesOf(r.Number()) }

func (r *Reader) bytesOf(length int64) []byte {
	if length != -1 {
		return r.take(length)
	}
	return nil
}

// Text reads a string that does not keep the frame in memory. A null is empty.
func (r *Reader) Text() string { return string(r.Bytes()) }

func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Settings reads a map of strings.
func (r *Reader) Settings() map[string]string {
	settings := map[string]string{}
	for range r.Count() {
		name := r.Text()
		settings[name] = r.Text()
	}
	return settings
}

// PackedFields reads a source partition or an offset, for [UnpackFields]. Most are
// never looked into. It is empty if it is the same as in the record before.
func (r *Reader) PackedFields() string {
	if size := r.take(4); size != nil {
		return view(r.take(int64(binary.BigEndian.Uint32(size))))
	}
	return ""
}

// UnpackFields returns what PackedFields read, with the values that can be stored.
func UnpackFields(packed string) connect.Fields {
	r := Reader{rest: []byte(packed)}
	count := r.Number()
	if count < 0 {
		return nil
	}
	fields := make(connect.Fields, r.checked(count))
	for i := range fields {
		fields[i] = connect.Field{Name: r.Text(), Value: r.value(nil)}
		if b, ok := fields[i].Value.([]byte); ok { // as JsonConverter writes them
			fields[i].Value = base64.StdEncoding.EncodeToString(b)
		}
	}
	return fields
}

// Record reads into what sources' and sinks' records have in common.
func (r *Reader) Record(into *connect.Record) {
	if length := r.Number(); length != sameTopic {
		r.topic = string(r.bytesOf(length))
	}
	into.Topic, into.Partition, into.Time, r.place = r.topic, 0, time.Time{}, 0
	if into.HasPartition = r.Flag(); into.HasPartition {
		into.Partition = int32(r.Number())
	}
	if r.Flag() {
		into.Time = time.UnixMilli(r.Number())
	}
	into.Key = r.Data()
	into.Value = r.Data()
	if count := r.Number(); count == sameHeaders {
		r.repeated += r.headersSize
	} else {
		before := len(r.rest)
		r.lastHeaders = r.headerList(r.checked(count))
		r.headersSize = before - len(r.rest)
	}
	into.Headers = r.lastHeaders
}

func (r *Reader) headerList(count int) []connect.Header {
	if count == 0 {
		return nil
	}
	headers := allocate(r, &r.headers, count)
	for i := range headers {
		headers[i] = connect.Header{Name: view(r.Bytes()), Value: r.Data()}
	}
	return headers
}

// Data reads a value with its schema.
func (r *Reader) Data() connect.Data {
	schema := r.schema()
	if len(r.rest) > 0 && (r.rest[0] == tagBytes && (schema == nil || schema.Type == connect.TypeBytes) ||
		r.rest[0] == tagString && schema != nil && schema.Type == connect.TypeString) {
		r.Tag()
		return connect.Data{Schema: schema, Raw: r.Bytes()}
	}
	return connect.Data{Schema: schema, Value: r.value(schema)}
}

func (r *Reader) schema() *connect.Schema {
	switch id := r.Number(); {
	case id < 0 || id > int64(len(r.schemas)):
		r.fail()
	case id > 0:
		return r.schemas[id-1]
	}
	return nil
}

func (r *Reader) value(schema *connect.Schema) any {
	switch tag := r.Tag(); tag {
	case tagNull:
		return nil
	case tagFalse, tagTrue:
		return tag == tagTrue
	case tagInt8:
		return int8(r.Number())
	case tagInt16:
		return int16(r.Number())
	case tagInt32:
		return int32(r.Number())
	case tagInt64:
		return r.Number()
	case tagFloat32:
		return math.Float32frombits(uint32(r.Number()))
	case tagFloat64:
		return math.Float64frombits(uint64(r.Number()))
	case tagString:
		return view(r.Bytes())
	case tagBytes:
		return r.Bytes()
	case tagTime:
		return time.UnixMilli(r.Number()).UTC()
	case tagNumber:
		return connect.Number(r.Text())
	case tagDecimal:
		return connect.Decimal{Scale: int32(r.Number()), Unscaled: fromTwosComplement(r.Bytes())}
	default:
		if r.depth++; r.depth > maxDepth {
			r.fail()
		}
		value := r.container(tag, schema)
		r.depth--
		return value
	}
}

func (r *Reader) container(tag byte, schema *connect.Schema) any {
	if tag == tagOtherStruct {
		tag, schema = tagStruct, r.schema()
	}
	switch {
	case tag == tagArray:
		items := make([]any, r.Count())
		for i := range items {
			items[i] = r.value(valuesOf(schema))
		}
		return items
	case tag == tagMap:
		entries := make([]connect.MapEntry, r.Count())
		for i := range entries {
			entries[i] = connect.MapEntry{Key: r.value(keysOf(schema)), Value: r.value(valuesOf(schema))}
		}
		return &connect.Map{Entries: entries}
	case tag == tagStruct && schema != nil:
		return r.structOf(schema)
	}
	r.fail()
	return nil
}

func (r *Reader) structOf(schema *connect.Schema) *connect.Struct {
	values := allocate(r, &r.values, r.checked(int64(len(schema.Fields))))
	for i := range values {
		at := r.place
		r.place++
		if at < len(r.lastFields) && len(r.rest) > 0 && r.rest[0] == tagSame {
			values[i], r.rest = r.lastFields[at], r.rest[1:]
			text, _ := values[i].(string)
			r.repeated += len(text)
			continue
		}
		if at == len(r.lastFields) && at < places {
			r.lastFields = append(r.lastFields, nil)
		}
		if values[i] = r.value(schema.Fields[i].Schema); at < places {
			r.lastFields[at] = values[i]
		}
	}
	s := &allocate(r, &r.structs, 1)[0]
	s.Schema, s.Values = schema, values
	return s
}

func (r *Reader) definition() *connect.Schema {
	s := &connect.Schema{Type: connect.Type(r.Text()), Optional: r.Flag(), Name: r.Text(), Version: int(r.Number()), Doc: r.Text()}
	for range r.Count() {
		s.Parameters = append(s.Parameters, connect.Field{Name: r.Text(), Value: r.Text()})
	}
	s.Keys, s.Values = r.schema(), r.schema()
	for range r.Count() {
		s.Fields = append(s.Fields, connect.SchemaField{Name: r.Text(), Schema: r.schema()})
	}
	s.Default = r.value(s)
	return s
}

func fromTwosComplement(b []byte) *big.Int {
	n := new(big.Int).SetBytes(b)
	if len(b) > 0 && b[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(b))))
	}
	return n
}

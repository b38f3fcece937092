package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

const largestKept = 4 << 20

// Writer writes the frames of one connection. Its zero value is ready for Begin.
type Writer struct {
	body, definitions []byte
	err               error
	depth             int
	byPointer         map[*connect.Schema]int
	byContent         map[string]int
}

// Begin starts a frame, or starts it over. Schemas that were met stay due.
func (w *Writer) Begin() {
	if cap(w.body) > largestKept {
		w.body = nil
	}
	w.body, w.err = append(w.body[:0], make([]byte, HeaderSize)...), nil
	if len(w.byContent) > maxSchemas {
		w.byContent, w.byPointer, w.definitions = nil, nil, append(w.definitions, forget)
	}
}

// Finish returns the frame, which is good until the next Begin.
func (w *Writer) Finish(kind Kind) ([]byte, error) {
	if len(w.body)+len(w.definitions) > MaxFrame {
		w.fail(errors.New("more than 1 GiB cannot be passed to a Java plugin at once"))
	}
	if w.err != nil {
		return nil, w.err
	}
	binary.BigEndian.PutUint32(w.body[4:], uint32(len(w.body)))
	w.body, w.definitions = append(w.body, w.definitions...), nil
	binary.BigEndian.PutUint32(w.body, uint32(len(w.body)))
	w.body[HeaderSize-1] = byte(kind)
	return w.body, nil
}

// Try runs write, and takes back what it wrote if that holds a value with no form here.
func (w *Writer) Try(write func()) error {
	start := len(w.body)
	write()
	err := w.err
	if err != nil {
		w.body, w.err = w.body[:start], nil
	}
	return err
}

func (w *Writer) fail(err error) {
	if w.err == nil {
		w.err = err
	}
}

// Tag writes a byte.
func (w *Writer) Tag(tag byte) { w.body = append(w.body, tag) }

// Flag writes a boolean.
func (w *Writer) Flag(set bool) {
	if w.Tag(0); set {
		w.body[len(w.body)-1] = 1
	}
}

// Number writes a whole number.
func (w *Writer) Number(n int64) { w.body = binary.AppendVarint(w.body, n) }

// Count is Number for an int.
func (w *Writer) Count(n int) { w.Number(int64(n)) }

// Text writes a string.
func (w *Writer) Text(s string) {
	w.Count(len(s))
	w.body = append(w.body, s...)
}

// Bytes writes b, or null for nil.
func (w *Writer) Bytes(b []byte) {
	if b == nil {
		w.Count(-1)
		return
	}
	w.Count(len(b))
	w.body = append(w.body, b...)
}

// Texts writes a list of strings.
func (w *Writer) Texts(texts []string) {
	w.Count(len(texts))
	for _, text := range texts {
		w.Text(text)
	}
}

// Settings writes a map of strings.
func (w *Writer) Settings(settings map[string]string) {
	w.Count(len(settings))
	for name, value := range settings {
		w.Text(name)
		w.Text(value)
	}
}

// Fields writes a source partition or an offset.
func (w *Writer) Fields(fields connect.Fields) {
	if fields == nil {
		w.Count(-1)
		return
	}
	w.Count(len(fields))
	for _, f := range fields {
		w.Text(f.Name)
		w.value(nil, f.Value)
	}
}

// Record writes what sources' and sinks' records have in common.
func (w *Writer) Record(r *connect.Record) {
	w.Text(r.Topic)
	if w.Flag(r.HasPartition); r.HasPartition {
		w.Number(int64(r.Partition))
	}
	if w.Flag(!r.Time.IsZero()); !r.Time.IsZero() {
		w.Number(r.Time.UnixMilli())
	}
	w.Data(r.Key)
	w.Data(r.Value)
	w.Count(len(r.Headers))
	for _, h := range r.Headers {
		w.Text(h.Name)
		w.Data(h.Value)
	}
}

// Data writes a value with its schema.
func (w *Writer) Data(d connect.Data) {
	w.Count(w.idOf(d.Schema))
	switch {
	case d.Value != nil || d.Raw == nil:
		w.value(d.Schema, d.Value)
	case d.Schema != nil && d.Schema.Type == connect.TypeString:
		w.Tag(tagString)
		w.Bytes(d.Raw)
	default:
		w.Tag(tagBytes)
		w.Bytes(d.Raw)
	}
}

func (w *Writer) tagged(tag byte, n int64) {
	w.Tag(tag)
	w.Number(n)
}

func (w *Writer) value(schema *connect.Schema, value any) {
	switch v := value.(type) {
	case nil:
		w.Tag(tagNull)
	case string:
		w.Tag(tagString)
		w.Text(v)
	case bool:
		if w.Tag(tagFalse); v {
			w.body[len(w.body)-1] = tagTrue
		}
	case int8:
		w.tagged(tagInt8, int64(v))
	case int16:
		w.tagged(tagInt16, int64(v))
	case int32:
		w.tagged(tagInt32, int64(v))
	case int64:
		w.tagged(tagInt64, v)
	case float32:
		w.tagged(tagFloat32, int64(int32(math.Float32bits(v))))
	case float64:
		w.tagged(tagFloat64, int64(math.Float64bits(v)))
	case []byte:
		w.tagged(tagBytes, int64(len(v)))
		w.body = append(w.body, v...)
	case time.Time:
		w.tagged(tagTime, v.UnixMilli())
	case connect.Decimal:
		w.tagged(tagDecimal, int64(v.Scale))
		w.Bytes(twosComplement(v.Unscaled))
	default:
		if w.enter() {
			w.container(schema, value)
			w.depth--
		}
	}
}

func (w *Writer) enter() bool {
	if w.depth >= maxDepth {
		w.fail(fmt.Errorf("a Java plugin cannot be given a schema or a value that holds itself, or is more than %d levels deep", maxDepth))
	}
	if w.err == nil {
		w.depth++
	}
	return w.err == nil
}

func (w *Writer) container(schema *connect.Schema, value any) {
	switch v := value.(type) {
	case []any:
		w.tagged(tagArray, int64(len(v)))
		for _, item := range v {
			w.value(valuesOf(schema), item)
		}
	case *connect.Map:
		w.tagged(tagMap, int64(len(v.Entries)))
		for _, e := range v.Entries {
			w.value(keysOf(schema), e.Key)
			w.value(valuesOf(schema), e.Value)
		}
	case *connect.Struct:
		// Java wants a struct to have the very schema of its place.
		if schema != nil && schema.Type == connect.TypeStruct {
			w.Tag(tagStruct)
		} else {
			schema = v.Schema
			w.tagged(tagOtherStruct, int64(w.idOf(schema)))
		}
		if schema == nil || len(schema.Fields) != len(v.Values) {
			w.fail(errors.New("a struct does not have the fields of its schema"))
			return
		}
		for i, field := range schema.Fields {
			w.value(field.Schema, v.Values[i])
		}
	default:
		w.fail(fmt.Errorf("a Go %T is not one of Connect's types", value))
	}
}

func twosComplement(n *big.Int) []byte {
	if n == nil {
		return []byte{0}
	}
	b := make([]byte, n.BitLen()/8+1)
	if n.Sign() < 0 {
		n = new(big.Int).Add(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(b))))
	}
	return n.FillBytes(b)
}

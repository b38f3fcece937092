package avro

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

// encoder writes Connect values as an Avro type. The type need not have been made
// from their schema, so it converts where nothing is lost, and fails elsewhere.
// Its methods take the value's Connect schema, which is nil for schemaless data.
type encoder struct {
	*settings
	root    *node
	from    *connect.Schema
	layouts model.Cache[layoutKey, *layout]
	// places is a stack of the places at which maps hold their records' fields.
	places []int
	progress
}

// progress bounds the work on one record.
type progress struct {
	depth        int
	written      int // values
	discarded    int // values written for union branches that then failed
	defaultBytes int
}

func (e *encoder) Append(dst []byte, d connect.Data) ([]byte, error) {
	e.progress, e.places = progress{}, e.places[:0]
	start := len(dst)
	dst, err := e.value(dst, e.root, e.from, model.Box(d))
	if err != nil || e.root.kind != kindBytes {
		return dst, err
	}
	_, size := binary.Varint(dst[start:]) // plain bytes go without their length
	return slices.Delete(dst, start, start+size), nil
}

func (e *encoder) value(dst []byte, n *node, s *connect.Schema, value any) (_ []byte, err error) {
	e.written++
	// The commonest cases come first, and need no conversion.
	switch v := value.(type) {
	case string:
		if n.kind == kindString {
			return appendText(dst, v)
		}
	case int64:
		if n.kind == kindLong {
			return appendLong(dst, v), nil
		}
	case float64:
		if n.kind == kindDouble {
			return appendFloat(dst, kindDouble, v), nil
		}
	case bool:
		if n.kind == kindBoolean {
			return appendBool(dst, v), nil
		}
	case *connect.Struct:
		if s == nil && v != nil {
			s = v.Schema
		}
		if s == nil || s.Type != connect.TypeStruct || !model.Fits(v, s) {
			return nil, model.ErrStructShape
		}
		if isUnion(s) {
			return e.unionStruct(dst, n, s, v)
		}
	}
	switch n.kind {
	case kindUnion:
		if value != nil && n.optional != nil {
			return e.value(append(dst, byte(2-2*n.null)), n.optional, s, value)
		}
		return e.union(dst, n, s, value, -1)
	case kindRecord, kindArray, kindMap:
		if e.depth >= maxDepth {
			return nil, errTooDeep()
		}
		e.depth++
		dst, err = e.nested(dst, n, s, value)
		e.depth--
		return dst, err
	}
	return appendScalar(dst, n, s, value)
}

func (e *encoder) nested(dst []byte, n *node, s *connect.Schema, value any) ([]byte, error) {
	if v, ok := value.(*connect.Struct); ok && n.kind == kindRecord {
		return e.structAsRecord(dst, n, s, v)
	}
	if n.isAnything {
		return e.anything(dst, n, value)
	}
	var keys, values *connect.Schema
	if s != nil {
		keys, values = s.Keys, s.Values
	}
	switch v := value.(type) {
	case []any:
		if n.kind == kindArray {
			return e.array(dst, n, values, v)
		}
	case *connect.Map:
		switch {
		case v == nil:
		case n.kind == kindRecord:
			return e.mapAsRecord(dst, n, values, v)
		case n.kind == kindMap && s != nil:
			var space [16]connect.MapEntry
			return e.entries(dst, n, keys, values, inJavaOrder(append(space[:0], v.Entries...)))
		case n.kind == kindMap || n.items.isEntry:
			return e.entries(dst, n, keys, values, v.Entries)
		}
	}
	return nil, mismatch(n, value)
}

func (e *encoder) array(dst []byte, n *node, s *connect.Schema, items []any) (_ []byte, err error) {
	dst = appendCount(dst, len(items))
	for i, item := range items {
		if dst, err = e.value(dst, n.items, s, item); err != nil {
			return nil, format.InItem(i, err)
		}
	}
	return append(dst, 0), nil
}

// inJavaOrder sorts entries as Confluent's converter does, which copies them to a HashMap.
// A key that holds a map then has the same bytes, and so goes to the same partition.
func inJavaOrder(entries []connect.MapEntry) []connect.MapEntry {
	if len(entries) > 1 {
		java.SortAsHashMap(entries, 16, func(entry connect.MapEntry) int32 {
			key, _ := entry.Key.(string)
			return java.HashCode(key)
		})
	}
	return entries
}

func (e *encoder) entries(dst []byte, n *node, keys, values *connect.Schema, entries []connect.MapEntry) (_ []byte, err error) {
	keyType, valueType := n.keysAndValues()
	dst = appendCount(dst, len(entries))
	for i, entry := range entries {
		if dst, err = e.value(dst, keyType, keys, entry.Key); err != nil {
			return nil, format.InItem(i, fmt.Errorf("its key: %w", err))
		}
		if dst, err = e.value(dst, valueType, values, entry.Value); err != nil {
			if key, ok := entry.Key.(string); ok {
				return nil, format.InField(key, err)
			}
			return nil, format.InItem(i, err)
		}
	}
	return append(dst, 0), nil
}

func mismatch(n *node, value any) error {
	return fmt.Errorf("%s where the Avro schema wants %s", model.Describe(value), n.describe())
}

var errNotUTF8 = errors.New("text is not valid UTF-8, as an Avro string must be")

func appendText(dst []byte, text string) ([]byte, error) {
	if !utf8.ValidString(text) {
		return nil, errNotUTF8
	}
	return appendSized(dst, text), nil
}

func appendLong(dst []byte, v int64) []byte { return binary.AppendVarint(dst, v) }

func appendSized[T string | []byte](dst []byte, v T) []byte {
	return append(appendLong(dst, int64(len(v))), v...)
}

// appendCount starts the one block of an array or a map. An empty one has only the 0 that ends it.
func appendCount(dst []byte, count int) []byte {
	if count == 0 {
		return dst
	}
	return appendLong(dst, int64(count))
}

func appendBool(dst []byte, v bool) []byte {
	if v {
		return append(dst, 1)
	}
	return append(dst, 0)
}

// appendFloat writes a float or a double. Go's usual NaN is not Java's, which is used instead.
func appendFloat(dst []byte, k kind, v float64) []byte {
	if math.IsNaN(v) {
		v = math.Float64frombits(0x7FF8 << 48)
	}
	if k == kindFloat {
		return binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(v)))
	}
	return binary.LittleEndian.AppendUint64(dst, math.Float64bits(v))
}

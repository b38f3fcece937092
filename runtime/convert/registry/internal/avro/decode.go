package avro

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

// A record with no fields takes no bytes, so a payload's length alone does not bound what it decodes to.
const (
	freeValues    = 10_000
	valuesPerByte = 4
	maxValues     = 2_000_000
)

var errTruncated = errors.New("the payload ends too soon")

func errTooManyValues() error {
	return fmt.Errorf("the payload claims too many values: the limit is %d, and %d more for each byte, up to %d",
		freeValues, valuesPerByte, maxValues)
}

type decoder struct {
	*settings
	root   *node
	schema *connect.Schema
}

func (d *decoder) Decode(payload []byte) (connect.Data, error) {
	if d.root.kind == kindBytes { // bare, with no length
		value, err := bytesValue(d.root, payload)
		return connect.Data{Schema: d.schema, Value: value}, err
	}
	value, err := d.readAll(d.root, d.schema, payload, false)
	switch {
	case err != nil:
		return connect.Data{}, err
	case d.root.isAnything:
		return connect.Data{Value: unwrapAnything(value)}, nil
	}
	return connect.Data{Schema: d.schema, Value: value}, nil
}

// reader reads one payload. Text and bytes in its results point into that payload.
type reader struct {
	*settings
	rest  []byte
	room  int // values that may still be made
	depth int
	// repeated is how many bytes of the schema's names, symbols and defaults the values stand for.
	repeated int
	// inDefault is set while the schema's own defaults are read, which are then not all known.
	inDefault bool
}

func (o *settings) readAll(n *node, s *connect.Schema, payload []byte, inDefault bool) (any, error) {
	r := reader{settings: o, inDefault: inDefault, rest: payload, room: min(freeValues+valuesPerByte*len(payload), maxValues)}
	value, err := r.value(n, s)
	if err != nil {
		return nil, err
	}
	if r.repeated > format.MaxRepeatedText {
		return nil, format.ErrRepeatedText
	}
	if len(r.rest) > 0 {
		return nil, fmt.Errorf("%d bytes follow the value: it may have been written with another schema", len(r.rest))
	}
	return value, nil
}

func (r *reader) value(n *node, s *connect.Schema) (value any, err error) {
	switch n.kind {
	case kindNull:
		return nil, nil
	case kindInt, kindLong:
		v, err := r.long()
		if err != nil {
			return nil, err
		}
		return integerValue(n, v)
	case kindEnum:
		i, err := r.index(len(n.symbols), "symbol")
		if err != nil {
			return nil, err
		}
		r.repeated += len(n.symbols[i])
		return n.symbols[i], nil
	case kindUnion:
		return r.union(n, s)
	case kindRecord, kindArray, kindMap:
		if r.depth++; r.depth > maxDepth {
			return nil, errTooDeep()
		}
		switch s.Type {
		case connect.TypeStruct:
			value, err = r.record(n, s)
		case connect.TypeArray:
			value, err = r.array(n, s)
		default:
			value, err = r.entries(n, s)
		}
		r.depth--
		return value, err
	}
	return r.sized(n)
}

// sized reads a value whose length is given by its type, or comes before it.
func (r *reader) sized(n *node) (any, error) {
	b, err := r.take(n)
	switch {
	case err != nil:
		return nil, err
	case n.kind == kindString:
		return model.String(b), nil
	case n.kind == kindDouble:
		return math.Float64frombits(binary.LittleEndian.Uint64(b)), nil
	case n.kind == kindFloat:
		return math.Float32frombits(binary.LittleEndian.Uint32(b)), nil
	case n.kind != kindBoolean:
		return bytesValue(n, b)
	case b[0] > 1:
		return nil, errors.New("a boolean is neither 0 nor 1")
	}
	return b[0] == 1, nil
}

func (r *reader) take(n *node) (b []byte, err error) {
	var size int64
	switch n.kind {
	case kindBoolean:
		size = 1
	case kindFloat:
		size = 4
	case kindDouble:
		size = 8
	case kindFixed:
		size = int64(n.size)
	default:
		if size, err = r.long(); err != nil {
			return nil, err
		}
	}
	if size < 0 || size > int64(len(r.rest)) {
		return nil, fmt.Errorf("%w: a value claims %d bytes, and %d are left", errTruncated, size, len(r.rest))
	}
	b, r.rest = r.rest[:size:size], r.rest[size:]
	return b, nil
}

func (r *reader) long() (int64, error) {
	v, size := binary.Varint(r.rest)
	if size == 0 {
		return 0, errTruncated
	}
	if size < 0 {
		return 0, errors.New("a number has more than 64 bits")
	}
	r.rest = r.rest[size:]
	return v, nil
}

func (r *reader) index(count int, of string) (int, error) {
	i, err := r.long()
	if err == nil && (i < 0 || i >= int64(count)) {
		err = fmt.Errorf("there is no %s %d: the schema has %d", of, i, count)
	}
	return int(i), err
}

// reserve is called before values are made, so that a false count costs no memory.
func (r *reader) reserve(values int) error {
	if r.room -= values; r.room < 0 {
		return errTooManyValues()
	}
	return nil
}

// countDefault counts what a converter writes in place of a null.
func (r *reader) countDefault(s *connect.Schema) error {
	if s.Default == nil || r.inDefault {
		return nil
	}
	var w defaultWriter
	w.expand(s, nil, 0)
	if r.repeated += w.steps * bytesPerStep; r.repeated > format.MaxRepeatedText {
		return format.ErrRepeatedText
	}
	return nil
}

func (r *reader) union(n *node, s *connect.Schema) (any, error) {
	i, err := r.index(len(n.branches), "union branch")
	if err != nil {
		return nil, err
	}
	if i == n.null {
		return nil, r.countDefault(s)
	}
	if r.unwraps(n) {
		return r.value(n.branches[i], s)
	}
	if err := r.reserve(1 + len(s.Fields)/4); err != nil {
		return nil, err
	}
	for _, f := range s.Fields {
		r.repeated += len(f.Name)
		if err := r.countDefault(f.Schema); err != nil {
			return nil, err
		}
	}
	at := i
	if n.null >= 0 && n.null < i {
		at--
	}
	out := &connect.Struct{Schema: s, Values: make([]any, len(s.Fields))}
	out.Values[at], err = r.value(n.branches[i], s.Fields[at].Schema)
	return out, err
}

func (r *reader) record(n *node, s *connect.Schema) (_ any, err error) {
	if err := r.reserve(len(n.fields)); err != nil {
		return nil, err
	}
	out := &connect.Struct{Schema: s, Values: make([]any, len(n.fields))}
	for i := range n.fields {
		r.repeated += len(n.fields[i].name)
		if out.Values[i], err = r.value(n.fields[i].node, s.Fields[i].Schema); err != nil {
			return nil, format.InField(n.fields[i].name, err)
		}
	}
	return out, nil
}

// block returns the number of items in the next block of an array or a map, or 0 at its end.
func (r *reader) block(valuesPerItem int) (int, error) {
	count, err := r.long()
	if err == nil && count < 0 { // then its size in bytes follows
		count = -count
		_, err = r.long()
	}
	if err != nil {
		return 0, err
	}
	if count < 0 || count > maxValues {
		return 0, errTooManyValues()
	}
	return int(count), r.reserve(int(count) * valuesPerItem)
}

func (r *reader) array(n *node, s *connect.Schema) (any, error) {
	items := []any{}
	for {
		count, err := r.block(1)
		if err != nil || count == 0 {
			return items, err
		}
		items = slices.Grow(items, min(count, len(r.rest)))
		for range count {
			item, err := r.value(n.items, s.Values)
			if err != nil {
				return nil, format.InItem(len(items), err)
			}
			items = append(items, item)
		}
	}
}

var mapKey = node{kind: kindString}

func (r *reader) entries(n *node, s *connect.Schema) (any, error) {
	keys, values := n.keysAndValues()
	out := &connect.Map{}
	for {
		count, err := r.block(2)
		if err != nil || count == 0 {
			return out, err
		}
		out.Entries = slices.Grow(out.Entries, min(count, len(r.rest)))
		for range count {
			var entry connect.MapEntry
			if entry.Key, err = r.value(keys, s.Keys); err == nil {
				entry.Value, err = r.value(values, s.Values)
			}
			if err != nil {
				return nil, format.InItem(len(out.Entries), err)
			}
			out.Entries = append(out.Entries, entry)
		}
	}
}

// keysAndValues gives the types in a map, or in an array that stands for one.
func (n *node) keysAndValues() (keys, values *node) {
	if n.kind == kindMap {
		return &mapKey, n.items
	}
	return n.items.fields[0].node, n.items.fields[1].node
}

func integerValue(n *node, v int64) (any, error) {
	switch {
	case !fitsBits(v, n.bits):
		return nil, fmt.Errorf("a number has more than the %d bits of its type", n.bits)
	case n.logical == logicalDate:
		return time.UnixMilli(v * java.MillisPerDay).UTC(), nil
	case n.logical == logicalTime && (v < 0 || v > java.MillisPerDay):
		return nil, errNotTimeOfDay
	case n.logical == logicalTime, n.logical == logicalTimestamp:
		return time.UnixMilli(v).UTC(), nil
	case n.bits == 64:
		return v, nil
	case n.bits == 32:
		return int32(v), nil
	case n.bits == 16:
		return int16(v), nil
	}
	return int8(v), nil
}

func bytesValue(n *node, b []byte) (any, error) {
	if n.logical != logicalDecimal {
		if b == nil {
			b = []byte{}
		}
		return b, nil
	}
	if len(b) == 0 || len(b) > maxDecimalBytes {
		return nil, fmt.Errorf("a decimal has %d bytes: it must have 1 to %d", len(b), maxDecimalBytes)
	}
	return connect.Decimal{Unscaled: format.TwosComplement(b), Scale: int32(n.scale)}, nil
}

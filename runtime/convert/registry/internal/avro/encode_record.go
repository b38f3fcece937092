package avro

import (
	"errors"
	"fmt"
	"slices"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

// maxDefaultBytes bounds what a long array of empty objects can grow to.
const maxDefaultBytes = 16 << 20

var (
	errUnknownField = errors.New("the Avro schema has no such field: add it there, or drop it with ReplaceField")
	errMissingField = errors.New("it is missing, and the Avro schema gives it no default")
	errFieldTwice   = errors.New("it is given twice")
)

func errManyDefaults() error {
	return fmt.Errorf("the defaults of missing fields take more than %d MiB", maxDefaultBytes>>20)
}

type layoutKey struct {
	record *node
	schema *connect.Schema
}

// layout matches a struct's fields with a record's, by name.
type layout struct {
	schema *connect.Schema
	places []int // in the struct, of each field of the record, or -1
	extra  []int // the struct's fields that the record lacks
}

func (e *encoder) newLayout(key layoutKey) (*layout, error) {
	l := &layout{schema: key.schema, places: slices.Repeat([]int{-1}, len(key.record.fields))}
	for i, f := range key.schema.Fields {
		switch at, ok := e.placeOf(key.record, f.Name); {
		case !ok:
			l.extra = append(l.extra, i)
		case l.places[at] >= 0:
			return nil, format.InField(f.Name, errFieldTwice)
		default:
			l.places[at] = i
		}
	}
	return l, nil
}

func (e *encoder) placeOf(record *node, name string) (int, bool) {
	at, ok := record.places[name]
	if !ok && e.scrub {
		at, ok = record.places[e.scrubbed(name)]
	}
	return at, ok
}

func (e *encoder) structAsRecord(dst []byte, n *node, s *connect.Schema, v *connect.Struct) (_ []byte, err error) {
	l := n.lastLayout
	if l == nil || l.schema != s {
		if l, err = e.layouts.Get(layoutKey{n, s}, e.newLayout); err != nil {
			return nil, err
		}
		n.lastLayout = l
	}
	for _, i := range l.extra {
		if e.member(s, v, i) != nil {
			return nil, format.InField(s.Fields[i].Name, errUnknownField)
		}
	}
	for i, at := range l.places {
		f := &n.fields[i]
		if at < 0 {
			dst, err = e.missing(dst, f)
		} else {
			dst, err = e.value(dst, f.node, s.Fields[at].Schema, e.member(s, v, at))
		}
		if err != nil {
			return nil, format.InField(f.name, err)
		}
	}
	return dst, nil
}

// member returns a struct's field, or the default that stands in for its null.
func (e *encoder) member(s *connect.Schema, v *connect.Struct, i int) any {
	if v.Values[i] != nil {
		return v.Values[i]
	}
	if f := s.Fields[i].Schema; f != nil && (!f.Optional || !e.keepNulls) {
		return f.Default
	}
	return nil
}

func (e *encoder) mapAsRecord(dst []byte, n *node, values *connect.Schema, m *connect.Map) (_ []byte, err error) {
	// Each place is one more than the entry's index, so that 0 means none.
	base := len(e.places)
	e.places = append(e.places, make([]int, len(n.fields))...)
	defer func() { e.places = e.places[:base] }()
	e.written += len(m.Entries) + len(n.fields)
	for i, entry := range m.Entries {
		name, ok := entry.Key.(string)
		if !ok {
			return nil, fmt.Errorf("a map has %s as a key, where the Avro schema wants %s", model.Describe(entry.Key), n.describe())
		}
		at := i
		if i >= len(n.fields) || n.fields[i].name != name {
			at, ok = e.placeOf(n, name)
		}
		switch {
		case !ok && entry.Value == nil:
		case !ok:
			return nil, format.InField(name, errUnknownField)
		case e.places[base+at] != 0:
			return nil, format.InField(name, errFieldTwice)
		default:
			e.places[base+at] = i + 1
		}
	}
	for i := range n.fields {
		f := &n.fields[i]
		if place := e.places[base+i]; place == 0 {
			dst, err = e.missing(dst, f)
		} else {
			dst, err = e.value(dst, f.node, values, m.Entries[place-1].Value)
		}
		if err != nil {
			return nil, format.InField(f.name, err)
		}
	}
	return dst, nil
}

// missing writes a field that the data lacks: its default, or else null if it may be.
func (e *encoder) missing(dst []byte, f *field) ([]byte, error) {
	if f.whenMissing == nil {
		var w defaultWriter
		d := w.encode(f.node, f.props.get("default"))
		if !d.valid {
			d = new(defaultWriter).encode(f.node, nil)
		}
		e.defaultBytes += 64 * w.steps // the first use costs more
		f.whenMissing = &d
	}
	if !f.whenMissing.valid {
		return nil, errMissingField
	}
	if e.defaultBytes += 1 + len(f.whenMissing.bytes); e.defaultBytes > maxDefaultBytes {
		return nil, errManyDefaults()
	}
	return append(dst, f.whenMissing.bytes...), nil
}

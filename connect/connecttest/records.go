package connecttest

import (
	"fmt"
	"math/big"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

// spareCapacity is the room after each slice of a clone, where an append shows.
const spareCapacity = 64

// cloneRecord returns a deep copy of r. It shares r's schemas, as records do.
func cloneRecord(r connect.Record) connect.Record {
	r.Key, r.Value = cloneData(r.Key), cloneData(r.Value)
	r.Headers = cloneSlice(r.Headers, func(h connect.Header) connect.Header { return connect.Header{Name: h.Name, Value: cloneData(h.Value)} })
	return r
}

func cloneData(d connect.Data) connect.Data {
	return connect.Data{Schema: d.Schema, Raw: cloneBytes(d.Raw), Value: cloneValue(d.Value)}
}

func cloneValue(value any) any {
	switch v := value.(type) {
	case []byte:
		return cloneBytes(v)
	case []any:
		return cloneSlice(v, cloneValue)
	case *connect.Struct:
		return &connect.Struct{Schema: v.Schema, Values: cloneSlice(v.Values, cloneValue)}
	case *connect.Map:
		return &connect.Map{Entries: cloneSlice(v.Entries, func(e connect.MapEntry) connect.MapEntry {
			return connect.MapEntry{Key: cloneValue(e.Key), Value: cloneValue(e.Value)}
		}), KeepOrder: v.KeepOrder}
	case connect.Decimal:
		return connect.Decimal{Unscaled: new(big.Int).Set(v.Unscaled), Scale: v.Scale, Text: v.Text}
	}
	return value
}

func cloneBytes(b []byte) []byte { return cloneSlice(b, func(b byte) byte { return b }) }

func cloneSlice[T any](items []T, clone func(T) T) []T {
	if items == nil {
		return nil
	}
	cloned := make([]T, len(items), len(items)+spareCapacity)
	for i, item := range items {
		cloned[i] = clone(item)
	}
	return cloned
}

// describe returns all that would be written of r, as text to compare. Its error
// names a value that is outside Connect's data model.
func describe(r connect.Record) (string, error) {
	var p printer
	p.record(r)
	return p.text.String(), p.err
}

// snapshot is like describe, and includes the spare capacity of r's slices.
func snapshot(r connect.Record) string {
	p := printer{withSpare: true}
	p.record(r)
	return p.text.String()
}

type printer struct {
	withSpare bool
	text      strings.Builder
	// seen holds the schemas printed so far, since one may refer to itself.
	seen map[*connect.Schema]bool
	err  error
}

func (p *printer) printf(format string, args ...any) { fmt.Fprintf(&p.text, format, args...) }

// visible returns the items of a slice that p prints.
func visible[T any](p *printer, items []T) []T {
	if p.printf("%d:", len(items)); p.withSpare {
		return items[:cap(items)]
	}
	return items
}

func (p *printer) record(r connect.Record) {
	p.seen = map[*connect.Schema]bool{}
	p.printf("%q %t %d %v ", r.Topic, r.HasPartition, r.Partition, r.Time)
	p.data(r.Key)
	p.data(r.Value)
	for _, h := range visible(p, r.Headers) {
		p.printf("%q", h.Name)
		p.data(h.Value)
	}
}

func (p *printer) data(d connect.Data) {
	p.schema(d.Schema)
	p.value(d.Raw)
	p.value(d.Value)
}

func (p *printer) schema(s *connect.Schema) {
	if p.printf("%p ", s); s == nil || p.seen[s] {
		return
	}
	p.seen[s] = true
	p.printf("%s %t %q %d %q %v ", s.Type, s.Optional, s.Name, s.Version, s.Doc, s.Parameters)
	p.value(s.Default)
	p.schema(s.Keys)
	p.schema(s.Values)
	for _, field := range s.Fields {
		p.printf("%q", field.Name)
		p.schema(field.Schema)
	}
}

func (p *printer) value(value any) {
	p.printf("%T(", value)
	switch v := value.(type) {
	case nil, int8, int16, int32, int64, float32, float64, bool, string, time.Time, connect.Decimal:
		p.printf("%v", v)
	case []byte:
		p.printf("%t %x", v == nil, visible(p, v))
	case []any:
		for _, item := range visible(p, v) {
			p.value(item)
		}
	case *connect.Struct:
		if v.Schema == nil || len(v.Values) != len(v.Schema.Fields) {
			p.err = fmt.Errorf("holds a struct whose %d values do not match the fields of its schema", len(v.Values))
		}
		p.schema(v.Schema)
		p.value(v.Values)
	case *connect.Map:
		for _, entry := range visible(p, v.Entries) {
			p.value(entry.Key)
			p.value(entry.Value)
		}
	default:
		p.err = fmt.Errorf("holds a value of type %T: use one of the types that connect.Data lists", v)
	}
	p.printf(")")
}

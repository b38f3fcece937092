package parity

import (
	"context"
	"regexp"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/runtime/convert"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

// A case with an offset is a sink's. Its data is bytes, which its converters read.
// After the transforms, both sides show the data with a JsonConverter that hides nothing.

func newViewer() connect.Converter {
	viewer := convert.JSON()
	connect.Parse(viewer.Declare, map[string]string{"decimal.format": "NUMERIC", "replace.null.with.default": "false"}, nil)
	return viewer
}

// read decodes a sink's record, and leaves a source's as it is.
func (p *pipeline) read(r connect.Record) (_ connect.Record, err error) {
	if !r.HasOffset {
		return r, nil
	}
	decode := func(converter connect.Converter, d connect.Data) connect.Data {
		if b, _ := d.Boxed().([]byte); err == nil {
			d, err = converter.(connect.Decoder).Decode(context.Background(), new(connect.Conversion), b)
		}
		orderAsJava(d.Value)
		return d
	}
	r.Key, r.Value = decode(p.key, r.Key), decode(p.value, r.Value)
	var headers []connect.Header
	for _, h := range r.Headers {
		headers = append(headers, connect.Header{Name: h.Name, Value: decode(p.header, h.Value)})
	}
	r.Headers = headers
	return r, err
}

// orderAsJava undoes a listed difference: Java reads JSON into HashMaps, and we keep its order.
func orderAsJava(value any) {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			orderAsJava(item)
		}
	case *connect.Struct:
		orderAsJava(v.Values)
	case *connect.Map:
		if v.KeepOrder {
			java.SortAsHashMap(v.Entries, 16, func(e connect.MapEntry) int32 {
				if n, ok := model.Integer(e.Key); ok {
					return int32(n)
				}
				return java.HashCode(e.Key.(string))
			})
		}
		v.KeepOrder = false
		for _, entry := range v.Entries {
			orderAsJava(entry.Value)
		}
	}
}

var (
	negativeZero = regexp.MustCompile(`-0\.0\b`)
	quotedFloat  = regexp.MustCompile(`"(NaN|-?Infinity)"`)
	floatSchema  = regexp.MustCompile(`"type":"(float|double)"`)
)

// javaDamages reports whether a sink's case holds what Java is known to read as another
// value: text that it does not write back the same, -0.0, or NaN under a float's schema.
func (c testCase) javaDamages() bool {
	if c.Offset == nil {
		return false
	}
	text := []byte(c.Config["value.converter.schema.content"])
	for _, d := range append([]data{c.Key, c.Value}, c.Headers...) {
		b, _ := d.build(false).Value.([]byte)
		text = append(append(text, ' '), b...)
	}
	return c.Java.Changed || negativeZero.Match(text) || floatSchema.Match(text) && quotedFloat.Match(text)
}

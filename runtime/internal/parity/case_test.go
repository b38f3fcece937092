package parity

import (
	"cmp"
	"encoding/hex"
	"strconv"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
)

// testCase is a connector's settings and one record, in the form both sides read.
type testCase struct {
	Config    map[string]string `json:"config"`
	Topic     string            `json:"topic,omitempty"`
	Partition *int32            `json:"partition,omitempty"`
	Offset    *int64            `json:"offset,omitempty"`
	Time      *int64            `json:"time,omitempty"`
	Key       data              `json:"key,omitzero"`
	Value     data              `json:"value,omitzero"`
	Headers   []data            `json:"headers,omitempty"`
	Java      *outcome          `json:"java,omitempty"`
}

type data struct {
	Name   string  `json:"name,omitempty"` // of a header
	Schema *schema `json:"schema,omitempty"`
	Is     value   `json:"is,omitempty"`
}

// value is a tag followed by a scalar's text or by nested values; nil is null.
type value = []any

type schema struct {
	Field    string       `json:"field,omitempty"`
	Type     connect.Type `json:"type"`
	Optional bool         `json:"optional,omitempty"`
	Name     string       `json:"name,omitempty"`
	Version  int          `json:"version,omitempty"`
	Doc      string       `json:"doc,omitempty"`
	Scale    string       `json:"scale,omitempty"`
	Default  value        `json:"default,omitempty"`
	Fields   []*schema    `json:"fields,omitempty"`
	Keys     *schema      `json:"keys,omitempty"`
	Values   *schema      `json:"values,omitempty"`

	Parameters [][2]string `json:"parameters,omitempty"`
}

// outcome is what became of a record.
type outcome struct {
	Failed  string `json:"failed,omitempty"`
	Dropped bool   `json:"dropped,omitempty"`
	Topic   string `json:"topic,omitempty"`
	// Changed says that Java does not write back the text that it has read.
	Changed bool `json:"changed,omitempty"`
	// Parts are the key, the value, and each header's name and value. Bytes
	// take one character each.
	Parts []*string `json:"parts,omitempty"`
}

// record builds the case's record, with text and bytes boxed or in Raw.
func (c testCase) record(unboxed bool) connect.Record {
	r := connect.Record{Topic: c.Topic, Key: c.Key.build(unboxed), Value: c.Value.build(unboxed)}
	if c.Partition != nil {
		r.Partition, r.HasPartition = *c.Partition, true
	}
	if c.Offset != nil {
		r.Offset, r.HasOffset = *c.Offset, true
	}
	if c.Time != nil {
		r.Time = time.UnixMilli(*c.Time)
	}
	for _, h := range c.Headers {
		r.Headers = append(r.Headers, connect.Header{Name: h.Name, Value: h.build(unboxed)})
	}
	return r
}

func (d data) build(unboxed bool) connect.Data {
	s := d.Schema.build()
	v := buildValue(s, d.Is)
	if b, ok := v.([]byte); ok && unboxed {
		return connect.Data{Schema: s, Raw: b}
	}
	if text, ok := v.(string); ok && unboxed && s != nil {
		return connect.Data{Schema: s, Raw: connect.Text(text).Raw}
	}
	return connect.Data{Schema: s, Value: v}
}

func (s *schema) build() *connect.Schema {
	if s == nil {
		return nil
	}
	built := &connect.Schema{
		Type: s.Type, Optional: s.Optional, Name: s.Name, Version: s.Version, Doc: s.Doc, Keys: s.Keys.build(), Values: s.Values.build(),
	}
	if s.Scale != "" {
		built.Parameters = connect.Fields{{Name: "scale", Value: s.Scale}}
	}
	for _, p := range s.Parameters {
		built.Parameters = append(built.Parameters, connect.Field{Name: p[0], Value: p[1]})
	}
	for _, field := range s.Fields {
		built.Fields = append(built.Fields, connect.SchemaField{Name: field.Field, Schema: field.build()})
	}
	built.Default = buildValue(built, s.Default)
	return built
}

func buildValue(s *connect.Schema, encoded any) any {
	v, _ := encoded.(value)
	if v == nil {
		return nil
	}
	members, values := v[1:], cmp.Or(s, &connect.Schema{}).Values
	switch v[0] {
	case "list":
		list := []any{}
		for _, member := range members {
			list = append(list, buildValue(values, member))
		}
		return list
	case "map":
		m := &connect.Map{}
		for i := 0; i < len(members); i += 2 {
			m.Entries = append(m.Entries, connect.MapEntry{Key: buildValue(nil, members[i]), Value: buildValue(values, members[i+1])})
		}
		return m
	case "struct":
		built := &connect.Struct{Schema: s}
		for i, member := range members {
			built.Values = append(built.Values, buildValue(s.Fields[i].Schema, member))
		}
		return built
	}
	return buildScalar(v[0].(string), v[1].(string))
}

func buildScalar(tag, text string) any {
	n, _ := strconv.ParseInt(text, 10, 64)
	f32, _ := strconv.ParseFloat(text, 32)
	f64, _ := strconv.ParseFloat(text, 64)
	switch tag {
	case "bytes":
		b, _ := hex.AppendDecode([]byte{}, []byte(text))
		return b
	case "decimal":
		unscaled, scale, _ := java.ParseDecimal(text)
		return connect.Decimal{Unscaled: unscaled, Scale: scale}
	}
	return map[string]any{
		"int8": int8(n), "int16": int16(n), "int32": int32(n), "int64": n, "float32": float32(f32), "float64": f64,
		"boolean": text == "true", "string": text, "time": time.UnixMilli(n),
	}[tag]
}

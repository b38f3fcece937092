//go:build integration

package parity

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/connect"
)

func bytesData(name string, b []byte) data {
	if b == nil {
		return data{Name: name}
	}
	return data{Name: name, Is: value{"bytes", hex.EncodeToString(b)}}
}

// asSink gives a sink the bytes that c's converters write of its record, before any transform.
func (g generator) asSink(c testCase) testCase {
	writing := settings{}
	for key, text := range c.Config {
		if strings.Contains(key, ".converter") {
			writing[key] = text
		}
	}
	p, _ := newPipeline(writing)
	write := func(converter connect.Converter, d data) data {
		b, err := converter.Encode(context.Background(), new(connect.Conversion), d.build(false))
		if err != nil { // so that converters also meet what they would never write
			b = []byte(pick(g, texts...))
		}
		return bytesData(d.Name, b)
	}
	c.Key, c.Value = write(p.key, c.Key), write(p.value, c.Value)
	for i, h := range c.Headers {
		c.Headers[i] = write(p.header, h)
	}
	c.Partition, c.Offset = new(g.Int32N(9)), new(g.Int64N(1<<40))
	return c
}

// sinkChainCase reads JSON, and transforms it.
func (g generator) sinkChainCase() testCase {
	c := g.chainCase()
	delete(c.Config, "value.converter.converter.encoding")
	c.Config["value.converter"], c.Config["header.converter"] = "JsonConverter", "JsonConverter"
	if strings.HasPrefix(c.Config["transforms.a.type"], "InsertField") {
		c.Config["transforms.a.offset.field"] = g.from("at at! at?")()
	}
	return g.asSink(c)
}

// givenSchemaCase moves an envelope's schema to schema.content, or swaps its two members.
func (g generator) givenSchemaCase() testCase {
	s := g.structSchema(2)
	c := g.asSink(testCase{Config: settings{}, Value: data{Schema: s, Is: g.valueOf(s)}})
	var envelope struct{ Schema, Payload json.RawMessage }
	if err := json.Unmarshal(c.Value.build(true).Raw, &envelope); err != nil {
		panic(err)
	}
	text := "{\n  \"payload\": " + string(envelope.Payload) + ",\n  \"schema\": " + string(envelope.Schema) + "\n}"
	if !g.oneIn(3) {
		text, c.Config["value.converter.schema.content"] = string(envelope.Payload), string(envelope.Schema)
	}
	c.Value = bytesData("", []byte(text))
	return c
}

func (g generator) headerCase() testCase {
	return testCase{Config: settings{}, Partition: new(int32(0)), Offset: new(int64(0)), Headers: []data{bytesData("h", []byte(g.literal(2)))}}
}

// The differences in reading that docs/records.md lists, but for the order of keys, as both sides show them.
func TestWhereJavaDamagesAValue(t *testing.T) {
	const refused = "refused"
	plain, by := settings{"value.converter.schemas.enable": "false"}, func(schema string) settings {
		return settings{"value.converter.schema.content": schema}
	}
	rows := []struct {
		config           settings // nil: a header
		text, java, ours string
	}{
		{plain, `18446744073709551617`, `1`, `18446744073709551617`},
		{plain, `0.12345678901234567890123`, `0.12345678901234568`, `0.12345678901234567890123`},
		{plain, `1e400`, `"Infinity"`, `1e400`},
		{plain, `-0.0`, `0.0`, `-0.0`},
		{plain, "\x00[\x00]", `[]`, refused},
		{plain, `1 2`, `1`, refused},
		{plain, `"\ud800"`, `"\uD800"`, refused},
		{plain, `[007,1.50,1e2]`, `[7,1.5,100.0]`, `[7,1.5,100.0]`},
		{by(`{"type":"int8"}`), `300`, `44`, refused},
		{by(`{"type":"int32"}`), `1.9`, `1`, refused},
		{by(`{"type":"int32"}`), `"5"`, `0`, refused},
		{by(`{"type":"boolean"}`), `"true"`, `false`, refused},
		{by(`{"type":"string","optional":true}`), `5`, `null`, refused},
		{by(`{"type":"float"}`), `1e50`, `"Infinity"`, refused},
		{by(`{"type":"double"}`), `"NaN"`, `0.0`, `"NaN"`},
		{by(`{"type":"struct","fields":[]}`), `{"a":1}`, `{}`, refused},
		{by(`{"type":"bytes","name":"` + connect.LogicalDecimal + `","parameters":{"scale":"2"}}`), `1.5`, `1.5`, `1.50`},
		{settings{"value.converter": "StringConverter"}, "a\xff", "\"a\uFFFD\"", `"Yf8="`},
		{nil, `007`, `7`, `"007"`},
		{nil, `1.0`, `1`, `"1.0"`},
		{nil, `null`, `null`, `"null"`},
		{nil, `3.141592653589793`, `3.1415927`, `3.141592653589793`},
		{nil, "a\xff", "\"a\uFFFD\"", `"Yf8="`},
	}
	var cases []testCase
	for _, row := range rows {
		c := testCase{Config: row.config, Partition: new(int32(0)), Offset: new(int64(0)), Value: bytesData("", []byte(row.text))}
		if row.config == nil {
			c.Config, c.Value, c.Headers = settings{}, data{}, []data{bytesData("h", []byte(row.text))}
		}
		cases = append(cases, c)
	}
	askJava(t, cases)
	payload := func(o outcome) string {
		if o.Failed != "" {
			return refused
		}
		last := o.Parts[len(o.Parts)-1]
		if last == nil {
			return "null"
		}
		_, text, _ := strings.Cut(*last, `"payload":`)
		return strings.TrimSuffix(text, "}")
	}
	for i, row := range rows {
		java, ours := payload(*cases[i].Java), payload(runAllWays(t, cases[i]))
		if java != *latin1([]byte(row.java)) || ours != row.ours {
			t.Errorf("%q with %v: Java gives %s and we give %s, want %s and %s", row.text, row.config, java, ours, row.java, row.ours)
		}
	}
}

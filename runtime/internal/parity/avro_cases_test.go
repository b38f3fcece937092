//go:build integration

package parity

import (
	"fmt"
	"math"
	"strconv"

	"github.com/penstock-connect/penstock/connect"
)

const confluent = "io.confluent.connect.avro."

// avroGenerator makes one case. It keeps to what release 7.0.1 can write: one struct
// with no name, one map of pairs with no name, and no default that holds either or a union.
type avroGenerator struct {
	generator
	config               map[string]string
	names                int
	hasUnnamed, hasPairs bool
	structs              []*schema // to be used again
}

func (g generator) avroCase() avroCase {
	a := &avroGenerator{generator: g, config: map[string]string{}}
	for key, value := range [][2]string{{"enhanced.avro.schema.support", "true"}, {"scrub.invalid.names", "true"}, {"connect.meta.data", "false"}} {
		if g.oneIn(2 + key*key) {
			a.config[value[0]] = value[1]
		}
	}
	c := avroCase{Config: a.config}
	for c.Value == nil || c.Value.Is == nil {
		switch s := a.schema(2); g.IntN(10) {
		case 0:
			c.Value = &data{Is: a.schemaless(3)}
		case 1, 2:
			c.Value = &data{Schema: s, Is: a.valueOf(s)}
		default:
			s = a.record(2)
			c.Value = &data{Schema: s, Is: a.valueOf(s)}
		}
	}
	return c
}

func (a *avroGenerator) name() string {
	a.names++
	return pick(a.generator, "com.example.", "com.example.", "org.other.", "") + "Type" + strconv.Itoa(a.names)
}

func (a *avroGenerator) schema(depth int) *schema {
	s := a.generator.schema(0)
	s.Default = nil
	switch n := a.IntN(24); {
	case n < 3 && depth > 0:
		return a.record(depth - 1)
	case n == 3 && len(a.structs) > 0:
		again := *pick(a.generator, a.structs...)
		again.Optional = a.oneIn(2)
		return &again
	case n == 4 && depth > 0:
		return a.union(depth - 1)
	case n <= 6 && depth > 0:
		s = &schema{Type: connect.TypeArray, Values: a.schema(depth - 1)}
	case n <= 8 && depth > 0:
		s = &schema{Type: connect.TypeMap, Keys: &schema{Type: connect.TypeString}, Values: a.schema(depth - 1)}
	case n == 9 && depth > 0:
		s = &schema{Type: connect.TypeMap, Keys: &schema{Type: pick(a.generator, connect.TypeString, connect.TypeInt32), Optional: true}}
		if a.hasPairs || a.oneIn(2) {
			s.Name = a.name()
		}
		a.hasPairs = true
		s.Values, s.Optional = a.schema(depth-1), a.oneIn(2)
		return s
	case n == 10:
		s = a.enum()
	case n == 11:
		s = &schema{Type: connect.TypeBytes, Name: a.name(), Parameters: [][2]string{{"connect.fixed.size", "3"}}}
	case s.Scale != "" && a.oneIn(2):
		s.Parameters = [][2]string{{"connect.decimal.precision", "30"}}
	case n == 12:
		s.Parameters = [][2]string{{"z", pick(a.generator, texts...)}, {"avro.custom", "x"}, {"a", "1"}}
	}
	if s.Optional = false; a.oneIn(4) && (s.Values == nil || s.Values.Values == nil && s.Values.Type != connect.TypeStruct && !s.Values.Optional) {
		s.Default = plainDefault(a.valueOf(s))
	}
	s.Optional = a.oneIn(2)
	return s
}

// plainDefault avoids what Java respells or reorders in a schema's text: floats of many digits, and maps of several entries.
func plainDefault(v value) value {
	switch v[0] {
	case "float32", "float64":
		f, _ := strconv.ParseFloat(v[1].(string), 64)
		return value{v[0], fmt.Sprint(float64(math.Float64bits(f)%9973) / 10)}
	case "map":
		v = v[:min(len(v), 3)]
	}
	for i, member := range v {
		if nested, ok := member.(value); ok {
			v[i] = plainDefault(nested)
		}
	}
	return v
}

func (a *avroGenerator) enum() *schema {
	s := &schema{Type: connect.TypeString, Name: a.name()}
	s.Parameters = [][2]string{{confluent + "Enum", s.Name}}
	for _, symbol := range []string{"RED", "GREEN", "BLUE"} {
		s.Parameters = append(s.Parameters, [2]string{confluent + "Enum." + symbol, symbol})
	}
	return s
}

func (a *avroGenerator) record(depth int) *schema {
	s := &schema{Type: connect.TypeStruct, Version: a.IntN(3), Doc: pick(a.generator, "", "", "It has 😀.")}
	if a.hasUnnamed || a.oneIn(2) {
		s.Name = a.name()
	}
	a.hasUnnamed = a.hasUnnamed || s.Name == ""
	names := []string{"id", "name", "né", "_x", "a1", "key", "value"}
	if a.config["scrub.invalid.names"] != "" {
		names = append(names, "a.b", "9 lives", "x*~-y", "a€")
	}
	for _, i := range a.Perm(len(names))[:a.IntN(7)] {
		field := *a.schema(depth)
		field.Field = names[i]
		s.Fields = append(s.Fields, &field)
	}
	if a.oneIn(4) {
		s.Parameters = [][2]string{{confluent + "record.doc", "Of the record."}, {confluent + "field.doc.id", "Of a field."}}
	}
	if s.Optional = a.oneIn(3); s.Name != "" {
		a.structs = append(a.structs, s)
	}
	return s
}

func (a *avroGenerator) union(depth int) *schema {
	record := *a.record(depth)
	record.Field = "record"
	s := &schema{Type: connect.TypeStruct, Name: confluent + "Union", Optional: a.oneIn(2)}
	branches := []*schema{
		{Field: "int", Type: connect.TypeInt32}, {Field: "long", Type: connect.TypeInt64}, {Field: "double", Type: connect.TypeFloat64},
		{Field: "string", Type: connect.TypeString}, {Field: "bytes", Type: connect.TypeBytes}, &record,
		{Field: "array", Type: connect.TypeArray, Values: &schema{Type: connect.TypeBoolean}},
	}
	for _, i := range a.Perm(len(branches))[:2+a.IntN(3)] {
		branches[i].Optional = true
		s.Fields = append(s.Fields, branches[i])
	}
	return s
}

func (a *avroGenerator) valueOf(s *schema) value {
	switch {
	case s.Optional && a.oneIn(4):
		return nil
	case s.Name == confluent+"Union":
		v, set := make(value, 1+len(s.Fields)), a.IntN(len(s.Fields))
		member := *s.Fields[set]
		member.Optional = false
		v[0], v[1+set] = "struct", a.valueOf(&member)
		return v
	case s.Type == connect.TypeStruct:
		v := value{"struct"}
		for _, field := range s.Fields {
			v = append(v, a.valueOf(field))
		}
		return v
	case s.Type == connect.TypeArray:
		return a.list(func() value { return a.valueOf(s.Values) })
	case s.Type == connect.TypeMap:
		return a.mapOf(pick(a.generator, 3, 3, len(fieldNames)), s.Keys.Type, func() value { return a.valueOf(s.Values) })
	case len(s.Parameters) > 0 && s.Parameters[0][0] == confluent+"Enum":
		return value{"string", pick(a.generator, "RED", "GREEN", "BLUE")}
	case len(s.Parameters) > 0 && s.Parameters[0][0] == "connect.fixed.size":
		return value{"bytes", fmt.Sprintf("%06x", a.IntN(1<<24))}
	}
	required := *s
	required.Optional, required.Default = false, nil
	return a.generator.valueOf(&required)
}

// foreignCases are schemas that no converter wrote, each with a value in Avro's JSON form.
var foreignCases = []struct {
	schema, value string
	recursive     bool
}{
	{
		schema: `{"type":"record","name":"User","namespace":"a.b","doc":"A user.","fields":[
			{"name":"id","type":{"type":"string","logicalType":"uuid","avro.java.string":"String"},"doc":"Never reused."},
			{"name":"age","type":"int","default":7},{"name":"nick","type":["string","null"],"default":"none"},
			{"name":"seen","type":{"type":"long","logicalType":"timestamp-micros"}},
			{"name":"born","type":{"type":"int","logicalType":"date"},"default":1},
			{"name":"owed","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":2},"default":"\u0001"},
			{"name":"tags","type":{"type":"array","items":"string"},"default":["new"]},
			{"name":"suit","type":{"type":"enum","name":"Suit","doc":"Four.","symbols":["SPADES","HEARTS"],"default":"SPADES"},"default":"HEARTS"},
			{"name":"hash","type":{"type":"fixed","name":"Hash","namespace":"c","size":2}}]}`,
		value: `{"id":"0e37df36-f698-11e6-8dd4-cb9ced3df976","age":30,"nick":null,"seen":1700000000000001,"born":9000,"owed":"\u00ff\u0000",
			"tags":["a"],"suit":"SPADES","hash":"ab"}`,
	},
	{
		schema: `{"type":"record","name":"Event","fields":[{"name":"body","type":["null","int",
			{"type":"record","name":"Made","namespace":"x","fields":[{"name":"n","type":"long"}]},
			{"type":"record","name":"Gone","namespace":"x","fields":[{"name":"n","type":"long"}]}],"default":null}]}`,
		value: `{"body":{"x.Gone":{"n":5}}}`,
	},
	{
		schema: `{"type":"record","name":"Node","fields":[{"name":"label","type":"string"},
			{"name":"next","type":["null","Node"],"default":null},{"name":"children","type":{"type":"array","items":"Node"}}]}`,
		value:     `{"label":"a","next":{"Node":{"label":"b","next":null,"children":[]}},"children":[{"label":"c","next":null,"children":[]}]}`,
		recursive: true,
	},
}

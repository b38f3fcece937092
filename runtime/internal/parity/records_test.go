//go:build integration

package parity

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
)

// generator makes random cases. Names and values come from small pools, so
// that settings often meet the fields they name.
type generator struct{ *rand.Rand }

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g generator) oneIn(n int) bool { return g.IntN(n) == 0 }

var (
	fieldNames = strings.Fields("id name ts a.b a b Aa BB é count user_id payload x y z k9")
	texts      = []string{
		"", "x", "true", "TRUE", "7", "-128", "300", "+5", " 1", "1.5", "1e3", "1f", "0x1p3", "NaN", "-Infinity", "99999999999",
		"2024-02-29", "2024-01-33 tail", `say "hi"\`, "line\nfeed\t\x01\x1f\x7f", "<é>&/\u2028€", "😀 a longer run of plain text 😀", `{"a":1}`,
	}
	floats = strings.Fields("0 -0 1 0.5 -2.75 0.001 0.0001 9999999 1e7 1e-45 300.9 3e9 -3e19 123456.789 NaN Infinity -Infinity")
)

func (g generator) names(most int) []string {
	var names []string
	for _, i := range g.Perm(len(fieldNames))[:g.IntN(most+1)] {
		names = append(names, fieldNames[i])
	}
	return names
}

func (g generator) millis() int64 {
	switch g.IntN(8) {
	case 0:
		return pick[int64](g, 0, 1, -1, java.MillisPerDay, 1704067199999, 1735603200000)
	case 1:
		return g.Int64N(4e14) - 1e14
	}
	return g.Int64N(2e12)
}

func (g generator) scalar(kind connect.Type) value {
	tag := strings.ToLower(string(kind))
	switch kind {
	case connect.TypeString:
		return value{tag, pick(g, texts...)}
	case connect.TypeBytes:
		return value{tag, pick(g, "", "00", "6869", "fffe80", "0102030405")}
	case connect.TypeBoolean:
		return value{tag, strconv.FormatBool(g.oneIn(2))}
	case connect.TypeFloat32, connect.TypeFloat64:
		return value{tag, pick(g, pick(g, floats...), fmt.Sprintf("%.*e", g.IntN(17), g.NormFloat64()*pick(g, 1, 1e-6, 1e5, 1e12)))}
	}
	bits, _ := strconv.Atoi(strings.TrimPrefix(tag, "int"))
	if bits == 64 && g.oneIn(2) {
		return value{tag, fmt.Sprint(g.millis())}
	}
	return value{tag, fmt.Sprint(int64(g.Uint64()) >> (63 - g.IntN(bits)))}
}

func (g generator) scalarType() connect.Type {
	return pick(g, connect.TypeString, connect.TypeString, connect.TypeInt64, connect.TypeInt64, connect.TypeInt32, connect.TypeInt16,
		connect.TypeInt8, connect.TypeFloat32, connect.TypeFloat64, connect.TypeBoolean, connect.TypeBytes)
}

func (g generator) schema(depth int) *schema {
	s := &schema{Type: g.scalarType()}
	switch n := g.IntN(20); {
	case n < 2 && depth > 0:
		return g.structSchema(depth - 1)
	case n == 2 && depth > 0:
		s = &schema{Type: connect.TypeArray, Values: g.schema(depth - 1)}
	case n == 3 && depth > 0:
		s = &schema{Type: connect.TypeMap, Keys: &schema{Type: pick(g, connect.TypeString, connect.TypeInt32)}, Values: g.schema(depth - 1)}
	case n == 4:
		s = &schema{Type: connect.TypeBytes, Name: connect.LogicalDecimal, Version: 1, Scale: pick(g, "0", "2", "8", "-2")}
	case n == 5:
		s = &schema{Type: connect.TypeInt32, Name: pick(g, connect.LogicalDate, connect.LogicalTime), Version: 1}
	case n == 6:
		s = &schema{Type: connect.TypeInt64, Name: connect.LogicalTimestamp, Version: 1}
	case n == 7:
		s.Name, s.Doc = "com.example.Thing", `A "thing".`
	}
	if g.oneIn(5) && s.Values == nil {
		s.Default = g.valueOf(s)
	}
	s.Optional = g.oneIn(2)
	return s
}

func (g generator) structSchema(depth int) *schema {
	s := &schema{Type: connect.TypeStruct, Optional: g.oneIn(3), Name: pick(g, "", "Order"), Version: g.IntN(2)}
	for _, name := range g.names(6) {
		field := g.schema(depth)
		field.Field = name
		s.Fields = append(s.Fields, field)
	}
	return s
}

func (g generator) valueOf(s *schema) value {
	switch {
	case (s.Optional || s.Default != nil && s.Field != "") && g.oneIn(4):
		return nil
	case s.Name == connect.LogicalDecimal:
		scale, _ := strconv.Atoi(s.Scale)
		return value{"decimal", fmt.Sprintf("%sE%d", pick(g, "0", "1", "128", "-128", "-129", "150", "123456789012345678901234"), -scale)}
	case s.Name == connect.LogicalDate:
		return value{"time", fmt.Sprint(g.millis() / java.MillisPerDay * java.MillisPerDay)}
	case s.Name == connect.LogicalTime:
		return value{"time", fmt.Sprint(g.Int64N(java.MillisPerDay))}
	case s.Name == connect.LogicalTimestamp:
		return value{"time", fmt.Sprint(g.millis())}
	case s.Type == connect.TypeStruct:
		v := value{"struct"}
		for _, field := range s.Fields {
			v = append(v, g.valueOf(field))
		}
		return v
	case s.Type == connect.TypeArray:
		return g.list(func() value { return g.valueOf(s.Values) })
	case s.Type == connect.TypeMap:
		return g.mapOf(3, s.Keys.Type, func() value { return g.valueOf(s.Values) })
	}
	return g.scalar(s.Type)
}

func (g generator) list(item func() value) value {
	v := value{"list"}
	for range g.IntN(3) {
		v = append(v, item())
	}
	return v
}

func (g generator) mapOf(most int, keys connect.Type, item func() value) value {
	v := value{"map"}
	for i, name := range g.names(most) {
		if keys == connect.TypeString {
			v = append(v, value{"string", name}, item())
		} else {
			v = append(v, value{"int32", strconv.Itoa(40 - 7*i)}, item())
		}
	}
	return v
}

func (g generator) schemaless(depth int) value {
	item := func() value { return g.schemaless(depth - 1) }
	switch n := g.IntN(40); {
	case n < 3:
		return nil
	case n < 6 && depth > 0:
		return g.list(item)
	case n < 10 && depth > 0:
		return g.mapOf(3, connect.TypeString, item)
	case n == 10 && depth > 0:
		return g.mapOf(3, connect.TypeInt32, item)
	case n == 11 && g.oneIn(3):
		return pick(g, value{"time", fmt.Sprint(g.millis())}, value{"decimal", "1.50"})
	}
	return g.scalar(g.scalarType())
}

// anyData is of any shape; fieldData has fields.
func (g generator) anyData() data {
	if g.oneIn(3) {
		return data{Is: g.schemaless(2)}
	}
	s := g.schema(2)
	return data{Schema: s, Is: g.valueOf(s)}
}

func (g generator) fieldData() data {
	if g.oneIn(2) {
		return data{Is: g.mapOf(pick(g, 4, 4, len(fieldNames)), connect.TypeString, func() value { return g.schemaless(1) })}
	}
	s := g.structSchema(2)
	return data{Schema: s, Is: g.valueOf(s)}
}

// fieldOf mostly names a field that d has.
func (g generator) fieldOf(d data) string {
	switch {
	case g.oneIn(8):
	case d.Schema != nil && len(d.Schema.Fields) > 0:
		return pick(g, d.Schema.Fields...).Field
	case len(d.Is) > 1 && d.Is[0] == "map":
		return d.Is[1+2*g.IntN(len(d.Is)/2)].(value)[1].(string)
	}
	return pick(g, fieldNames...)
}

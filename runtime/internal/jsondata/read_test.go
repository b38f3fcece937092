package jsondata

import (
	"fmt"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/connect"
)

// Package parity compares sound input with Java's reading. These are the rest.

func read(schemaText, text string, rules Rules) (any, error) {
	schema, err := ParseSchema(schemaText)
	if err != nil {
		return nil, err
	}
	value, err := new(Parser).Parse([]byte(text))
	if err != nil {
		return nil, err
	}
	d, err := schema.Read(value, rules)
	return d.Value, err
}

const (
	cents = `{"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}}`
	order = `{"type":"struct","fields":[{"field":"items","type":"array","items":{"type":"struct","fields":[{"field":"n","type":"int8"}]}}]}`
)

func TestAValueIsKeptOrRefused(t *testing.T) {
	for _, c := range []struct{ schema, text, want string }{
		{`{"type":"int8"}`, `-128`, "int8 -128"},
		{`{"type":"int8"}`, `300`, "from -128 to 127"},
		{`{"type":"int32"}`, `1.20e2`, "int32 120"},
		{`{"type":"int32"}`, `1.9`, "wants an integer from"},
		{`{"type":"int32"}`, `"secret"`, "wants an integer, and the JSON has a string"},
		{`{"type":"int64"}`, `18446744073709551617`, "wants an integer from"},
		{`{"type":"int64"}`, `1e+100000000`, "wants an integer from"},
		{`{"type":"int64"}`, `1e-100000000`, "wants an integer from"},
		{`{"type":"int64"}`, `0e+100000000`, "int64 0"},
		{`{"type":"boolean"}`, `"true"`, "wants a boolean"},
		{`{"type":"string"}`, `5`, "wants a string, and the JSON has a number"},
		{`{"type":"string"}`, `null`, "requires a value"},
		{`{"type":"double"}`, `"NaN"`, "float64 NaN"},
		{`{"type":"double"}`, `[]`, "wants a number, and the JSON has an array"},
		{`{"type":"float"}`, `"-Infinity"`, "float32 -Inf"},
		{`{"type":"float"}`, `1e50`, "too large"},
		{`{"type":"bytes"}`, `"secret!"`, "base64"},
		{`{"type":"int32","name":"org.apache.kafka.connect.data.Time"}`, `86400001`, "from 0 to 86400000"},
		{cents, `1.5`, "connect.Decimal 1.50"},
		{cents, `1.505`, "connect.Decimal 1.505"},
		{cents, `1e+100000000`, "connect.Decimal 1e+100000000"},
		{cents, `"/38="`, "connect.Decimal -1.29"},
		{cents, `""`, "must have from 1"},
		{order, `{"items":[{"n":1},{"n":true}]}`, `field "items.1.n": the schema wants an integer`},
		{order, `{"items":[{}]}`, `field "items.0.n": the schema requires a value`},
		{order, `{"items":[],"more":"secret"}`, `field "more": the schema lacks it: add it there, or set unknown.fields=drop`},
		{`{"type":"map","keys":{"type":"int8"},"values":{"type":"int8"}}`, `[[1,2],[3,4],[1,5]]`, "[{1 5} {3 4}]"},
		{`{"type":"map","keys":{"type":"int8"},"values":{"type":"int8"}}`, `[[1]]`, "[key, value] pair"},
		{`{"type":"object"}`, `{}`, `"type" must be boolean`},
		{`{"type":"array"}`, `[]`, `"items" must be a schema`},
		{`{"type":"struct","fields":[{"type":"int8"}]}`, `{}`, "field number 1 needs its name"},
		{`{"type":"struct","fields":[{"field":"a","type":"int8","default":"x"}]}`, `{}`, `field "a": its default: the schema wants an integer`},
	} {
		value, err := read(c.schema, c.text, Rules{})
		got := fmt.Sprintf("%T %v", value, value)
		if d, ok := value.(connect.Decimal); ok {
			got = fmt.Sprintf("%T %s", d, AppendDecimal(nil, d))
		}
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) || strings.Contains(got, "secret") {
			t.Errorf("%s as %s: got %s, want %s", c.text, c.schema, got, c.want)
		}
	}
	if _, err := read(order, `{"items":[],"more":1}`, Rules{DropUnknown: true}); err != nil {
		t.Error(err)
	}
}

func TestASmallTextCannotStandForAHugeValue(t *testing.T) {
	several := func(n int, item string) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }
	var fields []string
	for i := range 2000 {
		fields = append(fields, fmt.Sprintf(`{"field":"f%d","type":"int8","optional":true}`, i))
	}
	long, defaults := strings.Repeat("x", 100_000), `{"type":"int8","default":1}`
	for range 10 {
		defaults = `{"type":"array","items":` + defaults + `,"default":` + several(100, "null") + `}`
	}
	for name, c := range map[string]struct{ items, item string }{
		"many fields":     {`{"type":"struct","fields":[` + strings.Join(fields, ",") + `]}`, "{}"},
		"a long name":     {`{"type":"struct","fields":[{"type":"int8","optional":true,"field":"` + long + `"}]}`, "{}"},
		"a long default":  {`{"type":"string","default":"` + long + `"}`, "null"},
		"nested defaults": {defaults, "null"},
	} {
		var err error
		used := allocated(func() {
			_, err = read(`{"type":"array","items":`+c.items+`}`, several(10_000, c.item), Rules{UseDefaults: true})
		})
		if err == nil || !strings.Contains(err.Error(), "limit of 1000000 values") || used > 40<<20 {
			t.Errorf("%s: got %.200v with %d bytes", name, err, used)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(order, `{"items":[{"n":1}]}`)
	f.Add(cents, `1.5e3`)
	f.Add(`{"type":"map","keys":{"type":"bytes"},"values":{"type":"float","default":1,"optional":true}}`, `[["AA==",null],["AA==",2]]`)
	f.Fuzz(func(t *testing.T, schemaText, text string) {
		schema, _ := ParseSchema(schemaText)
		value, err := read(schemaText, text, Rules{UseDefaults: true})
		if err == nil && schema != nil && value == nil && !schema.Connect().Optional {
			t.Fatal("a required value is null")
		}
		if s, ok := value.(*connect.Struct); ok && err == nil && len(s.Values) != len(schema.Connect().Fields) {
			t.Fatalf("got %d values for %d fields", len(s.Values), len(schema.Connect().Fields))
		}
	})
}

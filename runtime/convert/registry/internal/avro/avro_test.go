package avro

import (
	"encoding/hex"
	"math/big"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/convert"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) || len(err.Error()) > 2000 {
		t.Fatalf("got error %.2100v, want a short one with %q", err, part)
	}
}

// configure takes settings as "key=value key=value".
func configure(t testing.TB, declare func(*connect.Config), settings string) {
	t.Helper()
	config := map[string]string{}
	for pair := range strings.FieldsSeq(settings) {
		key, value, _ := strings.Cut(pair, "=")
		config[key] = value
	}
	check(t, connect.Parse(declare, config, nil).Err())
}

func newFormat(t testing.TB, settings string) format.Format {
	f := New()
	configure(t, f.Declare, settings)
	return f
}

func write(f format.Format, schema string, d connect.Data) ([]byte, error) {
	parsed, err := f.Parse(&format.Text{Schema: schema})
	if err != nil {
		return nil, err
	}
	encoder, err := parsed.Encoder(d.Schema)
	if err != nil {
		return nil, err
	}
	return encoder.Append(nil, d)
}

func read(f format.Format, schema string, payload []byte) (connect.Data, error) {
	parsed, err := f.Parse(&format.Text{Schema: schema})
	if err != nil {
		return connect.Data{}, err
	}
	decoder, err := parsed.Decoder(nil, 0)
	if err != nil {
		return connect.Data{}, err
	}
	return decoder.Decode(payload)
}

func asJSON(t testing.TB, settings string, d connect.Data) (string, error) {
	c := convert.JSON()
	configure(t, c.Declare, "decimal.format=NUMERIC "+settings)
	b, err := c.Encode(t.Context(), &connect.Conversion{}, d)
	return string(b), err
}

func payloadJSON(t *testing.T, d connect.Data) string {
	t.Helper()
	text, err := asJSON(t, "schemas.enable=false replace.null.with.default=false", d)
	check(t, err)
	return text
}

func record(name string, fields ...string) string {
	return `{"type":"record","name":"` + name + `","fields":[` + strings.Join(fields, ",") + `]}`
}

func member(name, typ string) string { return `{"name":"` + name + `","type":` + typ + `}` }

func arrayOf(items string) string { return `{"type":"array","items":` + items + `}` }

// structOf takes names and schemas in turn.
func structOf(name string, fields ...any) *connect.Schema {
	s := &connect.Schema{Type: connect.TypeStruct, Name: name}
	for i := 0; i < len(fields); i += 2 {
		s.Fields = append(s.Fields, connect.SchemaField{Name: fields[i].(string), Schema: fields[i+1].(*connect.Schema)})
	}
	return s
}

func valueOf(s *connect.Schema, values ...any) *connect.Struct {
	return &connect.Struct{Schema: s, Values: values}
}

// These cases are what the comparison with Confluent's release 7.0.1 cannot reach, and a few that it does.
func TestSchemaAndBytes(t *testing.T) {
	long, text := &connect.Schema{Type: connect.TypeInt64}, &connect.Schema{Type: connect.TypeString}
	inner, equal, other := structOf("", "a", long), structOf("", "a", long), structOf("", "b", long)
	unnamed := structOf("", "x", inner, "y", equal, "z", other)
	pairs := func(values *connect.Schema) *connect.Schema {
		return &connect.Schema{Type: connect.TypeMap, Keys: long, Values: values}
	}
	twoMaps := structOf("R", "x", pairs(long), "y", pairs(text))
	one := func(key, value any) *connect.Map {
		return &connect.Map{Entries: []connect.MapEntry{{Key: key, Value: value}}}
	}
	fallback := structOf("R", "s", &connect.Schema{Type: connect.TypeString, Optional: true, Default: "d"})
	const withFallback = `{"type":"record","name":"R","fields":[{"name":"s","type":["string","null"],"default":"d"}]}`
	odd := structOf("1.a-b", "é *", long)
	for name, c := range map[string]struct {
		settings     string
		schema       *connect.Schema
		value        any
		text, binary string
	}{
		"structs with no name": {
			"", unnamed, valueOf(unnamed, valueOf(inner, int64(1)), valueOf(equal, int64(2)), valueOf(other, int64(3))),
			`{"type":"record","name":"ConnectDefault","namespace":"io.confluent.connect.avro","fields":[` +
				member("x", record("ConnectDefault2", member("a", `"long"`))) + "," + member("y", `"ConnectDefault2"`) + "," +
				member("z", record("ConnectDefault3", member("b", `"long"`))) + "]}", "020406",
		},
		"two maps of pairs": {
			"connect.meta.data=false", twoMaps, valueOf(twoMaps, one(int64(1), int64(2)), one(int64(3), "a")),
			record("R", member("x", arrayOf(`{"type":"record","name":"MapEntry","namespace":"io.confluent.connect.avro","fields":[`+
				`{"name":"key","type":"long"},{"name":"value","type":"long"}]}`)),
				member("y", arrayOf(`{"type":"record","name":"MapEntry2","namespace":"io.confluent.connect.avro","fields":[`+
					`{"name":"key","type":"long"},{"name":"value","type":"string"}],"connect.internal.type":"MapEntry"}`))), "020204000206026100",
		},
		"optional keys": {
			"allow.optional.map.keys=true", &connect.Schema{Type: connect.TypeMap, Keys: connect.OptionalString, Values: long}, one("a", int64(1)),
			`{"type":"map","values":"long"}`, "0202610200",
		},
		"null as its default": {"connect.meta.data=false", fallback, valueOf(fallback, nil), withFallback, "000264"},
		"null as null":        {"connect.meta.data=false ignore.default.for.nullables=true", fallback, valueOf(fallback, nil), withFallback, "02"},
		"scrubbed names": {
			"connect.meta.data=false scrub.invalid.names=true", odd, valueOf(odd, int64(1)),
			`{"type":"record","name":"a_b","namespace":"x1","fields":[{"name":"_C3_A9__","type":"long"}]}`, "02",
		},
		"plain bytes":    {"", &connect.Schema{Type: connect.TypeBytes}, []byte{7, 8}, `"bytes"`, "0708"},
		"optional bytes": {"", connect.OptionalBytes, []byte{7, 8}, `["null","bytes"]`, "02040708"},
		"a short decimal in a fixed": {
			"connect.meta.data=false",
			&connect.Schema{Type: connect.TypeBytes, Name: connect.LogicalDecimal, Parameters: connect.Fields{{Name: "scale", Value: "1"}, {Name: fixedSizeParam, Value: "3"}}},
			connect.Decimal{Unscaled: big.NewInt(-2), Scale: 1},
			`{"type":"fixed","name":"Decimal","namespace":"org.apache.kafka.connect.data","size":3,"scale":1,"precision":64,"logicalType":"decimal"}`, "fffffe",
		},
		"schemaless": {"", nil, []any{nil, one("k", []byte{1})}, printSchema(anythingSchema(), false), ""},
	} {
		t.Run(name, func(t *testing.T) {
			f, d := newFormat(t, c.settings), connect.Data{Schema: c.schema, Value: c.value}
			printed, err := f.Print(c.schema)
			check(t, err)
			if printed.Schema != c.text {
				t.Fatalf("got\n%s, want\n%s", printed.Schema, c.text)
			}
			payload, err := write(f, c.text, d)
			check(t, err)
			if got := hex.EncodeToString(payload); c.binary != "" && got != c.binary {
				t.Errorf("wrote %s, want %s", got, c.binary)
			}
			back, err := read(f, c.text, payload)
			check(t, err)
			if got, want := payloadJSON(t, back), payloadJSON(t, d); got != want && c.schema != odd && c.schema != fallback {
				t.Errorf("read %s, want %s", got, want)
			}
		})
	}
}

func TestAnIllegalNameIsRefusedWithItsFix(t *testing.T) {
	_, err := New().Print(structOf("R", "in", structOf("S", "e-mail", connect.OptionalString)))
	wantError(t, err, `field "in.e-mail": an Avro name has only letters, digits and _, and starts with no digit: rename it, or set the converter's scrub.invalid.names=true`)
}

func TestUnionsAndEnumsAreReadAndWrittenAgain(t *testing.T) {
	const enum = `{"type":"enum","name":"E","namespace":"n","symbols":["Z","A"]}`
	for _, c := range []struct{ settings, schema, payload, want string }{
		{"", `["int","null",` + enum + `]`, "\x04\x02", `{"int":null,"E":"A"}`},
		{"enhanced.avro.schema.support=true", `["string",` + enum + `]`, "\x02\x02", `{"string":null,"n.E":"A"}`},
		{"enhanced.avro.schema.support=true", `[` + enum + `,"string"]`, "\x02\x02A", `{"n.E":null,"string":"A"}`},
		{"generalized.sum.type.support=true", `["null","string",` + enum + `]`, "\x04\x00", `{"connect_union_field_1":null,"connect_union_field_2":"Z"}`},
		{"", `["int"]`, "\x00\x02", `1`},
		{"flatten.singleton.unions=false", `["int"]`, "\x00\x02", `{"int":1}`},
	} {
		f := newFormat(t, c.settings)
		d, err := read(f, c.schema, []byte(c.payload))
		check(t, err)
		if got := payloadJSON(t, d); got != c.want {
			t.Errorf("%s: read %s, want %s", c.schema, got, c.want)
		}
		schemas := []string{c.schema}
		if c.settings != "" {
			printed, err := f.Print(d.Schema)
			check(t, err)
			schemas = append(schemas, printed.Schema)
		}
		for _, schema := range schemas {
			if again, err := write(f, schema, d); err != nil || string(again) != c.payload {
				t.Errorf("%s: wrote %q (%v), want %q", schema, again, err, c.payload)
			}
		}
	}
}

func TestAnInvalidDefaultIsIgnored(t *testing.T) {
	d, err := read(New(), record("R", `{"name":"a","type":"int","default":null}`, `{"name":"b","type":"int","default":2}`), []byte{2, 2})
	check(t, err)
	if a, b := d.Schema.Fields[0].Schema.Default, d.Schema.Fields[1].Schema.Default; a != nil || b != int32(2) {
		t.Errorf("the defaults are %v and %v", a, b)
	}
}

func TestAMapOfPairsTakesNoDefaultFromItsFields(t *testing.T) {
	d, err := read(New(), arrayOf(record(entryRecord, member("key", `"int"`), `{"name":"value","type":"int","default":2}`)), []byte{0})
	check(t, err)
	if values := d.Schema.Values; d.Schema.Type != connect.TypeMap || values.Default != nil || values.Parameters != nil {
		t.Errorf("read a %s of %+v", d.Schema.Type, values)
	}
}

func TestReferences(t *testing.T) {
	const enum = `{"type":"enum","name":"n.E","symbols":["A","B"]}`
	shared := format.Reference{Name: "n.E", Text: &format.Text{Schema: enum}}
	inner := format.Reference{Name: "n.In", Text: &format.Text{Schema: record("n.In", member("e", `"E"`)), References: []format.Reference{shared}}}
	text := &format.Text{Schema: record("R", member("in", `"n.In"`), member("e", `"n.E"`)), References: []format.Reference{inner, shared}}
	parsed, err := New().Parse(text)
	check(t, err)
	decoder, err := parsed.Decoder(nil, 3)
	check(t, err)
	d, err := decoder.Decode([]byte{2, 0})
	check(t, err)
	if got := payloadJSON(t, d); got != `{"in":{"e":"B"},"e":"A"}` || d.Schema.Version != 3 || parsed.Name(nil) != "R" {
		t.Errorf("read %s, of %s version %d", got, parsed.Name(nil), d.Schema.Version)
	}
	text.References = nil
	_, err = New().Parse(text)
	wantError(t, err, `field "in": type "n.In" is not defined`)
}

func TestEqualIgnoresOnlySpelling(t *testing.T) {
	const schema = `{"type":"record","name":"n.R","fields":[{"name":"a","type":"int"},{"name":"b","type":"int"},
		{"name":"f","type":{"type":"float","connect.default":1.2952949E12},"default":2.0E23}],"p":{"x":1,"y":2}}`
	first, err := New().Parse(&format.Text{Schema: schema})
	check(t, err)
	for _, c := range []struct {
		old, new string
		equal    bool
	}{
		{`"n.R"`, ` "R", "namespace": "n"`, true},
		{`"int"`, `{"type":"int"}`, true},
		{`"x":1,"y":2`, `"y":2,"x":1`, true},
		{`1.2952949E12`, `1.29529492E12`, true},
		{`2.0E23`, `1.9999999999999998E23`, true},
		{`2.0E23`, `2.00000001E23`, false},
		{`"x":1`, `"x":2`, false},
		{`"int"`, `"long"`, false},
		{`"int"`, `"int","doc":"d"`, false},
		{`"a","type":"int"},{"name":"b"`, `"b","type":"int"},{"name":"a"`, false},
	} {
		second, err := New().Parse(&format.Text{Schema: strings.Replace(schema, c.old, c.new, 1)})
		check(t, err)
		if first.Equal(second) != c.equal {
			t.Errorf("with %s for %s, Equal is %v", c.new, c.old, !c.equal)
		}
	}
}

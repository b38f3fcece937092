package jsonschema

import (
	"context"
	"fmt"
	"math/big"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/convert"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
	"github.com/penstock-connect/penstock/runtime/internal/jsondata"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func configured(settings ...string) format.Format {
	f, values := New(), map[string]string{}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		values[key] = value
	}
	return must(f, connect.Parse(f.Declare, values, nil).Err())
}

// connectSchema reads JsonConverter's form of a schema.
func connectSchema(text string) *connect.Schema { return must(jsondata.ParseSchema(text)).Connect() }

func decode(text *format.Text, payload string, settings ...string) (connect.Data, error) {
	s, err := configured(settings...).Parse(text)
	if err != nil {
		return connect.Data{}, err
	}
	return must(s.Decoder(nil, 0)).Decode([]byte(payload))
}

// shown gives an error's text, or data as JsonConverter writes it, with no quotes.
func shown(d connect.Data, err error) string {
	if err != nil {
		return "error: " + err.Error()
	}
	return strings.ReplaceAll(string(must(convert.JSON().Encode(context.Background(), nil, d))), `"`, "")
}

func TestPrint(t *testing.T) {
	for _, c := range []struct{ schema, want, setting string }{
		{`{"type":"int8"}`, `{"type":"integer","connect.type":"int8"}`, ""},
		{`{"type":"string","optional":true,"doc":"d","default":"x"}`, `{"oneOf":[{"type":"null"},{"type":"string","description":"d","default":"x"}]}`, ""},
		{
			`{"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","version":1,"parameters":{"scale":"2"}}`,
			`{"type":"number","title":"org.apache.kafka.connect.data.Decimal","connect.version":1,"connect.type":"bytes","connect.parameters":{"scale":"2"}}`,
			"decimal.format=numeric",
		},
		{
			`{"type":"struct","fields":[{"field":"b","type":"boolean"},{"field":"a","type":"double","optional":true}]}`,
			`{"type":"object","properties":{"a":{"connect.index":1,"oneOf":[{"type":"null"},{"type":"number","connect.type":"float64"}]},` +
				`"b":{"type":"boolean","connect.index":0}},"additionalProperties":false}`,
			"object.additional.properties=false",
		},
		{`{"type":"map","keys":{"type":"string"},"values":{"type":"string"}}`, `{"type":"object","connect.type":"map","additionalProperties":{"type":"string"}}`, ""},
		{
			`{"type":"map","keys":{"type":"boolean"},"values":{"type":"string"}}`,
			`{"type":"array","connect.type":"map","items":{"type":"object","properties":{"value":{"type":"string","connect.index":1},"key":{"type":"boolean","connect.index":0}}}}`, "",
		},
		{`{"type":"string","parameters":{"io.confluent.connect.json.Enum":"","io.confluent.connect.json.Enum.A":"A"}}`, `{"enum":["A"]}`, ""},
	} {
		if got := must(configured(c.setting).Print(connectSchema(c.schema))).Schema; got != c.want {
			t.Errorf("got  %s\nwant %s", got, c.want)
		}
	}
	cyclic := &connect.Schema{Type: connect.TypeStruct}
	cyclic.Fields = []connect.SchemaField{{Name: "a", Schema: cyclic}, {Name: "b", Schema: cyclic}}
	for s, want := range map[*connect.Schema]string{cyclic: "recursive", nil: "use.latest.version"} {
		if _, err := New().Print(s); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// randomData returns a schema, and a maker of its values.
func randomData(r *rand.Rand, depth int) (*connect.Schema, func() any) {
	s := &connect.Schema{Optional: r.IntN(3) == 0}
	var value func() any
	switch choice := r.IntN(7 + 5*min(depth, 1)); choice {
	case 0:
		s.Type, value = connect.TypeInt16, func() any { return int16(r.Int()) }
	case 1:
		s.Type, value = connect.TypeFloat32, func() any { return float32(r.NormFloat64() * 1e10) }
	case 2:
		s.Type, value = connect.TypeFloat64, func() any { return r.NormFloat64() }
	case 3:
		s.Type, s.Doc, value = connect.TypeString, "\"é\n", func() any { return fmt.Sprint("\x00😀", r.Int()) }
	case 4:
		s.Type, value = connect.TypeBytes, func() any { return []byte{byte(r.Int())} }
	case 5:
		s.Type, s.Name, s.Version = connect.TypeInt64, connect.LogicalTimestamp, 1
		value = func() any { return time.UnixMilli(r.Int64N(1 << 50)) }
	case 6:
		s.Type, s.Name, s.Parameters = connect.TypeBytes, connect.LogicalDecimal, connect.Fields{{Name: "scale", Value: "3"}}
		value = func() any { return connect.Decimal{Unscaled: big.NewInt(-r.Int64()), Scale: 3} }
	case 7, 8, 9:
		var item func() any
		s.Values, item = randomData(r, depth-1)
		s.Type, value = connect.TypeArray, func() any { return []any{item(), item()} }
		if choice > 7 {
			s.Type, s.Keys = connect.TypeMap, &connect.Schema{Type: connect.TypeString, Optional: choice == 9}
			value = func() any {
				return &connect.Map{Entries: []connect.MapEntry{{Key: "k", Value: item()}}, KeepOrder: true}
			}
		}
	default:
		var makers []func() any
		for i := range r.IntN(5) {
			field, maker := randomData(r, depth-1)
			s.Fields, makers = append(s.Fields, connect.SchemaField{Name: fmt.Sprint(r.IntN(99), "/", i), Schema: field}), append(makers, maker)
		}
		s.Type, value = connect.TypeStruct, func() any {
			values := make([]any, len(makers))
			for i := range values {
				values[i] = makers[i]()
			}
			return &connect.Struct{Schema: s, Values: values}
		}
	}
	if r.IntN(5) == 0 {
		s.Default = value()
	}
	return s, func() any {
		if s.Optional && r.IntN(3) == 0 {
			return nil
		}
		return value()
	}
}

func TestRoundTrip(t *testing.T) {
	for seed := range uint64(500) {
		f := configured("ignore.default.for.nullables=true", "decimal.format="+[]string{"BASE64", "NUMERIC"}[seed%2])
		s, value := randomData(rand.New(rand.NewPCG(seed, 0)), 4)
		parsed, want := must(f.Parse(must(f.Print(s)))), connect.Data{Schema: s, Value: value()}
		payload := must(must(parsed.Encoder(s)).Append(nil, want))
		if got, err := must(parsed.Decoder(nil, 0)).Decode(payload); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d:\ngot  %s\nwant %s", seed, shown(got, err), shown(want, nil))
		}
	}
}

const animals = `{"oneOf":[{"properties":{"kind":{"const":"cat"}}},{"properties":{"kind":{"const":"dog"}}},
	{"properties":{"kind":{"const":"dog"},"tricks":{"type":"integer"}}}]}`

func TestRead(t *testing.T) {
	const person = `{"type":"object","required":["a"],"properties":{"a":{"type":"integer"},"b":{"type":"number"},"c":{"type":"string","default":"d"}}}`
	for _, c := range []struct{ schema, payload, want string }{
		{person, `{"b":2,"a":1,"other":3}`, "{type:double,optional:false,field:b}"},
		{person, `{"b":2,"a":1,"other":3}`, "payload:{a:1,b:2.0,c:d}"},
		{person, `{"a":1}`, "{type:double,optional:true,field:b}"},
		{person, `{"b":1}`, `error: field "a": the schema requires it`},
		{person, `{"a":1.5}`, `error: field "a": the schema wants an integer`},
		{person, `{"a":null}`, `error: field "a": the schema does not allow null`},
		{person, `[]`, "error: the schema wants an object"},
		{`{"type":["string","null"],"title":"t"}`, `null`, "{type:string,optional:true,name:t},payload:null"},
		{`{"type":["string","integer"]}`, `5`, "OneOf.field.0:null,io.confluent.connect.json.OneOf.field.1:5}"},
		{`{"anyOf":[{"type":"string"},{"type":"integer"}]}`, `true`, "error: the value fits none"},
		{animals, `{"kind":"dog"}`, "field.1:{kind:dog}"},
		{animals, `{"kind":"dog","tricks":2}`, "field.2:{kind:dog,tricks:2}"},
		{`{"allOf":[{"$ref":"#/$defs/a~1b"},{"properties":{"y":{"type":"string"}}}],"$defs":{"a/b":{"properties":{"x":{"type":"boolean"}}}}}`, `{"x":true,"y":""}`, "payload:{x:true,y:}"},
		{`{"enum":["A"]}`, `"A"`, "io.confluent.connect.json.Enum.A:A"},
		{`{"type":"object","additionalProperties":{"type":"integer"}}`, `{"k":1}`, "type:map"},
		{`{"properties":{"any":{}}}`, `{"any":[1.50],"other":1}`, "{schema:null,payload:{any:[1.50],other:1}}"},
		{`{"type":"integer","default":"unfit"}`, `1`, "{type:int64,optional:false}"},
		{`{"type":"string","title":"org.apache.kafka.connect.data.Date"}`, `"x"`, "{type:string,optional:false},payload:x"},
		{`{"type":"text"}`, `1`, "not a type"},
	} {
		if got := shown(decode(&format.Text{Schema: c.schema}, c.payload)); !strings.Contains(got, c.want) {
			t.Errorf("%s under %s:\ngot  %s\nwant %s", c.payload, c.schema, got, c.want)
		}
	}
}

func TestUnionIsWrittenAsItWasRead(t *testing.T) {
	f, payload := New(), `{"kind":"dog","tricks":2}`
	d := must(decode(&format.Text{Schema: animals}, payload))
	for _, text := range []*format.Text{{Schema: animals}, must(f.Print(d.Schema))} {
		if got, err := must(must(f.Parse(text)).Encoder(d.Schema)).Append(nil, d); string(got) != payload {
			t.Errorf("got %s, %v", got, err)
		}
	}
}

func TestWriteUnderAForeignSchema(t *testing.T) {
	target := must(New().Parse(&format.Text{Schema: `{"type":"object","required":["id"],"additionalProperties":false,
		"properties":{"id":{"type":"integer"},"note":{"type":"string"},"size":{"enum":["S"]},"n":{"type":"number"}}}`}))
	for payload, want := range map[string]string{
		`{"n":1e2,"id":1}`: `{"n":1e2,"id":1}`, `{"note":""}`: "requires it", `{"id":"1"}`: "wants an integer",
		`{"id":1,"x":1}`: "does not allow this property", `{"id":1,"size":"M"}`: "enum", `{"id":1,"note":null}`: "does not allow null",
	} {
		got, err := must(target.Encoder(nil)).Append([]byte("id"), connect.Data{Value: must(new(jsondata.Parser).Parse([]byte(payload)))})
		if string(got) != "id"+want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %s, %v; want %s", payload, got, err, want)
		}
	}
	s := connectSchema(`{"type":"struct","fields":[{"field":"note","type":"string","optional":true},{"field":"id","type":"int8"}]}`)
	if got, err := must(target.Encoder(s)).Append(nil, connect.Data{Schema: s, Value: &connect.Struct{Schema: s, Values: []any{nil, int8(1)}}}); string(got) != `{"id":1}` {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestEqual(t *testing.T) {
	parse := func(text string) format.Schema { return must(New().Parse(&format.Text{Schema: text})) }
	own := parse(`{"type":"number","default":10.0,"enum":[10,2]}`)
	for text, want := range map[string]bool{
		`{ "enum":[2,1e1], "default":10, "type":"numbe\u0072" }`:  true,
		`{"type":"number","default":1,"enum":[10,2]}`:             false,
		`{"type":"number","default":"10","enum":[10,2]}`:          false,
		`{"type":"number","default":10,"enum":[10,2],"title":""}`: false,
	} {
		if own.Equal(parse(text)) != want {
			t.Errorf("%s: want %t", text, want)
		}
	}
}

func TestRefLeadsOnlyToReferences(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a $ref was fetched") }))
	defer server.Close()
	for _, ref := range []string{server.URL + "/a.json", "file://" + t.TempDir() + "/a.json", "a.json"} {
		if got := shown(decode(&format.Text{Schema: `{"$ref":"` + ref + `"}`}, "1")); !strings.Contains(got, "register it as a reference") {
			t.Errorf("%s: got %s", ref, got)
		}
	}
	inner := &format.Text{Schema: `{"definitions":{"a":{"$ref":"#/definitions/b"},"b":{"type":"integer"}}}`}
	for _, name := range []string{"a.json", server.URL + "/a.json"} {
		text := &format.Text{Schema: `{"$id":"` + server.URL + `/root.json","$ref":"a.json#/definitions/a"}`, References: []format.Reference{{Name: name, Text: inner}}}
		if got := shown(decode(text, "1")); !strings.Contains(got, "int64") {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

// doubling returns a schema in which each of n levels uses the next twice.
func doubling(n int, level string) string {
	var definitions string
	for i := range n {
		definitions += fmt.Sprintf(`"%d":%s,`, i, strings.ReplaceAll(level, "NEXT", fmt.Sprintf(`{"$ref":"#/d/%d"}`, i+1)))
	}
	return fmt.Sprintf(`{"type":"array","items":{"$ref":"#/d/0"},"d":{%s"%d":{"type":"integer","default":1}}}`, definitions, n)
}

func TestHostileInputIsRefused(t *testing.T) {
	const twoFields = `{"properties":{"a":NEXT,"b":NEXT},"default":{}}`
	for _, c := range []struct{ schema, payload, want string }{
		{`{"$ref":"#"}`, "1", "recursive"},
		{`{"properties":{"next":{"oneOf":[{"type":"null"},{"$ref":"#"}]}}}`, "{}", "recursive"},
		{`{"allOf":[{"$ref":"#/d/a"}],"d":{"a":{"$ref":"#/d/b"},"b":{"$ref":"#/d/a"}}}`, "1", "recursive"},
		{`{"$ref":"#/nowhere"}`, "1", "leads nowhere"},
		{strings.Repeat(`{"items":`, 900) + "{}" + strings.Repeat("}", 900), "1", "256 deep"},
		{strings.Repeat(`{"items":`, 100_000), "1", "1000 levels"},
		{doubling(60, `{"allOf":[NEXT,NEXT]}`), "[]", "parts"},
		{doubling(60, twoFields), "[]", "parts"},
		{doubling(10, twoFields), "[" + strings.Repeat("{},", 10_000) + "{}]", "limit"},
		{doubling(10, `{"oneOf":[NEXT,NEXT]}`), `["x"]`, "fits none"},
		{"{}", strings.Repeat("[", 100_000), "1000 levels"},
	} {
		if _, err := decode(&format.Text{Schema: c.schema}, c.payload); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%.100s: got %.200v, want %q", c.schema, err, c.want)
		}
	}
	deep := []any{nil}
	deep[0] = deep
	if _, err := must(must(New().Parse(&format.Text{Schema: "{}"})).Encoder(nil)).Append(nil, connect.Data{Value: deep}); err == nil {
		t.Error("an endless value was written")
	}
}

// What can be read can be written again, under the schema printed for it.
func FuzzRead(f *testing.F) {
	f.Add(animals, `{"kind":"dog"}`)
	f.Add(doubling(2, `{"properties":{"a":NEXT},"default":{}}`), `[{}]`)
	f.Add(`{"type":["array","null"],"connect.type":"map","items":{"properties":{"key":{"type":"integer"},"value":{"enum":["a"]}}}}`, `[{"key":1,"value":"a"}]`)
	f.Fuzz(func(t *testing.T, schema, payload string) {
		d, err := decode(&format.Text{Schema: schema}, payload)
		if err != nil || d.Schema == nil {
			return
		}
		f := configured("decimal.format=NUMERIC")
		text, err := f.Print(d.Schema)
		if err != nil {
			return // too deep
		}
		if _, err := must(must(f.Parse(text)).Encoder(d.Schema)).Append(nil, d); err != nil {
			t.Error(err)
		}
	})
}

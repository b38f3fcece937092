package avro

import (
	"strings"
	"testing"
	"time"

	twmb "github.com/twmb/avro"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/jsondata"
)

func parsed(t testing.TB, text string) connect.Data {
	value, err := new(jsondata.Parser).Parse([]byte(text))
	check(t, err)
	return connect.Data{Value: value}
}

func logical(base, name string) string { return `{"type":"` + base + `","logicalType":"` + name + `"}` }

const (
	money = `{"type":"bytes","logicalType":"decimal","precision":30,"scale":2}`
	suit  = `{"type":"enum","name":"Suit","symbols":["SPADES","HEARTS"]}`
	order = `{"type":"record","name":"Order","fields":[{"name":"id","type":"int"},{"name":"note","type":["null","string"]},
		{"name":"tags","type":{"type":"array","items":"string"},"default":["new"]}]}`
	events = `[{"type":"record","name":"Made","fields":[{"name":"id","type":"int"}]},{"type":"record","name":"Gone","fields":[{"name":"why","type":"string"}]}]`
)

// Another library reads the bytes, and shows them in Avro's own JSON.
func TestParsedJSONIsWrittenWithAGivenSchema(t *testing.T) {
	for _, c := range [][3]string{
		{order, `{"note":"n","id":1,"unknown":null}`, `{"id":1,"note":{"string":"n"},"tags":["new"]}`},
		{order, `{"id":1.0,"tags":[]}`, `{"id":1,"note":null,"tags":[]}`},
		{`"long"`, `1e3`, `1000`},
		{`"long"`, `-9223372036854775808`, `-9223372036854775808`},
		{`"double"`, `1.50`, `1.5`},
		{`"double"`, `0.10000000000000001`, `0.1`},
		{`"double"`, `9007199254740992`, `9007199254740992`},
		{`"float"`, `0.1`, `0.1`},
		{suit, `"HEARTS"`, `"HEARTS"`},
		{`{"type":"fixed","name":"F","size":2}`, `"aGk="`, `"hi"`},
		{`{"type":"map","values":"int"}`, `{"b":1}`, `{"b":1}`},
		{arrayOf(money), `[0.65,1]`, `["A","d"]`},
		{logical("long", "timestamp-micros"), `"1970-01-01T01:00:00.000002+01:00"`, `2`},
		{logical("long", "timestamp-millis"), `5`, `5`},
		{logical("int", "date"), `"1969-12-31"`, `-1`},
		{logical("int", "time-millis"), `"00:00:01.5"`, `1500`},
		{`["double","int","long"]`, `7`, `{"long":7}`},
		{`["int","double"]`, `7.5`, `{"double":7.5}`},
		{`["int","double"]`, `3000000000`, `{"double":3000000000}`},
		{events, `{"why":"w"}`, `{"Gone":{"why":"w"}}`},
	} {
		payload, err := write(New(), c[0], parsed(t, c[1]))
		if err != nil {
			t.Errorf("%s as %s: %v", c[1], c[0], err)
			continue
		}
		judge := twmb.MustParse(c[0])
		var value any
		check(t, judge.DecodeJSON([]byte(c[2]), &value, twmb.TaggedUnions()))
		if want, err := judge.Encode(value); err != nil || string(payload) != string(want) {
			t.Errorf("%s as %s: wrote %x, want %x (%v)", c[1], c[0], payload, want, err)
		}
	}
}

func TestWhatWouldBeLostIsRefusedWithItsPath(t *testing.T) {
	for _, c := range [][3]string{
		{order, `{"id":1,"email":"private"}`, `.email": the Avro schema has no such field`},
		{order, `{}`, `.id": it is missing`},
		{order, `{"id":null}`, `.id": null where the Avro schema wants int`},
		{order, `{"id":1,"tags":["a",2]}`, `.tags[1]": an int64 where the Avro schema wants string`},
		{order, `"private"`, `": a string where the Avro schema wants record Order`},
		{`"int"`, `2147483648`, `": the number does not fit the 32 bits`},
		{`{"type":"int","connect.type":"int8"}`, `128`, `": the number does not fit the 8 bits`},
		{`"long"`, `9223372036854775808`, `": the number has a fraction or is too large`},
		{`"long"`, `1.5`, `": the number has a fraction`},
		{`"long"`, `1e2000000000`, `": the number has a fraction or is too large`},
		{`"long"`, `"private"`, `": a string where`},
		{`"double"`, `9007199254740993`, `": an Avro double cannot hold every digit`},
		{`"double"`, `1e999`, `": an Avro double cannot hold every digit`},
		{`"double"`, `1e-999`, `": an Avro double cannot hold every digit`},
		{`"float"`, `0.123456789012`, `": an Avro float cannot hold every digit`},
		{money, `0.001`, `": the number has more decimal places`},
		{money, `1e-2000000000`, `": the number has more decimal places`},
		{money, `1e28`, `": the number has more digits than the Avro schema's precision of 30`},
		{money, `1e2000000000`, `": the number needs more than 4096 bytes`},
		{suit, `"private"`, `": the text is not a symbol of enum Suit, which has SPADES, HEARTS`},
		{`"bytes"`, `"private!"`, `": text for bytes must be base64`},
		{`{"type":"fixed","name":"F","size":3}`, `"aGk="`, `": 2 bytes where fixed F has 3`},
		{logical("long", "timestamp-millis"), `"2026-01-01T00:00:00.0001Z"`, `": timestamp-millis cannot hold this time exactly`},
		{logical("int", "date"), `"private"`, `": text for date must look like 2026-01-31`},
		{events, `{"id":1,"why":"private"}`, `.why": the Avro schema has no such field`},
		{`["null","int","string"]`, `true`, `": a boolean where the Avro schema wants [null, int, string]`},
	} {
		_, err := write(New(), record("R", member("list", arrayOf(c[0]))), parsed(t, `{"list":[`+c[1]+`]}`))
		if err == nil || !strings.HasPrefix(err.Error(), `field "list[0]`+c[2]) || strings.Contains(err.Error(), "private") {
			t.Errorf("%s as %s: %v", c[1], c[0], err)
		}
	}
	_, err := write(New(), `"string"`, connect.Text("\xff"))
	wantError(t, err, "not valid UTF-8")
}

func TestAStructIsMatchedToAGivenSchemaByName(t *testing.T) {
	at := &connect.Schema{Type: connect.TypeInt64, Name: connect.LogicalTimestamp}
	s := structOf("Other", "extra", connect.OptionalString, "at", at, "id", &connect.Schema{Type: connect.TypeInt8})
	given := record("R", member("id", `"long"`), `{"name":"new","type":"int","default":3}`, member("at", logical("long", "timestamp-micros")))
	payload, err := write(New(), given, connect.Data{Schema: s, Value: valueOf(s, nil, time.UnixMilli(1), int8(1))})
	if err != nil || string(payload) != "\x02\x06\xd0\x0f" {
		t.Errorf("wrote %x, %v", payload, err)
	}
	_, err = write(New(), given, connect.Data{Schema: s, Value: valueOf(s, "x", time.UnixMilli(1), int8(1))})
	wantError(t, err, `field "extra": the Avro schema has no such field`)
}

func TestSchemalessNumbersKeepTheirValueOrAreRefused(t *testing.T) {
	schema := printSchema(anythingSchema(), false)
	payload, err := write(New(), schema, parsed(t, `{"z":1.50,"a":[1,null,{}]}`))
	check(t, err)
	d, err := read(New(), schema, payload)
	check(t, err)
	if got := payloadJSON(t, d); got != `{"z":1.5,"a":[1,null,{}]}` {
		t.Errorf("read %s", got)
	}
	_, err = write(New(), schema, parsed(t, `{"a":{"big":12345678901234567890123}}`))
	wantError(t, err, `field "a.big": an Avro double cannot hold every digit`)
	wantError(t, err, "auto.register.schemas=false")
}

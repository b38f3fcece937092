package protobuf

import (
	"encoding/hex"
	"fmt"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
)

const imports = `import "google/protobuf/timestamp.proto"; import "google/type/date.proto"; import "google/type/timeofday.proto";
	import "confluent/type/decimal.proto"; import "google/protobuf/wrappers.proto"; import "google/protobuf/struct.proto"; `

const cents = `[(confluent.field_meta) = {doc: "why", params: [{key: "scale", value: "2"}]}]`

// message returns a file whose first message has these fields.
func message(fields string) string {
	return proto3 + imports + "message M { " + fields + " } message In { int32 n = 1; } enum E { ZERO = 0; ONE = 1; }"
}

// The bytes are worked out from Protobuf's rules of encoding.
func TestDecode(t *testing.T) {
	const proto2 = `message M { optional int32 a = 1 [default = -7]; optional bytes b = 2 [default = "\001\""]; optional group G = 3 { required int32 n = 1; } }`
	const union = `int32 a = 1; oneof pick { string s = 2; In in = 3; }`
	for _, c := range []struct{ schema, setting, payload, want string }{
		{message(`int32 a = 1; string b = 2; bytes c = 3; In d = 4; optional bool e = 5; repeated In f = 6;`), "", "", `{"a":0,"b":"","c":"","d":null,"e":null,"f":[]}`},
		{message(`sint32 a = 1; uint32 b = 2; uint64 c = 3;`), "", "0803 10ffffffff0f 18ffffffffffffffffff01", `{"a":-2,"b":4294967295,"c":-1}`},
		{message(`repeated int32 a = 1;`), "", "0a020102 0803 7801", `{"a":[1,2,3]}`},
		{message(`map<string, int32> m = 1;`), "", "0a050a017a1001 0a050a01611002 0a050a017a1003", `{"m":{"z":3,"a":2}}`},
		{message(`E a = 1; E b = 2;`), "", "0801 1009", `{"a":"ONE","b":"UNKNOWN_ENUM_VALUE_E_9"}`},
		{message(`E a = 1;`), "int.for.enums=true", "0801", `{"a":1}`},
		{message(union), "", "1200", `{"pick_0":{"s":"","in":null},"a":0}`},
		{message(union), "generate.index.for.unions=false", "", `{"pick":null,"a":0}`},
		{message(union), "flatten.unions=true", "1a020804", `{"a":0,"s":null,"in":{"n":4}}`},
		{message(`In a = 1; google.type.Date d = 2;`), "generate.struct.for.nulls=true", "", `{"a":{"n":0},"d":null}`},
		{message(`google.protobuf.Int32Value a = 1;`), "", "0a020804", `{"a":{"value":4}}`},
		{message(`google.protobuf.Int32Value a = 1; google.protobuf.Int32Value b = 2;`), "wrapper.for.nullables=true", "0a00", `{"a":0,"b":null}`},
		{message(`confluent.type.Decimal a = 1 ` + cents + `;`), "", "0a050a01f11801", `{"a":-1.50}`},
		{message(`google.type.Date d = 1; google.type.TimeOfDay t = 2; google.protobuf.Timestamp s = 3;`), "",
			"0a0708b20f10011803 120408011802 1a06080510c0843d", `{"d":2,"t":3602000,"s":5001}`},
		{proto2, "", "1b08051c", `{"a":null,"b":null,"g":{"n":5}}`},
		{proto2, "optional.for.proto2=false", "", `{"a":-7,"b":"ASI=","g":null}`},
		{`edition = "2023"; message M { int32 a = 1; int32 b = 2 [features.field_presence = IMPLICIT]; }`, "", "", `{"a":null,"b":0}`},
		{knownFile(wrappersFile), "wrapper.for.raw.primitives=false", "", `{"value":0.0}`},
	} {
		got, err := decode(parsed(c.schema, c.setting), unhex(c.payload))
		if err != nil {
			t.Errorf("%s: %v", c.schema, err)
		} else if json := toJSON(t, got); json != c.want {
			t.Errorf("%s with %s: got %s, want %s", c.schema, c.setting, json, c.want)
		}
	}
}

func unhex(text string) []byte { return must(hex.DecodeString(strings.ReplaceAll(text, " ", ""))) }

func TestDecodedSchema(t *testing.T) {
	const file = proto3 + `package p; message M { uint32 a = 4; optional E e = 2; oneof pick { bool b = 3; } map<string, bool> by_name = 5; } enum E { X = 0; }`
	const ns = "io.confluent.connect.protobuf."
	for settings, want := range map[string]string{
		"": `M 7; pick_0 ~Union.pick true []; a  true [{~Type uint32} {~Tag 4}]; e E true [{~Enum E} {~Enum.X 0} {~Tag 2}]; by_name by_name true [{~Tag 5}]`,
		"enhanced.protobuf.schema.support=true generalized.sum.type.support=true optional.for.nullables=true": `p.M 7; pick_0 pick true [{` + generalizedUnion +
			` pick}]; a  false [{~Type uint32} {~Tag 4}]; e p.E true [{` + generalizedEnum + ` p.E} {` + generalizedEnum + `.X 0} {~Tag 2}]; by_name p.M.by_name true [{~Tag 5}]`,
	} {
		s := must(must(parsed(file, strings.Fields(settings)...).Decoder(nil, 7)).Decode(nil)).Schema
		got := fmt.Sprint(s.Name, " ", s.Version)
		for _, f := range s.Fields {
			got += fmt.Sprintf("; %s %s %v %v", f.Name, f.Schema.Name, f.Schema.Optional, f.Schema.Parameters)
		}
		if got = strings.ReplaceAll(got, ns, "~"); got != want {
			t.Errorf("with %s:\ngot  %s\nwant %s", settings, got, want)
		}
	}
}

func TestDecodeRefuses(t *testing.T) {
	for _, c := range []struct{ fields, payload, want string }{
		{`string a = 1;`, "0a01ff", "UTF-8"},
		{`repeated int32 a = 1 [(confluent.field_meta) = {params: {key: "connect.type" value: "int8"}}];`, "0801 088001", `field "a[1]": the number is out of range`},
		{`google.type.Date a = 1;`, "0a0410021803", `field "a": the date is partial`},
		{`google.type.TimeOfDay a = 1;`, "0a020819", "does not exist"},
		{`google.protobuf.Timestamp a = 1;`, "0a0a08ffffffffffffffff7f", "out of range"},
	} {
		_, err := decode(parsed(message(c.fields)), unhex(c.payload))
		wantError(t, err, c.want)
	}
}

func TestWriteJSON(t *testing.T) {
	for _, c := range []struct{ fields, json, want string }{
		{`int32 user_id = 1; string b = 2 [json_name = "B!"];`, `{"B!":"x","userId":1e2,"gone":null}`, "0864 120178"},
		{`uint64 a = 1; sint64 b = 2;`, `{"a":18446744073709551615,"b":"-2"}`, "08ffffffffffffffffff01 1003"},
		{`float a = 1; double b = 2; double c = 3;`, `{"a":0.10,"b":0.10000000000000001,"c":-0}`, "0dcdcccc3d 119a9999999999b93f 190000000000000080"},
		{`bytes a = 1; optional bool b = 2; repeated int32 c = 3 [packed = false];`, `{"a":"AQI=","b":false,"c":[1,2]}`, "0a020102 1000 18011802"},
		{`map<int32, E> a = 1; map<bool, In> b = 2;`, `{"a":{"7":"ONE","2":5},"b":{"true":{}}}`, "0a0408071001 0a0408021005 120408011200"},
		{`oneof pick { string s = 1; int32 n = 2; }`, `{"pick_0":{"s":null,"n":0}}`, "1000"},
		{`confluent.type.Decimal a = 1 ` + cents + `;`, `{"a":1.5}`, "0a08 0a020096 1003 1802"},
		{`confluent.type.Decimal a = 1;`, `{"a":18446744073709551616}`, "0a0d 0a09010000000000000000 1014"},
		{`google.protobuf.Timestamp a = 1; google.protobuf.Timestamp b = 2;`, `{"a":"1970-01-01T01:00:05.000000001+01:00","b":5001}`, "0a0408051001 1206080510c0843d"},
		{`google.type.Date a = 1; google.type.TimeOfDay b = 2;`, `{"a":"1970-01-03","b":"01:00:02"}`, "0a0708b20f10011803 120408011802"},
		{`google.protobuf.StringValue a = 1;`, `{"a":""}`, "0a00"},
		{`google.protobuf.Struct a = 1;`, `{"a":{"k":[null,true]}}`, "0a11 0a0f 0a016b 120a 3208 0a020800 0a022001"},
	} {
		got, err := encode(parsed(message(c.fields)), fromJSON(c.json))
		if err != nil || string(got) != string(unhex(c.want)) {
			t.Errorf("%s as %s: got %x, %v; want %s", c.json, c.fields, got, err, c.want)
		}
	}
}

func TestWritingLosesNothing(t *testing.T) {
	for _, c := range []struct{ fields, json, want string }{
		{`repeated In a = 1;`, `{"a":[{},{"extra":0}]}`, `field "a[1].extra": message In has no such field`},
		{`map<string, In> a = 1;`, `{"a":{"k":{"n":2147483648}}}`, `field "a[0].n": the number is out of range for the type int32`},
		{`int64 a = 1;`, `{"a":9223372036854775808}`, "out of range"},
		{`int64 a = 1;`, `{"a":1e999999999}`, "out of range"},
		{`int64 a = 1;`, `{"a":1.5}`, "a fraction"},
		{`int64 a = 1;`, `{"a":"007"}`, "a string does not fit the type int64"},
		{`uint64 a = 1;`, `{"a":-1}`, "out of range"},
		{`uint32 a = 1;`, `{"a":4294967296}`, "out of range"},
		{`int32 a = 1 [(confluent.field_meta).params = {key: "connect.type", value: "int8"}];`, `{"a":128}`, "out of range for the type int8"},
		{`double a = 1;`, `{"a":9007199254740993}`, "would lose digits"},
		{`double a = 1;`, `{"a":1e400}`, "would lose digits"},
		{`double a = 1;`, `{"a":1e-400}`, "would lose digits"},
		{`float a = 1;`, `{"a":3.141592653589793}`, "would lose digits"},
		{`string a = 1;`, `{"a":1}`, `field "a": an int64 does not fit the type string`},
		{`bytes a = 1;`, `{"a":"not base64"}`, "must be base64"},
		{`E a = 1;`, `{"a":"TWO"}`, "not a symbol of enum E"},
		{`repeated int32 a = 1;`, `{"a":[1,null]}`, `field "a[1]": a repeated field cannot hold a null`},
		{`repeated int32 a = 1;`, `{"a":1}`, "the type repeated int32"},
		{`int32 a_b = 1;`, `{"a_b":1,"aB":2}`, "given twice"},
		{`oneof pick { string s = 1; int32 n = 2; }`, `{"s":"","n":1}`, `field "n": s is set too`},
		{`confluent.type.Decimal a = 1 ` + cents + `;`, `{"a":1.005}`, "scale of 2"},
		{`google.type.Date a = 1;`, `{"a":"2024-02-30"}`, "such as 2024-01-31"},
		{`google.protobuf.Timestamp a = 1;`, `{"a":9007199254740993}`, "year"},
		{`int32 a = 1;`, `"text"`, "ParseJson"},
		{`M a = 1;`, strings.Repeat(`{"a":`, 102) + "{}" + strings.Repeat("}", 102), "limit of 100"},
	} {
		_, err := encode(parsed(message(c.fields)), fromJSON(c.json))
		wantError(t, err, c.want)
	}
	proto2 := parsed(`message M { required int32 a = 1; optional E e = 2; } enum E { ONE = 1; }`)
	_, err := encode(proto2, fromJSON(`{}`))
	wantError(t, err, `field "a": it is required`)
	_, err = encode(proto2, fromJSON(`{"a":1,"e":2}`))
	wantError(t, err, "not one of enum E")
}

func TestWhatIsReadIsWrittenBack(t *testing.T) {
	s := parsed(message(`uint64 a = 1; E e = 2; confluent.type.Decimal d = 3; google.protobuf.Timestamp t = 4; oneof pick { int32 n = 5; }`))
	want := unhex("08ffffffffffffffffff01 1009 1a070a017b10031802 220408051001 2800")
	d := must(decode(s, want))
	for _, to := range []format.Schema{s, parsed(must(newFormat().Print(d.Schema)).Schema)} {
		if got, err := encode(to, d); err != nil || string(got) != string(want) {
			t.Errorf("got %x, %v; want %x", got, err, want)
		}
	}
}

func TestNulls(t *testing.T) {
	s := structOf("A", "a", connect.OptionalString, "b", &connect.Schema{Type: connect.TypeInt16, Optional: true, Default: int16(7)})
	for settings, want := range map[string]string{
		"":                                  `{"a":"","b":7}`,
		"ignore.default.for.nullables=true": `{"a":"","b":0}`,
		"optional.for.nullables=true":       `{"a":null,"b":7}`,
		"wrapper.for.nullables=true ignore.default.for.nullables=true": `{"a":null,"b":null}`,
	} {
		if got := toJSON(t, roundTrip(record(s, nil, nil), strings.Fields(settings)...)); got != want {
			t.Errorf("with %s, got %s, want %s", settings, got, want)
		}
	}
}

func roundTrip(d connect.Data, settings ...string) connect.Data {
	f := newFormat(settings...)
	s := must(f.Parse(must(f.Print(d.Schema))))
	encoder := must(s.Encoder(d.Schema))
	return must(decode(s, must(encoder.Append(nil, d)), encoder.(format.Indexed).Indexes()...))
}

func TestRootPrimitives(t *testing.T) {
	for _, d := range []connect.Data{connect.Text("é"), connect.Bytes([]byte{}), {Schema: number, Value: int32(-1)}, {Schema: of(connect.TypeBoolean, ""), Value: true}} {
		if got := roundTrip(d); got.Schema.Type != d.Schema.Type || toJSON(t, got) != toJSON(t, d) {
			t.Errorf("%v came back as %v", d, got)
		}
	}
}

func TestRandomRoundTrips(t *testing.T) {
	for seed := range uint64(150) {
		r := rand.New(rand.NewPCG(seed, 0))
		s, value := randomStruct(r, 3)
		d := connect.Data{Schema: s, Value: value()}
		for _, setting := range []string{"optional.for.nullables=true", "wrapper.for.nullables=true"} {
			if got, want := toJSON(t, roundTrip(d, setting)), toJSON(t, d); got != want {
				t.Fatalf("seed %d with %s:\ngot  %s\nwant %s", seed, setting, got, want)
			}
		}
	}
}

// randomStruct returns a schema and a maker of its values.
func randomStruct(r *rand.Rand, depth int) (*connect.Schema, func() any) {
	s := structOf("")
	var makers []func() any
	for i := range 1 + r.IntN(5) {
		field, value := randomItem(r, depth)
		item := value
		switch r.IntN(5) {
		case 0:
			field, value = arrayOf(field), func() any { return []any{item(), item()}[:r.IntN(3)] }
		case 1:
			field, value = mapOf("", text, field), func() any {
				return &connect.Map{Entries: []connect.MapEntry{{Key: "z", Value: item()}, {Key: "", Value: item()}}[:r.IntN(3)]}
			}
		case 2:
			field.Optional, value = true, func() any { return []any{nil, item()}[r.IntN(2)] }
		}
		s.Fields, makers = append(s.Fields, connect.SchemaField{Name: fmt.Sprint("f", i), Schema: field}), append(makers, value)
	}
	return s, func() any {
		value := &connect.Struct{Schema: s}
		for _, maker := range makers {
			value.Values = append(value.Values, maker())
		}
		return value
	}
}

func randomItem(r *rand.Rand, depth int) (*connect.Schema, func() any) {
	if depth > 0 && r.IntN(4) == 0 {
		return randomStruct(r, depth-1)
	}
	n := func() int64 { return int64(r.Uint64()) >> r.IntN(70) }
	items := []struct {
		schema *connect.Schema
		value  func() any
	}{
		{of(connect.TypeInt8, ""), func() any { return int8(n()) }},
		{of(connect.TypeInt16, ""), func() any { return int16(n()) }},
		{of(connect.TypeInt32, ""), func() any { return int32(n()) }},
		{of(connect.TypeInt64, ""), func() any { return n() }},
		{of(connect.TypeFloat32, ""), func() any { return float32(n()) / 7 }},
		{of(connect.TypeFloat64, ""), func() any { return float64(n()) / 7 }},
		{of(connect.TypeBoolean, ""), func() any { return n() < 0 }},
		{of(connect.TypeString, ""), func() any { return strings.Repeat("é", r.IntN(3)) }},
		{of(connect.TypeBytes, ""), func() any { return big.NewInt(n()).Bytes() }},
		{of(connect.TypeBytes, connect.LogicalDecimal, "scale", "3"), func() any { return connect.Decimal{Unscaled: big.NewInt(n()), Scale: 3} }},
		{of(connect.TypeInt32, connect.LogicalDate), func() any { return time.Unix(n()%700_000*86400, 0) }},
		{of(connect.TypeInt32, connect.LogicalTime), func() any { return time.UnixMilli(r.Int64N(86400_000)) }},
		{of(connect.TypeInt64, connect.LogicalTimestamp), func() any { return time.UnixMilli(n() % 6e13) }},
	}
	item := items[r.IntN(len(items))]
	return item.schema, item.value
}

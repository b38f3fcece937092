package protobuf

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
)

// repeat formats n times, with each number from 1 as the first operand and the next as the second.
func repeat(n int, format string) string {
	var out strings.Builder
	for i := range n {
		fmt.Fprintf(&out, format, i+1, i+2)
	}
	return out.String()
}

// refuses wants f's error, with at most so many MiB allocated on the way.
func refuses(t *testing.T, want string, mib uint64, f func() error) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	err := f()
	runtime.ReadMemStats(&after)
	wantError(t, err, want)
	if used := (after.TotalAlloc - before.TotalAlloc) >> 20; used > mib {
		t.Errorf("%s: allocated %d MiB, want at most %d", want, used, mib)
	}
}

func TestHostileSchemas(t *testing.T) {
	deep := &descriptorpb.DescriptorProto{}
	for range 1000 {
		deep = &descriptorpb.DescriptorProto{NestedType: []*descriptorpb.DescriptorProto{deep}}
	}
	for _, c := range []struct{ schema, want string }{
		{strings.Repeat(" ", maxSchemaBytes+1), "limit of 4 MiB"},
		{strings.Repeat("message A { /* } */ ", 100_000), "nested deeper than the limit of 100"},
		{"option (a) = " + strings.Repeat(`{ s: "}" a `, 100_000), "nested deeper than the limit of 100"},
		{"option (a) = {" + strings.Repeat("a:1 ", 200_000) + "};", "words and signs"},
		{asBase64(&descriptorpb.FileDescriptorProto{MessageType: []*descriptorpb.DescriptorProto{deep}}), "recursion depth"},
		{strings.Repeat("IgAiACIA", 200_000), "descriptors are over the limit"},
		{proto3 + "message " + strings.Repeat("A", 100_000) + " {" + repeat(1000, "int32 f%[1]d = %[2]d;") + "}", "limit of 512 bytes"},
		{proto3 + "message AEntry { string key = 1; repeated AEntry value = 2; }", "nested deeper than the limit of 100"},
		{proto3 + repeat(200, "message M%d { M%d m = 1; }") + "message M201 {}", "nested deeper than the limit of 100"},
		{proto3 + repeat(60, "message M%[1]d { M%[2]d a = 1; M%[2]d b = 2; }") + "message M61 {}", "limit of 50000 fields"},
		{proto3 + "message A {" + repeat(500, "E f%[1]d = %[2]d;") + "} enum E { Z = 0;" + repeat(500, "S%[1]d = %[2]d;") + "}", "limit of 50000 fields"},
	} {
		refuses(t, c.want, 48, func() error {
			s, err := newFormat().Parse(&format.Text{Schema: c.schema})
			if err == nil {
				_, err = s.Decoder(nil, 0)
			}
			return err
		})
	}
}

func TestHostileRecords(t *testing.T) {
	s := parsed(message(`repeated Wide wide = 1; repeated bool flags = 2; bytes b = 3; confluent.type.Decimal d = 4;
		message Wide {` + repeat(500, "int32 f%[1]d = %[2]d;") + `}`))
	d := must(s.Decoder(nil, 0))
	field := func(tag byte, content []byte) []byte { return protowire.AppendBytes([]byte{tag}, content) }
	for _, c := range []struct {
		payload []byte
		want    string
	}{
		{unhex("1a ffffffffffffffff7f"), "is not a M"},
		{unhex("12 ffffffff07 01"), "is not a M"},
		{bytes.Repeat([]byte{0x7b}, 1<<20), "is not a M"}, // groups within groups
		{bytes.Repeat([]byte{0x0a, 0}, 10_000), "limit of 128 MiB"},
		{field(0x12, make([]byte, 2<<20)), "limit of 128 MiB"},
		{field(0x22, field(0x0a, make([]byte, 1<<16))), "limit of 4096 bytes"},
	} {
		refuses(t, c.want, 1, func() error { _, err := d.Decode(c.payload); return err })
	}
}

// The limit on a record holds only if measure does not count less than decoding keeps.
func TestMeasureCoversWhatIsKept(t *testing.T) {
	s := parsed(message(`repeated In a = 1; repeated int64 b = 2; map<int32, string> c = 3;`))
	d := must(s.Decoder(nil, 0)).(*decoder)
	for _, item := range []string{"0a00", "0a020801", "10ff7f", "1a050801120161"} {
		payload, room := bytes.Repeat(unhex(item), 5000), maxDecodeBytes
		must(0, d.measure(d.message, payload, &room, 0))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		must(d.Decode(payload))
		runtime.ReadMemStats(&after)
		// Lists leave their outgrown arrays behind, which are allocated but not kept.
		if used, counted := int(after.TotalAlloc-before.TotalAlloc), maxDecodeBytes-room; used > 2*counted {
			t.Errorf("%s: counted %d bytes, allocated %d", item, counted, used)
		}
	}
}

// Whatever is read can be written, and is then read as the same.
func FuzzDecode(f *testing.F) {
	s := parsed(message(`sint32 a = 1; uint64 b = 2; repeated float c = 3; map<string, In> d = 4; E e = 5; bytes f = 6;
		oneof pick { string g = 7; In h = 8; } confluent.type.Decimal i = 9 ` + cents + `; google.protobuf.Timestamp j = 10;
		google.type.Date k = 11; google.type.TimeOfDay l = 12; optional double m = 13;`))
	decoder := must(s.Decoder(nil, 0))
	f.Add(unhex("0803 1001 1a040000803f 22070a016b12020801 2809 320100 3a0161 4a050a01f11801 52020805 5a0708b20f10011803 62020801"))
	f.Fuzz(func(t *testing.T, payload []byte) {
		first, err := decoder.Decode(payload)
		if err != nil {
			return
		}
		written, err := encode(s, first)
		if err != nil {
			if !strings.Contains(err.Error(), errLongDecimal.Error()) {
				t.Fatal(err)
			}
			return
		}
		if got, want := toJSON(t, must(decoder.Decode(written))), toJSON(t, first); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	})
}

// No schema makes parsing or reading panic, and each equals itself.
func FuzzParse(f *testing.F) {
	seed := message(`map<string, In> a = 1; oneof o { E e = 2; } confluent.type.Decimal d = 3 ` + cents + `;`)
	f.Add(seed, unhex("0a020a00 1001"))
	f.Add(`message M { optional bytes b = 1 [default = "a"]; repeated group G = 2 { required float f = 1 [default = -inf]; } }`, unhex("1314"))
	f.Add(asBase64(must(new(loader).parse("", seed))), []byte{})
	settings := newFormat()
	f.Fuzz(func(t *testing.T, text string, payload []byte) {
		s, err := settings.Parse(&format.Text{Schema: text})
		if err != nil {
			return
		}
		if !s.Equal(must(settings.Parse(&format.Text{Schema: text}))) {
			t.Fatal("it does not equal itself")
		}
		if d, err := decode(s, payload); err == nil {
			_, _ = encode(s, d)
		}
	})
}

// Converters write out a name or a symbol for each byte or two that stand for it.
func TestShortRecordCannotRepeatLongSchemaText(t *testing.T) {
	long := strings.Repeat("a", 20_000)
	for name, item := range map[string]string{
		"field":  "int32 " + long + " = 1;",
		"oneof":  "oneof " + long + " { int32 a = 1; }",
		"symbol": "Long a = 1; enum Long { " + long + " = 0; }",
	} {
		s := parsed(proto3 + "message M { repeated Item items = 1; } message Item { " + item + " }")
		must(decode(s, bytes.Repeat([]byte{0x0a, 0}, 100)))
		if _, err := decode(s, bytes.Repeat([]byte{0x0a, 0}, 7000)); !errors.Is(err, format.ErrRepeatedText) {
			t.Errorf("%s: got the error %.200v", name, err)
		}
	}
}

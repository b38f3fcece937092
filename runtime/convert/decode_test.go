package convert

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

// What Java reads without damage is compared with Java in package parity.

func decode(t *testing.T, converter connect.Converter, text string) (connect.Data, error) {
	return converter.(connect.Decoder).Decode(t.Context(), new(connect.Conversion), []byte(text))
}

func TestReadingLeavesBytesAndTextUncopied(t *testing.T) {
	raw, conversion, ctx := []byte("some text"), new(connect.Conversion), t.Context()
	for name, converter := range map[string]connect.Converter{
		"none": PassThrough(), "ByteArray": configured(t, "ByteArray", nil), "String": configured(t, "String", nil), "SimpleHeader": configured(t, "SimpleHeader", nil),
	} {
		decoder := converter.(connect.Decoder)
		var d connect.Data
		if n := testing.AllocsPerRun(100, func() { d, _ = decoder.Decode(ctx, conversion, raw) }); n != 0 || &d.Raw[0] != &raw[0] {
			t.Errorf("%s gave %q with %v allocations", name, d.Raw, n)
		}
		if d, err := decoder.Decode(ctx, conversion, []byte{}); d.IsNull() || err != nil {
			t.Errorf("%s turned an empty value into a null, or %v", name, err)
		}
	}
}

func TestWhatIsNotTextStaysBytes(t *testing.T) {
	in := func(encoding string) connect.Converter {
		return configured(t, "String", map[string]string{"converter.encoding": encoding})
	}
	for raw, converter := range map[string]connect.Converter{
		"a\xff": in("UTF-8"), "\xe9": in("US-ASCII"), "\x81": in("windows-1252"), "\x00a\x00": in("UTF-16"), "\xd8\x00\x00a": in("UTF-16BE"),
		"\x00\xd8": in("UTF-16LE"), "\x00\x80": configured(t, "SimpleHeader", nil),
	} {
		if d, err := decode(t, converter, raw); err != nil || d.Schema != connect.OptionalBytes || string(d.Raw) != raw {
			t.Errorf("%q became %+v, %v", raw, d, err)
		}
	}
}

var headerTypes = map[string]string{
	"true": "a boolean", "7": "an int8", "-129": "an int16", "3000000000": "an int64", "1.5": "a float32", "3.141592653589793": "a float64",
	"99999999999999999999": "a decimal", "2024-01-02": "a date or time", "03:04:05.006Z": "a date or time", "[1,2]": "an array", `{"a":"b"}`: "a map",
	"": "a string", "007": "a string", "+5": "a string", " 5": "a string", "1.0": "a string", "1e3": "a string", "-0": "a string", "null": "a string",
	"2024-13-41": "a string", "[1, 2]": "a string", `{"a":1,"a":2}`: "a string", `"quoted"`: "a string", "1,2": "a string",
	"1e+100000000": "a string", "1E+100000000": "a string", "1E-100000000": "a string", "[1E+100000000]": "a string",
}

func TestAHeaderHasATypeOnlyIfThatKeepsItsText(t *testing.T) {
	for text, want := range headerTypes {
		if d, err := decode(t, configured(t, "SimpleHeader", nil), text); err != nil || model.Describe(d.Boxed()) != want {
			t.Errorf("%q is %s, %v; want %s", text, model.Describe(d.Boxed()), err, want)
		}
	}
}

func FuzzHeader(f *testing.F) {
	for text := range headerTypes {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		converter := new(simpleHeader)
		d, err := decode(t, converter, text)
		written, _ := converter.Encode(t.Context(), new(connect.Conversion), d)
		if d.Schema == connect.OptionalBytes {
			written = d.Raw
		}
		if err != nil || written == nil || string(written) != text {
			t.Fatalf("written as %q, %v", written, err)
		}
	})
}

func TestAHostileHeaderCostsNextToNothing(t *testing.T) {
	converter := configured(t, "SimpleHeader", nil)
	for _, text := range []string{"1e+100000000", "1E+100000000", "1e-100000000", "[1,1e+100000000]", strings.Repeat("9", 1<<20), strings.Repeat("[", 1<<20)} {
		var before, after runtime.MemStats
		raw := []byte(text)
		runtime.ReadMemStats(&before)
		d, err := converter.(connect.Decoder).Decode(t.Context(), new(connect.Conversion), raw)
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; err != nil || d.Boxed() != text || used > 64<<10 {
			t.Errorf("%.20s took %d bytes, and gave %.20v, %v", text, used, d.Boxed(), err)
		}
	}
}

func TestEnvelopes(t *testing.T) {
	converter := configured(t, "Json", nil)
	var schemas []*connect.Schema
	for _, text := range []string{
		`{"schema":{"type":"int8"},"payload":7}`, `{ "payload": 7, "schema": { "type": "int8" } }`, `{"schema":{"type":"int8"},"payload":1,"payload":7}`,
		"\uFEFF" + `{"schema":{"type":"int8"},"payload":007}`,
	} {
		d, err := decode(t, converter, text)
		if schemas = append(schemas, d.Schema); err != nil || d.Value != int8(7) || d.Schema != schemas[0] {
			t.Errorf("%s gave %+v, %v", text, d, err)
		}
	}
	for text, want := range map[string]string{
		`{"id":1}`: "schemas.enable=false", `{"schema":null,"payload":1,"more":2}`: "schemas.enable=false", `null`: "schemas.enable=false",
		`{"schema":null,"payload":[1 2]}`: "column 29", `{"schema":null,"payload":1} {}`: "the end of the text", ``: "the text ends",
		`{"schema":{"type":"x"},"payload":1}`: "the message's schema", `{"schema":{"type":"int8"},"payload":300}`: "from -128 to 127",
	} {
		if _, err := decode(t, converter, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestSchemaContentDescribesEveryMessage(t *testing.T) {
	settings := map[string]string{"schema.content": `{"type":"int16"}`}
	if d, err := decode(t, configured(t, "Json", settings), "7"); err != nil || d.Value != int16(7) || d.Schema.Type != connect.TypeInt16 {
		t.Errorf("got %+v, %v", d, err)
	}
	settings["schemas.enable"] = "false"
	if d, err := decode(t, configured(t, "Json", settings), "7"); err != nil || d.Value != int64(7) || d.Schema != nil {
		t.Errorf("without schemas, got %+v, %v", d, err)
	}
	if report := connect.Parse(JSON().Declare, settings, nil); !strings.Contains(fmt.Sprint(report.Warnings), "schema.content") {
		t.Errorf("without schemas it has no effect, and the warnings are %q", report.Warnings)
	}
}

func TestKeptSchemasAreBoundedAndOwnTheirText(t *testing.T) {
	j := configured(t, "Json", map[string]string{"schemas.cache.size": "50"}).(*jsonConverter)
	for i := range 100 {
		doc := strings.Repeat("x", i/80*maxSchemaBytes/10)
		b := fmt.Appendf(nil, `{"schema":{"type":"int8","name":"n%d","doc":"%s"},"payload":1}`, i, doc)
		d, err := j.decode(b)
		clear(b)
		kept := 0
		for text := range j.reader.schemas {
			if kept += len(text); text[0] != '{' {
				t.Fatal("a key points into a record")
			}
		}
		if err != nil || d.Schema.Name != fmt.Sprint("n", i) || len(j.reader.schemas) > 50 || kept > maxSchemaBytes {
			t.Fatalf("after %d schemas, %d are kept in %d bytes: %v", i, len(j.reader.schemas), kept, err)
		}
	}
}

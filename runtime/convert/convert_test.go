package convert

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/connect"
)

// The bytes themselves are checked against Java's in package parity.

func configured(t *testing.T, name string, values map[string]string) connect.Converter {
	t.Helper()
	classes := Converters()
	i := slices.IndexFunc(classes, func(p connect.ConverterPlugin) bool { return strings.HasSuffix(p.Class, "."+name+"Converter") })
	if i < 0 {
		t.Fatalf("no converter %s", name)
	}
	converter := classes[i].New()
	if err := connect.Parse(converter.Declare, values, nil).Err(); err != nil {
		t.Fatal(err)
	}
	return converter
}

func TestBytesPassThroughUncopied(t *testing.T) {
	raw := []byte{0xff, 0, 'x'}
	for name, converter := range map[string]connect.Converter{
		"none": PassThrough(), "ByteArray": configured(t, "ByteArray", nil), "String": configured(t, "String", nil),
		"UTF-16": configured(t, "String", map[string]string{"converter.encoding": "UTF-16"}),
	} {
		if got, err := converter.Encode(t.Context(), new(connect.Conversion), connect.Bytes(raw)); err != nil || len(got) != len(raw) || &got[0] != &raw[0] {
			t.Errorf("%s gave %q, %v", name, got, err)
		}
		if got, err := converter.Encode(t.Context(), new(connect.Conversion), connect.Bytes(nil)); got != nil || err != nil {
			t.Errorf("%s turned null into %q, %v", name, got, err)
		}
		if got, _ := converter.Encode(t.Context(), new(connect.Conversion), connect.Bytes([]byte{})); got == nil {
			t.Errorf("%s turned an empty value into a tombstone", name)
		}
	}
}

func TestErrorsNameTheSetting(t *testing.T) {
	empty := &connect.Schema{Type: connect.TypeStruct}
	for _, c := range []struct {
		converter connect.Converter
		data      connect.Data
		want      string
	}{
		{configured(t, "ByteArray", nil), connect.Text("secret"), "header.converter to " + stringClass},
		{configured(t, "ByteArray", nil), connect.Data{Schema: empty, Value: &connect.Struct{Schema: empty}}, "kafka.record.headers=true"},
		{configured(t, "Long", nil), connect.Data{Value: int32(1)}, "only an int64, not an int32"},
		{PassThrough(), connect.Data{Value: &connect.Map{}}, "value.converter or header.converter to " + jsonClass},
		{configured(t, "Json", nil), connect.Data{Schema: empty, Value: &connect.Struct{Schema: empty, Values: []any{1}}}, "fields of its schema"},
	} {
		if _, err := c.converter.Encode(t.Context(), new(connect.Conversion), c.data); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestUnknownEncodingIsRefused(t *testing.T) {
	err := connect.Parse(new(stringConverter).Declare, map[string]string{"converter.encoding": "Shift_JIS"}, nil).Err()
	if err == nil || !strings.Contains(err.Error(), "use UTF-8") {
		t.Errorf("got %v", err)
	}
}

func TestResultsOutliveLaterCalls(t *testing.T) {
	converter := configured(t, "Json", map[string]string{"schemas.enable": "false"})
	var texts []string
	var results [][]byte
	for i := range 2000 {
		size := i % 100
		if i%97 == 0 {
			size = i * 100 // past the chunks, and then past the draft
		}
		texts = append(texts, fmt.Sprint(i, strings.Repeat("x", size)))
		result, err := converter.Encode(t.Context(), new(connect.Conversion), connect.Text(texts[i]))
		if err != nil {
			t.Fatal(err)
		}
		results = append(results, result)
	}
	for i, result := range results {
		if string(result) != `"`+texts[i]+`"` {
			t.Fatalf("result %d changed to %.40s", i, result)
		}
		_ = append(result, "must not reach a neighbour"...)
	}
}

func TestUnboxedDataCostsNoAllocationOfItsOwn(t *testing.T) {
	for _, name := range []string{"Json", "String", "SimpleHeader"} {
		converter, conversion := configured(t, name, nil), new(connect.Conversion)
		for _, d := range []connect.Data{connect.Text("some text"), connect.Bytes(make([]byte, 100))} {
			// The average is rounded down, so the occasional chunk does not count.
			if n := testing.AllocsPerRun(1000, func() { _, _ = converter.Encode(t.Context(), conversion, d) }); n != 0 {
				t.Errorf("%s makes %v allocations a record", name, n)
			}
		}
	}
}

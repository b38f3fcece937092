package convert_test

import (
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connect/connecttest"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/runtime/convert"
)

func TestContract(t *testing.T) {
	boxed := func(values ...any) (data []connect.Data) {
		for _, value := range values {
			data = append(data, connect.Data{Value: value})
		}
		return data
	}
	schema := &connect.Schema{Type: connect.TypeStruct, Fields: []connect.SchemaField{{Name: "f", Schema: connect.OptionalString}}}
	anything := append(boxed(int64(1), []any{"a", 2.5}, &connect.Map{Entries: []connect.MapEntry{{Key: "k", Value: []byte{1}}}}),
		connect.Text("text"), connect.Bytes([]byte{0xff}), connect.Data{Schema: schema, Value: &connect.Struct{Schema: schema, Values: []any{"v"}}})
	samples := map[string][]connect.Data{
		"BooleanConverter": boxed(true, false), "ByteArrayConverter": boxed([]byte{1}, []byte{2}),
		"DoubleConverter": boxed(1.0, 2.0), "FloatConverter": boxed(float32(1), float32(2)),
		"ShortConverter": boxed(int16(1), int16(2)), "IntegerConverter": boxed(int32(1), int32(2)), "LongConverter": boxed(int64(1), int64(2)),
		"JsonConverter": anything, "SimpleHeaderConverter": anything, "StringConverter": anything,
		"PassThrough": boxed("text", []byte{1}),
	}
	for _, plugin := range append(convert.Converters(), connect.ConverterPlugin{Class: "PassThrough", New: convert.PassThrough}) {
		subject := connecttest.ConverterSubject{Plugin: plugin, Samples: samples[java.SimpleName(plugin.Class)]}
		if _, reads := plugin.New().(connect.Decoder); !reads {
			t.Errorf("%s cannot read", plugin.Class)
		}
		if err := connecttest.TestConverter(t.Context(), subject); err != nil {
			t.Errorf("%s: %v", plugin.Class, err)
		}
	}
}

// Package convert has Apache Kafka's converters, under their Java class names and
// with their settings and bytes. Each is also a [connect.Decoder]. Every worker
// has them. A converter of your own can also build on one.
package convert

import (
	"context"
	"fmt"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/jsondata"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

const (
	jsonClass      = "org.apache.kafka.connect.json.JsonConverter"
	stringClass    = "org.apache.kafka.connect.storage.StringConverter"
	headerClass    = "org.apache.kafka.connect.storage.SimpleHeaderConverter"
	convertersPath = "org.apache.kafka.connect.converters."
)

// Converters lists the built-in converters, sorted by class.
func Converters() []connect.ConverterPlugin {
	fixed := func(name string, kind connect.Type) connect.ConverterPlugin {
		return connect.ConverterPlugin{Class: convertersPath + name, New: func() connect.Converter {
			return &fixedWidth{name: name, kind: kind, schema: &connect.Schema{Type: kind, Optional: true}}
		}}
	}
	return []connect.ConverterPlugin{
		fixed("BooleanConverter", connect.TypeBoolean),
		{Class: convertersPath + "ByteArrayConverter", New: func() connect.Converter { return byteArray{} }},
		fixed("DoubleConverter", connect.TypeFloat64),
		fixed("FloatConverter", connect.TypeFloat32),
		fixed("IntegerConverter", connect.TypeInt32),
		fixed("LongConverter", connect.TypeInt64),
		fixed("ShortConverter", connect.TypeInt16),
		{Class: jsonClass, New: JSON},
		{Class: headerClass, Parts: []connect.Part{connect.PartHeader}, New: func() connect.Converter { return &simpleHeader{} }},
		{Class: stringClass, New: func() connect.Converter { return &stringConverter{} }},
	}
}

// JSON returns a new JsonConverter. Its settings take effect through its Declare.
func JSON() connect.Converter {
	return &jsonConverter{envelope: true, rules: jsondata.Rules{UseDefaults: true}}
}

// PassThrough returns the converter for keys and values where none is set:
// bytes and strings stay as they are, and anything else is an error. It reads
// optional bytes, uncopied.
func PassThrough() connect.Converter { return passThrough{} }

type passThrough struct{}

func (passThrough) Declare(*connect.Config) {}

func (passThrough) Encode(_ context.Context, _ *connect.Conversion, d connect.Data) ([]byte, error) {
	if b, ok := ownBytes(d); ok {
		return b, nil
	}
	return nil, cannotWrite("with no converter set, only bytes and strings can be written", d)
}

func (passThrough) Decode(_ context.Context, _ *connect.Conversion, b []byte) (connect.Data, error) {
	return connect.Bytes(b), nil
}

// ownBytes returns null, bytes or text as they are, uncopied.
func ownBytes(d connect.Data) ([]byte, bool) {
	switch v := d.Value.(type) {
	case nil:
		return d.Raw, true
	case string:
		return connect.Text(v).Raw, true
	case []byte:
		if v == nil {
			v = []byte{}
		}
		return v, true
	}
	return nil, false
}

// cannotWrite explains that a converter does not take d, and names one that does.
func cannotWrite(rule string, d connect.Data) error {
	value := model.Box(d)
	got, kind := model.Describe(value), model.TypeOf(value)
	if value == nil && d.Schema != nil {
		got, kind = "a null whose schema is "+model.DescribeType(d.Schema.Type), d.Schema.Type
	}
	fix := jsonClass
	switch kind {
	case connect.TypeString, connect.TypeBytes:
		fix = stringClass
	case connect.TypeStruct:
		fix += ", or, if Pub/Sub attributes made it a struct, set kafka.record.headers=true"
	}
	return fmt.Errorf("%s, not %s: set its key.converter, value.converter or header.converter to %s", rule, got, fix)
}

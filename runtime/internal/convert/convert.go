// Package convert turns keys, values and headers into the bytes that Apache
// Kafka's converters give for them.
package convert

import (
	"fmt"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

// Converter serializes data. Each task has one for each role; it is not safe
// for concurrent use.
type Converter interface {
	// Declare declares the converter's own keys, unprefixed.
	Declare(*connect.Config)
	// Convert returns nil for null. The result may be the data's own bytes, and
	// stays valid after later calls.
	Convert(connect.Data) ([]byte, error)
}

// Class is a converter by its Java name.
type Class struct {
	Name string
	// Header says that it can convert headers; Record, keys and values.
	Header, Record bool
	New            func() Converter
}

const (
	jsonClass      = "org.apache.kafka.connect.json.JsonConverter"
	stringClass    = "org.apache.kafka.connect.storage.StringConverter"
	headerClass    = "org.apache.kafka.connect.storage.SimpleHeaderConverter"
	convertersPath = "org.apache.kafka.connect.converters."
)

// Classes lists every converter, sorted by name.
func Classes() []Class {
	fixed := func(name string, kind connect.Type) Class {
		return Class{convertersPath + name, true, true, func() Converter { return &fixedWidth{name: name, kind: kind} }}
	}
	return []Class{
		fixed("BooleanConverter", connect.TypeBoolean),
		{convertersPath + "ByteArrayConverter", true, true, func() Converter { return byteArray{} }},
		fixed("DoubleConverter", connect.TypeFloat64),
		fixed("FloatConverter", connect.TypeFloat32),
		fixed("IntegerConverter", connect.TypeInt32),
		fixed("LongConverter", connect.TypeInt64),
		fixed("ShortConverter", connect.TypeInt16),
		{jsonClass, true, true, func() Converter { return &jsonConverter{envelope: true, useDefaults: true} }},
		{headerClass, true, false, func() Converter { return &simpleHeader{} }},
		{stringClass, true, true, func() Converter { return &stringConverter{} }},
	}
}

// Find looks a class up by its full name or, as Java allows, by a short one
// such as JsonConverter or Json.
func Find(nameOrAlias string) (Class, bool) {
	name := strings.TrimSpace(nameOrAlias)
	for _, class := range Classes() {
		if short := java.SimpleName(class.Name); name == class.Name || name == short || name+"Converter" == short ||
			!class.Record && name+"HeaderConverter" == short {
			return class, true
		}
	}
	return Class{}, false
}

// PassThrough returns the converter for keys and values where none is set:
// bytes and strings stay as they are, and anything else is an error.
func PassThrough() Converter { return passThrough{} }

// noSettings is the declaration of a converter with no keys.
type noSettings struct{}

func (noSettings) Declare(*connect.Config) {}

type passThrough struct{ noSettings }

func (passThrough) Convert(d connect.Data) ([]byte, error) {
	if b, ok := ownBytes(d); ok {
		return b, nil
	}
	return nil, cannotWrite("with no converter set, only bytes and strings can be written", d)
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

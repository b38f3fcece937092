package protobuf

import (
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/convert"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
	"github.com/penstock-connect/penstock/runtime/internal/jsondata"
)

const proto3 = `syntax = "proto3"; `

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// configure gives declare the settings, each as key=value.
func configure(declare func(*connect.Config), settings ...string) {
	values := map[string]string{}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		values[key] = value
	}
	must(0, connect.Parse(declare, values, nil).Err())
}

func newFormat(settings ...string) format.Format {
	f := New()
	configure(f.Declare, settings...)
	return f
}

func parsed(text string, settings ...string) format.Schema {
	return must(newFormat(settings...).Parse(&format.Text{Schema: text}))
}

func encode(s format.Schema, d connect.Data) ([]byte, error) {
	return must(s.Encoder(d.Schema)).Append(nil, d)
}

func decode(s format.Schema, payload []byte, indexes ...int) (connect.Data, error) {
	decoder, err := s.Decoder(indexes, 0)
	if err != nil {
		return connect.Data{}, err
	}
	return decoder.Decode(payload)
}

func fromJSON(text string) connect.Data {
	return connect.Data{Value: must(new(jsondata.Parser).Parse([]byte(text)))}
}

func toJSON(t *testing.T, d connect.Data) string {
	c := convert.JSON()
	configure(c.Declare, "schemas.enable=false", "decimal.format=NUMERIC")
	return string(must(c.Encode(t.Context(), &connect.Conversion{}, d)))
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %.500v, want one with %s", err, want)
	}
}

// of returns a schema with parameters, given as names and values in turn.
func of(kind connect.Type, name string, parameters ...string) *connect.Schema {
	s := &connect.Schema{Type: kind, Name: name}
	for i := 0; i < len(parameters); i += 2 {
		s.Parameters = append(s.Parameters, connect.Field{Name: parameters[i], Value: parameters[i+1]})
	}
	return s
}

// structOf takes the fields' names and schemas in turn.
func structOf(name string, fields ...any) *connect.Schema {
	s := of(connect.TypeStruct, name)
	for i := 0; i < len(fields); i += 2 {
		s.Fields = append(s.Fields, connect.SchemaField{Name: fields[i].(string), Schema: fields[i+1].(*connect.Schema)})
	}
	return s
}

func arrayOf(items *connect.Schema) *connect.Schema {
	return &connect.Schema{Type: connect.TypeArray, Values: items}
}

func mapOf(name string, keys, values *connect.Schema) *connect.Schema {
	return &connect.Schema{Type: connect.TypeMap, Name: name, Keys: keys, Values: values}
}

func record(s *connect.Schema, values ...any) connect.Data {
	return connect.Data{Schema: s, Value: &connect.Struct{Schema: s, Values: values}}
}

var (
	text   = of(connect.TypeString, "")
	number = of(connect.TypeInt32, "")
)

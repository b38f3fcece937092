package registry

import (
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/standin/registryfake"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/protobuf"
)

func (r coreRig) protobufConverter(settings map[string]string) *converter {
	c := plugin("ProtobufConverter", protobuf.New).New().(*converter)
	settings["schema.registry.url"] = r.URL()
	if err := connect.Parse(c.Declare, settings, nil).Err(); err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { c.Close() })
	return c
}

func TestProtobufPrimitiveIsNamedAfterItsWrapper(t *testing.T) {
	r := newCoreRig(t)
	c := r.protobufConverter(map[string]string{"value.subject.name.strategy": recordName})
	const payload = "\x02\x0e\x0a\x01k" // one index, 7, then the value
	r.wantBytes(c, connect.Text("k"), 1, payload)
	if n := len(r.Versions("google.protobuf.StringValue")); n != 1 {
		t.Errorf("the wrapper's subject has %d versions", n)
	}
	if d, err := c.Decode(t.Context(), valueOf("t"), withID(1, payload)); err != nil || d.Value != "k" || d.Schema.Version != 1 {
		t.Errorf("read %+v, %v", d, err)
	}
	r.wantError(r.read(c, withID(1, "\x02\x12")), false, "lead to no message")
}

func TestProtobufReusesVersionsSpelledOtherwise(t *testing.T) {
	r := newCoreRig(t)
	const date = "google/type/date.proto"
	r.Register(date, registryfake.Schema{Type: "PROTOBUF",
		Text: `syntax = "proto3"; package google.type; option java_multiple_files = true; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }`})
	id := r.Register("t-value", registryfake.Schema{Type: "PROTOBUF",
		Text:       `syntax = "proto3"; import "google/type/date.proto"; message Trip { .google.type.Date day = 1; }`,
		References: []registryfake.Reference{{Name: date, Subject: date, Version: 1}}})
	trip := &connect.Schema{Type: connect.TypeStruct, Name: "Trip", Fields: []connect.SchemaField{
		{Name: "day", Schema: &connect.Schema{Type: connect.TypeInt32, Name: connect.LogicalDate, Optional: true}},
	}}
	for _, skip := range []string{"true", "false"} {
		c := r.protobufConverter(map[string]string{"skip.known.types": skip})
		r.wantBytes(c, connect.Data{Schema: trip, Value: &connect.Struct{Schema: trip, Values: []any{nil}}}, id, "\x00")
	}
	if dates, trips := len(r.Versions(date)), len(r.Versions("t-value")); dates != 1 || trips != 1 {
		t.Errorf("the subjects have %d and %d versions, want one each", dates, trips)
	}
}

func TestProtobufAdvisesParsingOnlyForText(t *testing.T) {
	r := newCoreRig(t)
	r.Register("t-value", registryfake.Schema{Type: "PROTOBUF", Text: `syntax = "proto3"; message A { string a = 1; }`})
	c := r.protobufConverter(map[string]string{"auto.register.schemas": "false", "use.latest.version": "true"})
	r.wantError(r.write(c, connect.Data{Value: "{}"}), badRecord, "ParseJson")
	if err := r.write(c, connect.Data{Value: []any{}}); err == nil || strings.Contains(err.Error(), "ParseJson") {
		t.Errorf("an array: got %v", err)
	}
}

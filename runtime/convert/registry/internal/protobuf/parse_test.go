package protobuf

import (
	"encoding/base64"
	"testing"

	_ "google.golang.org/genproto/googleapis/type/calendarperiod"
	_ "google.golang.org/genproto/googleapis/type/color"
	_ "google.golang.org/genproto/googleapis/type/date"
	_ "google.golang.org/genproto/googleapis/type/datetime"
	_ "google.golang.org/genproto/googleapis/type/dayofweek"
	_ "google.golang.org/genproto/googleapis/type/decimal"
	_ "google.golang.org/genproto/googleapis/type/expr"
	_ "google.golang.org/genproto/googleapis/type/fraction"
	_ "google.golang.org/genproto/googleapis/type/interval"
	_ "google.golang.org/genproto/googleapis/type/latlng"
	_ "google.golang.org/genproto/googleapis/type/localized_text"
	_ "google.golang.org/genproto/googleapis/type/money"
	_ "google.golang.org/genproto/googleapis/type/month"
	_ "google.golang.org/genproto/googleapis/type/phone_number"
	_ "google.golang.org/genproto/googleapis/type/postaladdress"
	_ "google.golang.org/genproto/googleapis/type/quaternion"
	_ "google.golang.org/genproto/googleapis/type/timeofday"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
)

func asBase64(file *descriptorpb.FileDescriptorProto) string {
	return base64.StdEncoding.EncodeToString(must(proto.Marshal(file)))
}

// Google's generated descriptors judge our texts of its files, and they are also schemas in base64.
func TestKnownFilesAreGoogles(t *testing.T) {
	compared := 0
	protoregistry.GlobalFiles.RangeFiles(func(google protoreflect.FileDescriptor) bool {
		ours := knownFile(google.Path())
		if ours == "" {
			return true
		}
		compared++
		descriptor := protodesc.ToFileDescriptorProto(google)
		if len(descriptor.EnumType) > 0 { // Equal looks only at enums that are used
			name := descriptor.EnumType[0].GetName()
			ours += "message User { " + name + " e = 1; }"
			descriptor.MessageType = []*descriptorpb.DescriptorProto{{Name: new("User"), Field: []*descriptorpb.FieldDescriptorProto{{
				Name: new("e"), Number: new(int32(1)), TypeName: &name, Label: descriptorpb.FieldDescriptorProto_LABEL_OPTIONAL.Enum(),
			}}}}
		}
		if !parsed(ours).Equal(parsed(asBase64(descriptor))) {
			t.Errorf("%s differs from Google's", google.Path())
		}
		return true
	})
	if compared != 19 {
		t.Errorf("compared %d files", compared)
	}
}

func TestReferences(t *testing.T) {
	money := &format.Text{Schema: proto3 + `package base; import "google/protobuf/duration.proto"; message Money { int64 cents = 1; google.protobuf.Duration held = 2; }`}
	all := &format.Text{Schema: proto3 + `import public "money.proto";`, References: []format.Reference{{Name: "money.proto", Text: money}}}
	order := &format.Text{
		Schema: proto3 + `package base.shop; import "validate/validate.proto"; import "all.proto";
			message Order { Money Money = 1 [(validate.rules).message.required = true]; }
			service Orders { rpc Get (Missing) returns (Order); }`,
		References: []format.Reference{{Name: "all.proto", Text: all}},
	}
	got := toJSON(t, must(decode(must(newFormat().Parse(order)), []byte{0x0a, 2, 0x08, 5})))
	if want := `{"Money":{"cents":5,"held":null}}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	order.References = nil
	_, err := newFormat().Parse(order)
	wantError(t, err, `field "base.shop.Order.Money": type "Money" is not defined, and the schema has no reference for its imports "validate/validate.proto, all.proto"`)
}

func TestUnknownEdition(t *testing.T) {
	file := asBase64(&descriptorpb.FileDescriptorProto{Syntax: new("editions"), Edition: descriptorpb.Edition_EDITION_MAX.Enum()})
	_, err := newFormat().Parse(&format.Text{References: []format.Reference{{Name: "cmd/protoc-gen-go/testdata/a.proto", Text: &format.Text{Schema: file}}}})
	wantError(t, err, "EDITION_MAX is not supported")
}

func TestParseRefuses(t *testing.T) {
	for schema, want := range map[string]string{
		proto3 + "\nmessage A { int32 a = ; }":            "(schema):2:23: syntax error",
		proto3 + "message A { int32 a = 1; bool b = 1; }": "conflicting fields",
		`{"type":"record"}`:                               "syntax error",
		"AAAA":                                            "not of a file's descriptor",
		`edition = "2023"; option features.message_encoding = DELIMITED;`: "set it on fields",
	} {
		_, err := newFormat().Parse(&format.Text{Schema: schema})
		wantError(t, err, want)
	}
}

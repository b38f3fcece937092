package registry

import (
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/standin/registryfake"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/avro"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/format"
	"github.com/penstock-connect/penstock/runtime/convert/registry/internal/protobuf"
)

func TestProtobufStructReachesTheOtherFormats(t *testing.T) {
	r := newCoreRig(t)
	converterOf := func(newFormat func() format.Format) *converter {
		c := plugin("Converter", newFormat).New().(*converter)
		if err := connect.Parse(c.Declare, map[string]string{"schema.registry.url": r.URL()}, nil).Err(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { c.Close() })
		return c
	}
	id := r.Register("in-value", registryfake.Schema{Type: format.Protobuf,
		Text: `syntax = "proto3"; import "google/protobuf/struct.proto"; message M { google.protobuf.Struct a = 1; }`})
	const nullAndTrueUnderK = "\x0a\x11\x0a\x0f\x0a\x01k\x12\x0a\x32\x08\x0a\x02\x08\x00\x0a\x02\x20\x01"
	d, err := converterOf(protobuf.New).Decode(t.Context(), valueOf("in"), withID(id, "\x00"+nullAndTrueUnderK))
	if err != nil {
		t.Fatal(err)
	}
	r.wantBytes(converterOf(protobuf.New), d, id+1, "\x00"+nullAndTrueUnderK)
	toAvro := converterOf(avro.New)
	written, err := toAvro.Encode(t.Context(), valueOf("avro"), d)
	if err == nil {
		_, err = toAvro.Decode(t.Context(), valueOf("avro"), written)
	}
	if err != nil {
		t.Error(err)
	}
	r.wantError(r.write(r.converter(), d), badRecord, "deep")
}

package source

import (
	"fmt"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/runtime/internal/catalog"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

func TestTheTextNullIsNeverWrittenAsATombstone(t *testing.T) {
	for _, converter := range []string{"", "JsonConverter", "StringConverter", "AvroConverter", "ProtobufConverter"} {
		given := properties{"transforms": "p", "transforms.p.type": "ParseJson$Value", "value.converter": converter,
			"value.converter.schemas.enable": "false", "value.converter.schema.registry.url": "http://127.0.0.1:1"}
		options := task.Options{Spec: loadSpec(t, new(script), given, catalog.Plugins{})}
		pipeline := task.NewPipeline(options.Spec, task.NewReporter(options))
		encode := func(value connect.Data) ([]byte, error) {
			var m producer.Message
			_, err := pipeline.Encode(t.Context(), &connect.Record{Topic: "t", Value: value}, &m, new([]producer.Header))
			return m.Value, err
		}
		if got, err := encode(connect.Bytes(nil)); got != nil || err != nil {
			t.Errorf("%s: a tombstone became %q, %v", converter, got, err)
		}
		if got, err := encode(connect.Text("null")); converter != "JsonConverter" {
			wantText(t, fmt.Sprint(err), "would write a tombstone")
		} else if string(got) != "null" {
			t.Errorf("the text null became %q, %v", got, err)
		}
	}
}

package transform_test

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connect/connecttest"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/runtime/transform"
)

var settings = map[string]map[string]string{
	"Cast":                    {"spec": "id:string"},
	"DropHeaders":             {"headers": "first"},
	"ExtractField":            {"field": "id"},
	"HeaderFrom":              {"fields": "name", "headers": "moved", "operation": "move"},
	"HoistField":              {"field": "whole"},
	"InsertField":             {"topic.field": "topic", "static.field": "static", "static.value": "x"},
	"InsertHeader":            {"header": "added", "value.literal": "[1, 2]"},
	"MaskField":               {"fields": "name"},
	"RegexRouter":             {"regex": "(.*)", "replacement": "$1-copy"},
	"ReplaceField":            {"exclude": "id", "renames": "name:title"},
	"SetSchemaMetadata":       {"schema.name": "renamed"},
	"TimestampConverter":      {"field": "id", "target.type": "string", "format": "yyyy-MM-dd"},
	"ValueToKey":              {"fields": "id"},
	"TemplateRouter":          {"topic.format": "${topic}-${header.first}-${key.id}-${value.name}"},
	"FieldValueMatches$Key":   {"field": "id", "pattern": "0"},
	"FieldValueMatches$Value": {"field": "name", "pattern": "a.*"},
	"HeaderValueMatches":      {"name": "first", "pattern": "a.*"},
	"HasHeaderKey":            {"name": "first"},
	"TopicNameMatches":        {"pattern": "a.*"},
}

// samples returns two records with a schema, and then two without.
func samples() []connect.Record {
	schema := &connect.Schema{Type: connect.TypeStruct, Fields: []connect.SchemaField{
		{Name: "id", Schema: &connect.Schema{Type: connect.TypeInt64}}, {Name: "name", Schema: connect.OptionalString},
	}}
	var records []connect.Record
	for i, name := range []string{"ada", "bob", "cy", "di"} {
		id := int64(i) << 32
		d := connect.Data{Schema: schema, Value: &connect.Struct{Schema: schema, Values: []any{id, name}}}
		if i >= 2 {
			d = connect.Data{Value: &connect.Map{Entries: []connect.MapEntry{{Key: "id", Value: id}, {Key: "name", Value: name}}}}
		}
		records = append(records, connect.Record{
			Topic: name, Time: time.UnixMilli(id), Key: d, Value: d,
			Headers: []connect.Header{{Name: "first", Value: connect.Text(name)}, {Name: "second"}},
		})
	}
	return records
}

func TestContract(t *testing.T) {
	for _, plugin := range transform.Transforms() {
		name, _, _ := strings.Cut(java.SimpleName(plugin.Class), "$")
		subject := connecttest.TransformSubject{Plugin: plugin, Config: settings[name], Samples: samples()}
		if name == "SetSchemaMetadata" {
			subject.Samples = subject.Samples[:2]
		}
		if name == "ParseJson" {
			for i, r := range subject.Samples {
				text := connect.Text(`{"name":"` + r.Topic + `","tags":[1.50,{"a\n":null}]}`)
				subject.Samples[i].Key, subject.Samples[i].Value = text, connect.Bytes(text.Raw)
			}
		}
		if err := connecttest.TestTransform(t.Context(), subject); err != nil {
			t.Error(err)
		}
		subject.Config = map[string]string{"field.syntax.version": "V2"}
		maps.Copy(subject.Config, settings[name])
		if connect.Parse(plugin.New().Declare, subject.Config, nil).Unknown == nil {
			if err := connecttest.TestTransform(t.Context(), subject); err != nil {
				t.Error("with V2:", err)
			}
		}
	}
	for _, plugin := range transform.Predicates() {
		subject := connecttest.PredicateSubject{Plugin: plugin, Config: settings[java.SimpleName(plugin.Class)], Samples: samples()}
		if err := connecttest.TestPredicate(t.Context(), subject); err != nil {
			t.Error(err)
		}
	}
}

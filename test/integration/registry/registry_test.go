//go:build integration

// Package registry checks how the converters take the replies of a real schema registry.
package registry

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/convert/registry"
	"github.com/penstock-connect/penstock/test/rig"
)

type converter interface {
	connect.Converter
	connect.Decoder
	io.Closer
	PingRegistry(context.Context) error
}

func open(t *testing.T, class, url string, settings ...string) converter {
	t.Helper()
	values := map[string]string{"schema.registry.url": url}
	for pair := range slices.Chunk(settings, 2) {
		values[pair[0]] = pair[1]
	}
	classes := registry.Converters()
	i := slices.IndexFunc(classes, func(p connect.ConverterPlugin) bool { return strings.HasSuffix(p.Class, class) })
	c := classes[i].New().(converter)
	rig.Check(t, connect.Parse(c.Declare, values, nil).Err())
	t.Cleanup(func() { c.Close() })
	return c
}

func ship(kind connect.Type, value any) connect.Data {
	s := &connect.Schema{Type: connect.TypeStruct, Name: "a.Ship", Fields: []connect.SchemaField{{Name: "n", Schema: &connect.Schema{Type: kind}}}}
	return connect.Data{Schema: s, Value: &connect.Struct{Schema: s, Values: []any{value}}}
}

func at(topic string) *connect.Conversion {
	return &connect.Conversion{Topic: topic, Part: connect.PartValue}
}

func wantError(t *testing.T, err error, retriable bool, text string) {
	t.Helper()
	if err == nil || connect.IsRetriable(err) != retriable || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v (retriable: %t), want %q (retriable: %t)", err, connect.IsRetriable(err), text, retriable)
	}
}

func TestRealRegistry(t *testing.T) {
	const json, avro = "JsonSchemaConverter", "AvroConverter"
	server, one := rig.NewRegistry(t), ship(connect.TypeInt32, int32(1))
	call := func(t *testing.T, method, path string, body any) string {
		t.Helper()
		reply, err := server.Do(method, path, body)
		if err != nil || reply.Code != http.StatusOK {
			t.Fatalf("%s %s: %v, %v", method, path, reply, err)
		}
		return strings.TrimSpace(string(reply.Body))
	}
	roundTrip := func(t *testing.T, c converter, topic string, d connect.Data) connect.Data {
		t.Helper()
		b, err := c.Encode(t.Context(), at(topic), d)
		rig.Check(t, err)
		got, err := c.Decode(t.Context(), at(topic), b)
		rig.Check(t, err)
		if s, ok := got.Value.(*connect.Struct); !ok || s.Values[0] != int32(1) {
			t.Fatalf("got %+v", got)
		}
		return got
	}

	t.Run("takeover makes no version", func(t *testing.T) {
		call(t, "POST", "/subjects/old-value/versions", map[string]string{"schemaType": "JSON", "schema": `{"title": "a.Ship", "type": "object",
			"properties": {"n": {"connect.type": "int32", "type": "integer", "connect.index": 0}}}`})
		got := roundTrip(t, open(t, json, server.URL), "old", one)
		if versions := call(t, "GET", "/subjects/old-value/versions", nil); versions != "[1]" || got.Schema.Version != 1 {
			t.Errorf("read version %d of %s", got.Schema.Version, versions)
		}
	})
	t.Run("latest with a reference", func(t *testing.T) {
		call(t, "POST", "/subjects/n.json/versions", map[string]string{"schemaType": "JSON",
			"schema": `{"$schema":"http://json-schema.org/draft-07/schema#","type":"integer","connect.type":"int32"}`})
		call(t, "POST", "/subjects/ref-value/versions", map[string]any{
			"schemaType": "JSON", "schema": `{"type":"object","properties":{"n":{"$ref":"n.json"}}}`,
			"references": []map[string]any{{"name": "n.json", "subject": "n.json", "version": 1}},
		})
		roundTrip(t, open(t, json, server.URL, "auto.register.schemas", "false", "use.latest.version", "true"), "ref",
			connect.Data{Value: &connect.Map{Entries: []connect.MapEntry{{Key: "n", Value: int64(1)}}}})
	})
	t.Run("bad records", func(t *testing.T) {
		c := open(t, avro, server.URL)
		roundTrip(t, c, "strict", one)
		call(t, "PUT", "/config/strict-value", map[string]string{"compatibility": "BACKWARD"})
		_, err := c.Encode(t.Context(), at("strict"), ship(connect.TypeString, "x"))
		wantError(t, err, false, "409")
		_, err = open(t, avro, server.URL, "auto.register.schemas", "false").Encode(t.Context(), at("strict"), ship(connect.TypeString, "x"))
		wantError(t, err, false, "no version of it")
		_, err = c.Decode(t.Context(), at("strict"), []byte{0, 0, 1, 0, 0, 2})
		wantError(t, err, false, "no such schema")
	})
	t.Run("stalls", func(t *testing.T) {
		c := open(t, json, server.URL, "auto.register.schemas", "false")
		rig.Check(t, c.PingRegistry(t.Context()))
		_, err := c.Encode(t.Context(), at("absent"), one)
		wantError(t, err, true, "register the schema")
		wrongPath := open(t, json, server.URL+"/wrong")
		wantError(t, wrongPath.PingRegistry(t.Context()), true, "/wrong")
		_, err = wrongPath.Decode(t.Context(), at("old"), []byte{0, 0, 0, 0, 1, '1'})
		wantError(t, err, true, "/wrong")
		server.Kill()
		_, err = c.Decode(t.Context(), at("old"), []byte{0, 0, 0, 0, 1, '1'})
		wantError(t, err, true, server.URL)
	})
}

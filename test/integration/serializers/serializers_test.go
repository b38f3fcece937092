//go:build integration

// Package serializers tests the Protobuf and JSON Schema converters against
// Confluent's Python serializers, with a real registry.
package serializers

import (
	"bytes"
	"encoding/json"
	"io"
	"math/big"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/convert"
	"github.com/penstock-connect/penstock/runtime/convert/registry"
	"github.com/penstock-connect/penstock/test/rig"
)

// message is a request to testdata/peer.py, or its reply.
type message struct {
	Format     string            `json:"format"`
	Topic      string            `json:"topic"`
	Schema     string            `json:"schema,omitempty"` // in Protobuf, a message of order.proto
	References map[string]string `json:"references,omitempty"`
	Value      json.RawMessage   `json:"value,omitempty"`
	Record     []byte            `json:"record,omitempty"`
}

type peers struct {
	python rig.Python
	url    string
}

func TestPythonSerializers(t *testing.T) {
	var p peers
	var installErr error
	var installing sync.WaitGroup
	installing.Go(func() {
		p.python, installErr = rig.Pip("confluent-kafka[protobuf,json]==2.16.1", "grpcio-tools==1.86.1")
	})
	defer installing.Wait()
	p.url = rig.NewRegistry(t).URL
	installing.Wait()
	rig.Check(t, installErr)

	t.Run("our schemas", p.testOurSchemas)
	t.Run("their schemas", p.testTheirSchemas)
}

// We register and write. Python reads by our schema and writes that again, and we read it.
func (p peers) testOurSchemas(t *testing.T) {
	const common = `"small":-8,"ratio":0.5,"ok":true,"name":"é\"","blob":"AP8=","tags":["a",""],"address":{"city":"Oslo"}`
	const protobuf = `{` + common + `,"big":"-9007199254740993","counts":[{"key":"k","value":3}],"price":{"value":"+y4=","precision":4,"scale":2},
		"day":{"year":2024,"month":2,"day":29},"time":{"hours":1,"nanos":5000000},"at":"2024-02-29T01:00:00.005Z","empty":""}`
	cases := []struct {
		format, setting string
		data            connect.Data
		python          string
	}{
		{"PROTOBUF", "optional.for.nullables", everyType(), protobuf},
		{"PROTOBUF", "wrapper.for.nullables", everyType(), protobuf},
		{"PROTOBUF", "", connect.Text("a key"), `{"value":"a key"}`},
		{"JSON", "", everyType(), `{` + common + `,"big":-9007199254740993,"counts":{"k":3},"price":"+y4=",
			"day":19782,"time":3600005,"at":1709168400005,"empty":"","absent":null}`},
	}
	var requests []message
	var converters []converter
	for _, c := range cases {
		ours, topic := p.converter(t, c.format, map[string]string{c.setting: "true"}), rig.Name("ours")
		converters = append(converters, ours)
		requests = append(requests, message{Format: c.format, Topic: topic, Record: ours.encode(t, topic, c.data)})
	}
	for i, reply := range p.ask(t, requests) {
		wantJSON(t, "Python read", reply.Value, cases[i].python)
		wantJSON(t, "we read", toJSON(t, converters[i].decode(t, requests[i].Topic+"-echo", reply.Record)), string(toJSON(t, cases[i].data)))
	}
}

// Python registers and writes. We read that, and write parsed JSON with its schema, which it reads.
func (p peers) testTheirSchemas(t *testing.T) {
	const order = `{"id":"7","customer":{"name":"Ada"},"lines":[{"item":"tea","weight":0.25}],"stock":{"tea":-2},"state":"PAID",
		"placed_at":"2024-02-29T01:00:00.005Z","cash":{"currency_code":"NOK","units":"12"}}`
	const event = `{"id":9007199254740993,"kind":"paid","customer":{"name":"Ada"},"weights":[0.25,2.5]}`
	cases := []struct {
		message
		ours string
	}{
		{message{Format: "PROTOBUF", Schema: "shop.Order", Value: []byte(order)},
			`{"payment_0":{"voucher":null,"cash":{"currency_code":"NOK","units":12,"nanos":0}},"id":7,"customer":{"name":"Ada","email":null},
			"lines":[{"item":"tea","weight":0.25}],"stock":{"tea":-2},"state":"PAID","placed_at":1709168400005}`},
		{message{Format: "PROTOBUF", Schema: "shop.Order.Line", Value: []byte(`{"item":"tea"}`)}, `{"item":"tea","weight":0.0}`},
		{message{Format: "JSON", Value: []byte(event),
			Schema: `{"title":"Event","type":"object","required":["id"],"additionalProperties":false,"properties":{"id":{"type":"integer"},
				"kind":{"type":"string","enum":["new","paid"]},"customer":{"$ref":"customer.json"},"weights":{"type":"array","items":{"type":"number"}}}}`,
			References: map[string]string{"customer.json": `{"type":"object","properties":{"name":{"type":"string"}}}`}}, event},
	}
	var writes, reads []message
	for _, c := range cases {
		c.Topic = rig.Name("theirs")
		writes = append(writes, c.message)
	}
	for i, reply := range p.ask(t, writes) {
		request := writes[i]
		ours := p.converter(t, request.Format, map[string]string{"auto.register.schemas": "false", "use.latest.version": "true"})
		read := ours.decode(t, request.Topic, reply.Record)
		wantJSON(t, "we read", toJSON(t, read), cases[i].ours)
		written := []connect.Data{read}
		if request.Schema != "shop.Order.Line" { // data with no schema is the file's first message
			written = append(written, fromJSON(t, request.Value))
		}
		for _, d := range written {
			// A map with one entry and a oneof that comes last leave no choice of order.
			if request.Record = ours.encode(t, request.Topic, d); request.Format == "PROTOBUF" && !bytes.Equal(request.Record, reply.Record) {
				t.Errorf("we wrote %x, Python %x", request.Record, reply.Record)
			}
			reads = append(reads, request)
		}
	}
	for i, reply := range p.ask(t, reads) {
		wantJSON(t, "Python read", reply.Value, string(reads[i].Value))
	}
}

func everyType() connect.Data {
	of := func(kind connect.Type) *connect.Schema { return &connect.Schema{Type: kind} }
	logical := func(kind connect.Type, name string) *connect.Schema {
		return &connect.Schema{Type: kind, Name: name, Version: 1}
	}
	address := &connect.Schema{Type: connect.TypeStruct, Fields: []connect.SchemaField{{Name: "city", Schema: of(connect.TypeString)}}}
	price := logical(connect.TypeBytes, connect.LogicalDecimal)
	price.Parameters = connect.Fields{{Name: "scale", Value: "2"}}
	day, ofDay := time.Date(2024, 2, 29, 0, 0, 0, 0, time.UTC), time.Hour+5*time.Millisecond

	all := &connect.Struct{Schema: &connect.Schema{Type: connect.TypeStruct, Name: "shop.Everything"}}
	add := func(name string, schema *connect.Schema, value any) {
		all.Schema.Fields, all.Values = append(all.Schema.Fields, connect.SchemaField{Name: name, Schema: schema}), append(all.Values, value)
	}
	add("small", of(connect.TypeInt8), int8(-8))
	add("big", of(connect.TypeInt64), int64(-9007199254740993))
	add("ratio", of(connect.TypeFloat32), float32(0.5))
	add("ok", of(connect.TypeBoolean), true)
	add("name", of(connect.TypeString), `é"`)
	add("blob", of(connect.TypeBytes), []byte{0, 0xff})
	add("tags", &connect.Schema{Type: connect.TypeArray, Values: of(connect.TypeString)}, []any{"a", ""})
	add("counts", &connect.Schema{Type: connect.TypeMap, Keys: of(connect.TypeString), Values: of(connect.TypeInt32)},
		&connect.Map{Entries: []connect.MapEntry{{Key: "k", Value: int32(3)}}})
	add("address", address, &connect.Struct{Schema: address, Values: []any{"Oslo"}})
	add("price", price, connect.Decimal{Unscaled: big.NewInt(-1234), Scale: 2})
	add("day", logical(connect.TypeInt32, connect.LogicalDate), day)
	add("time", logical(connect.TypeInt32, connect.LogicalTime), time.Unix(0, 0).Add(ofDay))
	add("at", logical(connect.TypeInt64, connect.LogicalTimestamp), day.Add(ofDay))
	add("empty", connect.OptionalString, "")
	add("absent", connect.OptionalString, nil)
	return connect.Data{Schema: all.Schema, Value: all}
}

// ask returns one reply for each request.
func (p peers) ask(t *testing.T, requests []message) []message {
	t.Helper()
	var lines bytes.Buffer
	for _, request := range requests {
		rig.Check(t, json.NewEncoder(&lines).Encode(request))
	}
	script := p.python.Command("testdata/peer.py", p.url)
	script.Stdin = &lines
	output, err := rig.Output(script)
	rig.Check(t, err)
	replies, decoder := make([]message, len(requests)), json.NewDecoder(bytes.NewReader(output))
	for i := range replies {
		rig.Check(t, decoder.Decode(&replies[i]))
	}
	return replies
}

type converter struct{ connect.Converter }

func (p peers) converter(t *testing.T, format string, settings map[string]string) converter {
	settings["schema.registry.url"] = p.url
	for _, plugin := range registry.Converters() {
		if strings.Contains(plugin.Class, "."+strings.ToLower(format)+".") {
			c := plugin.New()
			t.Cleanup(func() { c.(io.Closer).Close() })
			return configured(t, c, settings)
		}
	}
	t.Fatalf("no converter for %s", format)
	return converter{}
}

func configured(t *testing.T, c connect.Converter, settings map[string]string) converter {
	rig.Check(t, connect.Parse(c.Declare, settings, nil).Err())
	return converter{c}
}

func (c converter) encode(t *testing.T, topic string, d connect.Data) []byte {
	t.Helper()
	b, err := c.Encode(t.Context(), &connect.Conversion{Topic: topic, Part: connect.PartValue}, d)
	rig.Check(t, err)
	return b
}

func (c converter) decode(t *testing.T, topic string, b []byte) connect.Data {
	t.Helper()
	d, err := c.Converter.(connect.Decoder).Decode(t.Context(), &connect.Conversion{Topic: topic, Part: connect.PartValue}, b)
	rig.Check(t, err)
	return d
}

func plainJSON(t *testing.T) converter {
	return configured(t, convert.JSON(), map[string]string{"schemas.enable": "false"})
}

func toJSON(t *testing.T, d connect.Data) []byte      { return plainJSON(t).encode(t, "", d) }
func fromJSON(t *testing.T, text []byte) connect.Data { return plainJSON(t).decode(t, "", text) }

// wantJSON compares numbers by their text, and ignores the order of keys.
func wantJSON(t *testing.T, what string, got []byte, want string) {
	t.Helper()
	var values [2]any
	for i, text := range []string{string(got), want} {
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		rig.Check(t, decoder.Decode(&values[i]))
	}
	if !reflect.DeepEqual(values[0], values[1]) {
		t.Errorf("%s %s\nwant %s", what, got, want)
	}
}

package pubsub

import (
	"log/slog"
	"math"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/conn"
	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
)

func TestSinkMessages(t *testing.T) {
	t.Parallel()
	r := connect.Record{
		Key: connect.Bytes([]byte("u7")), Value: connect.Bytes([]byte{0, 0xff}), Time: time.UnixMilli(1700),
		Headers: []connect.Header{rawHeader("site", []byte("a")), rawHeader("trace", []byte{})},
	}
	for _, test := range []struct{ config, attributes settings }{
		{nil, settings{"key": "u7", "site": "a", "trace": ""}},
		{settings{"key.attribute": "", "headers.as.attributes": "false"}, nil},
		{
			settings{"key.attribute": "site", "id.attribute": "id", "timestamp.attribute": "at"},
			settings{
				"site": "u7", "id": "orders:3:41:1700", "at": "1700", "trace": "",
				"penstock.header.0": "a", "penstock.layout": "v=1&text=site&text=trace",
			},
		},
	} {
		ownSink.run(t, test.config, func(t *testing.T, f *sinkFixture) {
			equal(t, "message", f.message(r), pubsubfake.Message{Data: r.Value.Raw, Attributes: test.attributes})
		})
	}
}

func TestSourceRestoresRecords(t *testing.T) {
	t.Parallel()
	restore := shaper(t, PullSource(), settings{"restore.records": "true", "id.attribute": "id", "timestamp.attribute": "at"})
	equal(t, "a plain message", show(restore(delivery("o", settings{"id": "1", "at": "1700", "h": "v"}))), `<nil> "hi" 1700 h=[118]`)
	equal(t, "a binary key", restore(delivery("", settings{"key": "/w==", "penstock.layout": "v=1&key=base64"})).Key.Raw, []byte{0xff})
	mentions(t, restore(delivery("", settings{"penstock.layout": "v=2"})).Fault, "penstock.layout", "v=2")
}

func structOf(fields ...any) connect.Data {
	value := &connect.Struct{Schema: &connect.Schema{Type: connect.TypeStruct}}
	for i := 0; i < len(fields); i += 2 {
		d := fields[i+1].(connect.Data)
		value.Schema.Fields = append(value.Schema.Fields, connect.SchemaField{Name: fields[i].(string), Schema: d.Schema})
		value.Values = append(value.Values, d.Boxed())
	}
	return connect.Data{Schema: value.Schema, Value: value}
}

func mapOf(pairs ...any) *connect.Map {
	m := &connect.Map{}
	for i := 0; i < len(pairs); i += 2 {
		m.Entries = append(m.Entries, connect.MapEntry{Key: pairs[i], Value: pairs[i+1]})
	}
	return m
}

func TestSinkPublishesConvertedValuesAsJSON(t *testing.T) {
	t.Parallel()
	ownSink.run(t, nil, func(t *testing.T, f *sinkFixture) {
		m := f.message(connect.Record{Key: typed(connect.TypeInt32, int32(7)), Value: structOf(
			"text", connect.Text(`a"b`), "bytes", connect.Bytes([]byte("hi")), "none", connect.Bytes(nil),
			"at", typed(connect.TypeInt64, time.UnixMilli(1500)), "map", typed(connect.TypeMap, mapOf(int8(1), []any{true, 1.5, math.NaN()})),
		)})
		equal(t, "key", m.Attributes, settings{"key": "7"})
		equal(t, "data", string(m.Data), `{"text":"a\"b","bytes":"aGk=","none":null,"at":"1970-01-01T00:00:01.500Z","map":{"1":[true,1.5,"NaN"]}}`)
	})
}

func TestGoogleSinkMessages(t *testing.T) {
	t.Parallel()
	const body = "cps_message_body"
	googlesSink.run(t, nil, func(t *testing.T, f *sinkFixture) {
		for _, test := range []struct {
			value      connect.Data
			data       string
			attributes settings
		}{
			{connect.Text("zoë"), "zoë", nil},
			{typed(connect.TypeBytes, []byte{0xff}), "\xff", nil},
			{connect.Data{Value: mapOf("a", int64(1), "c", []any{int64(1), "x"})}, "{a=1, c=[1, x]}", nil},
			{connect.Data{Value: int64(12)}, "12", nil},
			{typed(connect.TypeMap, mapOf(body, int32(12), int8(1), mapOf("a", "b"), "none", nil)), "12", settings{"1": "{a=b}"}},
			{structOf("a", connect.Text("b")), "", settings{"a": "b"}},
			{
				structOf(body, typed(connect.TypeInt16, int16(0x6869)), "list", arrayOf(connect.TypeString, "a", "b"),
					"large", typed(connect.TypeFloat64, 1e10), "at", typed(connect.TypeInt64, time.UnixMilli(0)), "none", connect.Bytes(nil),
					"default", connect.Data{Schema: &connect.Schema{Type: connect.TypeString, Default: "d"}}, "bytes", connect.Bytes([]byte{0xff})),
				"hi", settings{"list": "[a, b]", "large": "1.0E10", "at": "Thu Jan 01 00:00:00 UTC 1970", "default": "d", "bytes": "/w=="},
			},
		} {
			m := f.message(connect.Record{Value: test.value, Headers: manyHeaders(1)})
			equal(t, "data and attributes", []any{string(m.Data), m.Attributes}, []any{test.data, test.attributes})
		}
		equal(t, "a struct key", f.message(connect.Record{Key: structOf("id", typed(connect.TypeInt32, int32(1)))}).Attributes,
			settings{"key": "Struct{id=1}"})
		mentions(t, f.refusal(connect.Record{Value: structOf("inner", structOf())}), `"inner"`, "flatten")
		mentions(t, f.refusal(connect.Record{Value: structOf("id", typed(connect.TypeInt32, nil))}), `"id" is null`)
		mentions(t, f.refusal(connect.Record{Value: arrayOf(connect.TypeMap, mapOf())}), "array of maps")
	})
	googlesSink.run(t, settings{"metadata.publish": "true", "headers.publish": "true", "messageBodyName": "b"}, func(t *testing.T, f *sinkFixture) {
		m := f.message(connect.Record{
			Key: connect.Text("k"), Time: time.UnixMilli(1700),
			Value:   typed(connect.TypeMap, mapOf("b", "data", "key", "lost", "kafka.topic", "lost")),
			Headers: []connect.Header{rawHeader("h", []byte("lost")), {Name: "h", Value: typed(connect.TypeInt8, int8(7))}, rawHeader("kafka.offset", []byte("o"))},
		})
		equal(t, "later attributes win", m, pubsubfake.Message{Data: []byte("data"), Attributes: settings{
			"key": "k", "kafka.topic": "routed", "kafka.partition": "3", "kafka.offset": "o", "kafka.timestamp": "1700", "h": "7",
		}})
	})
}

func TestSinkSettingsAreChecked(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		class      sinkClass
		key, value string
	}{
		{ownSink, "pubsub.topic", ""}, {ownSink, "pubsub.topic", "topics/t"}, {ownSink, "project", "projects/p"},
		{ownSink, "ordering.key", "value"}, {ownSink, "id.attribute", "key"}, {ownSink, "id.attribute", "googId"},
		{ownSink, "key.attribute", "penstock.layout"}, {googlesSink, "cps.topic", ""}, {googlesSink, "maxBufferSize", "0"},
		{googlesSink, "maxBufferBytes", "9500001"}, {googlesSink, "maxRequestTimeoutMs", "9999"}, {googlesSink, "maxOutstandingMessages", "0"},
	} {
		mentions(t, connect.Parse(test.class.plugin().NewSink().Declare, merged(test.class.minimal, settings{test.key: test.value}), nil).Err(), test.key)
	}
}

func TestGoogleSinkFindsTheEmulatorByItsVariable(t *testing.T) {
	server, err := pubsubfake.Start(0)
	must(t, err)
	defer server.Close()
	server.CreateTopic("p", "t")
	t.Setenv(conn.EmulatorVariable, server.Addr())
	for _, values := range []settings{{"cps.project": "p", "cps.topic": "t"}, googlesSink.minimal} {
		connector := GoogleSink().NewSink()
		must(t, connect.Parse(connector.Declare, merged(values, settings{"delayThresholdMs": "1"}), nil).Err())
		task, err := connector.Open(t.Context(), connect.Env{Log: slog.New(slog.DiscardHandler), Trouble: func(err error) { t.Error(err) }})
		must(t, err)
		f := &sinkFixture{t: t, task: task}
		p := f.start(t.Context(), keyed("a", "1"))
		must(t, task.Close(t.Context()))
		f.allAre(written, p)
	}
}

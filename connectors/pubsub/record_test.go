package pubsub

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/conn"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/message"
	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
)

// show renders a record as: key, value, timestamp, headers.
func show(r connect.Record) string {
	value := fmt.Sprintf("%q", r.Value.Boxed())
	if fields, ok := r.Value.Value.(*connect.Struct); ok {
		value = ""
		for i, field := range fields.Schema.Fields {
			value += fmt.Sprintf("{%s %s %s}", field.Name, field.Schema.Type, fields.Values[i])
		}
	}
	text := fmt.Sprint(r.Key.Boxed(), " ", value, " ", r.Time.UnixMilli())
	for _, h := range r.Headers {
		text += fmt.Sprint(" ", h.Name, "=", h.Value.Boxed())
	}
	return text
}

func delivery(orderingKey string, named settings) *message.Content {
	var list []message.Attribute
	for name, value := range named {
		list = append(list, message.Attribute{Name: name, Value: value})
	}
	return &message.Content{ID: "17", Data: []byte("hi"), PublishTime: time.UnixMilli(1000), OrderingKey: orderingKey, Attributes: message.SortAttributes(list)}
}

func shaper(t *testing.T, plugin connect.Plugin, more settings) func(*message.Content) connect.Record {
	source := configured(t, plugin, merged(minimal, minimalGoogle, more))
	return func(m *message.Content) (r connect.Record) {
		source.(interface {
			record(*message.Content, *connect.Record)
		}).record(m, &r)
		return r
	}
}

func TestRecordShapes(t *testing.T) {
	own, video, google := PullSource(), VideoplazaSource(), GoogleSource()
	named := settings{"key.attribute": "k", "timestamp.attribute": "at", "kafka.key.attribute": "k", "kafka.timestamp.attribute": "at"}
	headers, ordering := settings{"kafka.record.headers": "true"}, settings{"cps.makeOrderingKeyAttribute": "true"}
	for _, c := range []struct {
		plugin  connect.Plugin
		more    settings
		message *message.Content
		want    string
	}{
		{own, nil, delivery("", nil), `17 "hi" 1000`},
		{own, named, delivery("o", settings{"b": "2", "a": ""}), `o "hi" 1000 a= b=2`},
		{own, named, delivery("o", settings{"k": "x", "at": "5"}), `x "hi" 5 at=5 k=x`},
		{own, named, delivery("", settings{"at": "1970-01-01T01:00:02.5+01:00"}), `17 "hi" 2500 at=1970-01-01T01:00:02.5+01:00`},
		{own, named, delivery("", settings{"at": "-5"}), `17 "hi" 1000 at=-5`},
		{own, named, delivery("", settings{"at": "1700000000000000"}), `17 "hi" 1000 at=1700000000000000`},
		{own, named, delivery("", settings{"at": "9999-12-31T00:00:00Z"}), `17 "hi" 1000 at=9999-12-31T00:00:00Z`},
		{own, named, delivery("", settings{"at": "12:30"}), `17 "hi" 1000 at=12:30`},
		{own, settings{"attributes.as.headers": "false"}, delivery("", settings{"a": "1"}), `17 "hi" 1000`},
		{own, nil, &message.Content{ID: "17", PublishTime: time.UnixMilli(1)}, `17 "" 1`},

		{video, named, delivery("o", settings{"a": "1"}), `17 "hi" 1000`},
		{video, named, delivery("", settings{"k": "x", "at": "5"}), `x "hi" 5`},

		{google, nil, delivery("o", nil), `<nil> "hi" 1000`},
		{google, nil, delivery("", settings{"site": "a"}), `<nil> {message BYTES hi}{site STRING a} 1000`},
		{google, headers, delivery("", settings{"site": "a"}), `<nil> "hi" 1000 site=a`},
		{google, named, delivery("", settings{"k": "x", "at": "5"}), `x "hi" 5`},
		{google, merged(named, headers), delivery("", settings{"k": "x", "at": "5", "z": "1"}), `x "hi" 5 at=5 z=1`},
		{google, settings{"kafka.key.attribute": "orderingKey"}, delivery("o", nil), `o "hi" 1000`},
		{google, ordering, delivery("o", nil), `<nil> {message BYTES hi}{orderingKey STRING o} 1000`},
		{google, merged(ordering, headers), delivery("o", settings{"z": "1"}), `<nil> "hi" 1000 z=1 orderingKey=o`},
		{google, nil, delivery("", settings{"message": "m"}), `<nil> {message BYTES hi}{message_ STRING m} 1000`},
	} {
		equal(t, fmt.Sprint(c.plugin.Class, c.more), show(shaper(t, c.plugin, c.more)(c.message)), c.want)
	}
}

func TestGooglePartitions(t *testing.T) {
	// The second key's Java hash is the lowest int, which has no absolute value among ints.
	keys := []string{"cust-7", "polygenelubricants", "", "", "cust-7"}
	for scheme, want := range map[string][]int32{
		"round_robin":       {0, 1, 2, 3, 0},
		"hash_key":          {3, 0, 0, 0, 3},
		"ordering_key":      {3, 0, 0, 1, 3},
		"hash_value":        {2, 2, 2, 2, 2},
		"kafka_partitioner": nil,
	} {
		shape := shaper(t, GoogleSource(), settings{"kafka.partition.scheme": scheme, "kafka.partition.count": "4", "kafka.key.attribute": "orderingKey"})
		var got []int32
		for _, key := range keys {
			if r := shape(delivery(key, nil)); r.HasPartition {
				got = append(got, r.Partition)
			}
		}
		equal(t, scheme, got, want)
	}
}

func TestShapingAllocatesOnlyHeaders(t *testing.T) {
	source := configured(t, PullSource(), merged(minimal, settings{"key.attribute": "k", "timestamp.attribute": "at"})).(*pullSource)
	m, r := delivery("", settings{"k": "x", "at": "5"}), new(connect.Record)
	equal(t, "allocations", testing.AllocsPerRun(100, func() { source.record(m, r) }), 1)
}

func TestRecordCarriesAnInformationalOffset(t *testing.T) {
	t.Parallel()
	f := newFixture(t, plain, settings{"subscription": "projects/p/subscriptions/s", "project": "elsewhere"})
	ids := f.send(pubsubfake.Message{Data: []byte("x")})
	r := f.open().poll(1)[0]
	partition := r.Position.Partition
	equal(t, "topic and partition", []any{r.Topic, partition.Key, partition.Informational},
		[]any{"out", connect.Fields{{Name: "subscription", Value: "projects/p/subscriptions/s"}}, true})
	equal(t, "offset", partition.Offset(r.Position),
		connect.Fields{{Name: "message_id", Value: ids[0]}, {Name: "publish_time", Value: r.Time.UnixMilli()}})
}

func TestGoogleClassFindsTheEmulator(t *testing.T) {
	for _, streaming := range []string{"true", "false"} {
		f := newFixture(t, plain)
		passedOver := newFixture(t, plain)
		t.Setenv(conn.EmulatorVariable, f.Addr())
		f.plugin = GoogleSource()
		f.settings = merged(minimalGoogle, settings{"cps.useEmulator": "true", "cps.endpoint": passedOver.Addr(), "cps.streamingPull.enabled": streaming})
		sent := f.sendNumbered(1, "")
		equal(t, "records", values(f.open().poll(1)), sent)
	}
}

func TestRecordsHaveADeclaredShape(t *testing.T) {
	fits := func(shape connect.DataShape, data connect.Data) bool {
		null := data.Boxed() == nil
		return shape.Schema.Type == data.Schema.Type && shape.Schema.Optional == data.Schema.Optional &&
			(shape.Null == connect.SometimesNull || null == (shape.Null == connect.AlwaysNull))
	}
	for _, plugin := range []connect.Plugin{PullSource(), VideoplazaSource(), GoogleSource()} {
		for _, more := range []settings{nil, {"kafka.record.headers": "true"}, {"kafka.key.attribute": "k"}, {"kafka.key.attribute": "orderingKey"}} {
			shapes := configured(t, plugin, merged(minimal, minimalGoogle, more)).(connect.Shaper).Shapes()
			seen := map[int]bool{}
			for _, m := range []*message.Content{{ID: "1"}, delivery("o", settings{"k": "x"}), delivery("", settings{"a": "1"})} {
				r := shaper(t, plugin, more)(m)
				i := slices.IndexFunc(shapes, func(s connect.Shape) bool { return fits(s.Key, r.Key) && fits(s.Value, r.Value) })
				if seen[i] = true; i < 0 {
					t.Errorf("%s with %v: no shape for %s", plugin.Class, more, show(r))
				}
			}
			equal(t, "shapes that occur", len(seen), len(shapes))
		}
	}
}

package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/copier"
)

const assignedKey = "task.assigned.partitions"

func parseWith(declare func(*connect.Config), extra settings) connect.Report {
	values := settings{"source.cluster.bootstrap.servers": "localhost:9092", "topics": "in"}
	maps.Copy(values, extra)
	return connect.Parse(declare, values, nil)
}

func parseSource(extra settings) (connect.Source, connect.Report) {
	s := Source().New()
	return s, parseWith(s.Declare, extra)
}

func TestBadSettingsAreNamed(t *testing.T) {
	for _, c := range []struct {
		key   string
		extra settings
	}{
		{"source.cluster.bootstrap.servers", settings{"source.cluster.bootstrap.servers": ""}},
		{"source.cluster.isolation.level", settings{"source.cluster.isolation.level": "serializable"}},
		{"topics", settings{"topics": ""}},
		{"topics", settings{"topics": "a.*"}},
		{"topics.regex", settings{"topics.regex": "a.*"}},
		{"topics.regex", settings{"topics": "", "topics.regex": "("}},
		{"assign", settings{"topics": "", "assign": `{"a":[]}`}},
		{"assign", settings{"topics": "", "assign": `{"a":[null]}`}},
		{"topic.format", settings{"topic.format": "${name}"}},
		{"topic.replication.factor", settings{"topic.replication.factor": "0"}},
		{"starting.offsets", settings{"starting.offsets": "yesterday"}},
		{"starting.offsets", settings{"starting.offsets": `{"in":{"0":-3}}`}},
		{"offsetRange.maxSizeRatio", settings{"offsetRange.maxSizeRatio": "1"}},
		{"backpressure.pid.minRate", settings{"backpressure.pid.minRate": "0"}},
		{"backpressure.pid.integral", settings{"backpressure.pid.integral": "-1"}},
		{"maxRatePerPartition", settings{"batch.interval.ms": "0", "spark.streaming.kafka.maxRatePerPartition": "5"}},
		{"minRatePerPartition", settings{"batch.interval.ms": "0", "minRatePerPartition": "5"}},
		{"backpressure.enabled", settings{"batch.interval.ms": "0", "backpressure.enabled": "true"}},
	} {
		_, report := parseSource(c.extra)
		if !slices.ContainsFunc(report.Problems, func(p connect.Problem) bool { return p.Key == c.key }) {
			t.Errorf("%v: no problem on %s, but %v", c.extra, c.key, report.Problems)
		}
	}
	_, report := parseSource(settings{"source.cluster.group.id": "g", "backpressure.initialRate": "5", "starting.offsets": `{"other":{"0":1}}`})
	wantEqual(t, "warnings", len(report.Warnings), 3)
}

func TestSparkNamesReachTheReader(t *testing.T) {
	values := settings{"source.cluster.max.poll.records": "7", "task.count": "2"}
	for key, value := range (settings{
		"kafka.maxRatePerPartition": "1", "kafka.minRatePerPartition": "2", "kafka.offsetRange.maxSizeRatio": "3",
		"kafka.consumer.cache.maxSize": "4", "kafka.consumer.cache.expireAfterAccessSec": "5", "kafka.consumer.poll.ms": "6",
		"kafka.offsets.maxRetries": "7", "backpressure.enabled": "true", "backpressure.initialRate": "16", "backpressure.pid.minRate": "18",
		"backpressure.pid.proportional": "10", "backpressure.pid.integral": "11", "backpressure.pid.derived": "12",
	}) {
		values["spark.streaming."+key] = value
	}
	var s copier.Settings
	must(t, parseWith(func(c *connect.Config) { declare(c, &s) }, values).Err())
	c := s.ReaderConfig(connect.Env{}, nil, nil)
	// The two tasks share the rates that span the stream.
	wantEqual(t, "reader", fmt.Sprint(c.MaxRatePerPartition, c.MinRatePerPartition, c.MaxSizeRatio, c.Pool, c.PollTimeout, c.Retries, *c.Backpressure, c.Prefetch.Records),
		"1 2 3 {4 5s} 6ms 7 {8 9 10 11 12} 21")
}

func TestRecordsAreCopiedExactly(t *testing.T) {
	w := newWorld(t, 1, 3, settings{"topic.format": "copy.${topic}"})
	when := time.UnixMilli(1_700_000_000_123)
	w.send(w.producer(),
		&kgo.Record{Partition: 2, Key: []byte("k"), Timestamp: when, Headers: []kgo.RecordHeader{{Key: "h", Value: []byte{0xff}}, {Key: "h"}, {Value: []byte{}}}},
		&kgo.Record{Partition: 2, Value: []byte{}, Timestamp: when.Add(-time.Hour)})
	var got []string
	records := w.run().copy(2)
	for _, r := range records {
		text := fmt.Sprintf("%s %d %v %d %#v %#v", r.Topic, r.Partition, r.HasPartition, r.Time.UnixMilli(), r.Key.Raw, r.Value.Raw)
		for _, h := range r.Headers {
			text += fmt.Sprintf(" %s=%#v", h.Name, h.Value.Raw)
		}
		got = append(got, text)
	}
	wantEqual(t, "records", got, []string{
		"copy.in 2 true 1700000000123 []byte{0x6b} []byte(nil) h=[]byte{0xff} h=[]byte(nil) =[]byte{}",
		"copy.in 2 true 1699996400123 []byte(nil) []byte{}",
	})
	at := records[1].Position
	wantEqual(t, "description", at.Partition.Describe(at), `source topic "in", partition 2, offset 1`)
	if offset := at.Partition.Offset(at); len(offset) != 2 || offset.Get("next_offset") != int64(2) || offset.Get("topic_id") == "" {
		t.Errorf("the offset is %v", offset)
	}
}

func TestSelectionAndTasks(t *testing.T) {
	w := newWorld(t, 1, 3, nil)
	for _, topic := range []string{"inn", "tmp-in", "__in"} {
		must(t, w.source.CreateTopic(topic, 1, nil))
	}
	for _, c := range []struct {
		selection settings
		tasks     int
		want      string
	}{
		{settings{"topics": "inn, in"}, 2, "in-0,in-2 in-1,inn-0"},
		{settings{"topics.regex": "(?!tmp).*in"}, 9, "in-0 in-1 in-2"},
		{settings{"assign": `{"in":[2,0]}`}, 1, "in-0,in-2"},
	} {
		w.set(settings{"topics": "", "topics.regex": "", "assign": ""})
		w.set(c.selection)
		var got []string
		for _, task := range w.plan(w.connector(nil), c.tasks) {
			got = append(got, task[assignedKey])
		}
		wantEqual(t, fmt.Sprint(c.selection), strings.Join(got, " "), c.want)
	}
}

func TestStartingOffsets(t *testing.T) {
	t.Parallel()
	for start, want := range (settings{
		"earliest":                  "0-3 0-3",
		"latest":                    "3-3 3-3",
		"2020-01-01T01:00:02+01:00": "2-3 2-3",
		"2100-01-01T00:00:00Z":      "3-3 3-3",
		`{"in":{"0":1,"1":-1}}`:     "1-3 3-3",
		`{"in":{"0":-2}}`:           "0-3 0-3",
	}) {
		t.Run(start, func(t *testing.T) {
			w := newWorld(t, 1, 2, settings{"starting.offsets": start})
			for p := range int32(2) {
				records := numbered("in", p, 0, 3)
				for i, r := range records {
					r.Timestamp = time.Date(2020, 1, 1, 0, 0, i, 0, time.UTC)
				}
				producer := w.producer()
				for _, r := range records {
					w.send(producer, r)
				}
			}
			tasks := w.plan(w.connector(nil), 1)
			w.put("in", 0, 3, 1)
			w.put("in", 1, 3, 1)
			records := w.open(tasks[0]).copyUntil("the ends", func([]connect.Record) bool {
				return w.nextOffset("in", 0) == int64(4) && w.nextOffset("in", 1) == int64(4)
			})
			wantEqual(t, "keys", keys(records, "in", 0)+" "+keys(records, "in", 1), want)
		})
	}
}

func TestLatestAppliesOnlyToTheFirstStart(t *testing.T) {
	w := newWorld(t, 1, 1, settings{"starting.offsets": "latest"})
	w.put("in", 0, 0, 5)
	connector := w.connector(nil)
	first := w.open(w.plan(connector, 2)[0])
	wantEqual(t, "records before any arrive", len(first.copyTo(5)), 0)
	first.stop()

	w.grow("in", 2)
	w.put("in", 1, 0, 3)
	must(t, w.awaitChange(connector, patience))
	wantEqual(t, "a partition added while running", keys(w.open(w.plan(connector, 2)[1]).copy(3), "in", 1), "0-2")

	w.grow("in", 3)
	w.put("in", 0, 5, 1)
	w.put("in", 2, 0, 2)
	records := w.run().copy(3)
	wantEqual(t, "after a restart", keys(records, "in", 0)+" "+keys(records, "in", 2), "5-5 0-1")
}

func TestLatestWithNothingToReadAtFirst(t *testing.T) {
	t.Parallel()
	for name, selection := range map[string]settings{"list": {}, "pattern": {"topics": "", "topics.regex": "in"}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1, 0, selection)
			w.set(settings{"starting.offsets": "latest"})
			first := w.run()
			entries, err := first.poll(patience)
			must(t, err)
			first.write(entries)
			first.stop()
			must(t, w.source.CreateTopic("in", 1, nil))
			w.put("in", 0, 0, 2)
			wantEqual(t, "keys", keys(w.run().copy(2), "in", 0), "0-1")
		})
	}
}

func TestNewTopicsAreNoticed(t *testing.T) {
	w := newWorld(t, 1, 1, settings{"topics": "", "topics.regex": "in.*"})
	connector := w.connector(nil)
	w.plan(connector, 1)
	must(t, w.source.CreateTopic("other", 1, nil))
	if err := w.awaitChange(connector, 200*time.Millisecond); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("with no change: %v", err)
	}
	must(t, w.source.CreateTopic("inn", 1, nil))
	must(t, w.awaitChange(connector, 9*time.Second)) // short of the default interval
	wantEqual(t, "partitions", w.plan(connector, 1)[0][assignedKey], "in-0,inn-0")
}

func TestAMissingTopicIsTroubleUntilItAppears(t *testing.T) {
	w := newWorld(t, 1, 0, nil)
	r := w.run()
	wantError(t, w.troubled(), `"in"`)
	if w.source.TopicInfo("in") != nil {
		t.Fatal("reading created the topic")
	}
	must(t, w.source.CreateTopic("in", 1, nil))
	w.put("in", 0, 0, 1)
	r.copy(1)
	must(t, w.troubled())
}

func TestGroupOffsets(t *testing.T) {
	w := newWorld(t, 1, 1, settings{"offsets.group.id": "lag"})
	admin := kadm.NewClient(w.producer())
	w.put("in", 0, 0, 5)
	var earlier kadm.Offsets
	earlier.AddOffset("in", 0, 2, -1)
	must(t, admin.CommitAllOffsets(t.Context(), "lag", earlier))
	r := w.run()
	wantEqual(t, "resumed from the group", keys(r.copyTo(5), "in", 0), "2-4")
	committed, err := admin.FetchOffsets(t.Context(), "lag")
	must(t, err)
	wantEqual(t, "the group's offset", committed["in"][0].At, 5)

	refusing := w.source.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.UnknownMemberID, Count: -1})
	w.put("in", 0, 5, 1)
	r.copyTo(6)
	wantEqual(t, "a refused commit is logged", w.logged("offsets.group.id"), true)
	refusing.Remove()
	r.stop()

	w.store(ownKey("in", 0), nil)
	must(t, w.connector(nil).(connect.OffsetAlterer).AlterOffsets(t.Context(), w.env(), []connect.OffsetChange{{Partition: ownKey("in", 0)}}))
	wantEqual(t, "after a reset", keys(w.run().copyTo(6), "in", 0), "0-5")
}

func TestAlteredOffsetsAreVetted(t *testing.T) {
	s, _ := parseSource(nil)
	next := func(value any) connect.Fields { return connect.Fields{{Name: "next_offset", Value: value}} }
	alter := func(changes ...connect.OffsetChange) error {
		return s.(connect.OffsetAlterer).AlterOffsets(t.Context(), connect.Env{}, changes)
	}
	for want, change := range map[string]connect.OffsetChange{
		`"partition"`:   {Partition: ownKey("in", -1), Offset: next(int64(1))},
		`"topic"`:       {Partition: ownKey("", 0), Offset: next(int64(1))},
		`"cluster"`:     {Partition: append(ownKey("in", 0), connect.Field{Name: "cluster", Value: "a"}), Offset: next(int64(1))},
		`"next_offset"`: {Partition: ownKey("in", 0), Offset: next("1")},
		"0 or more":     {Partition: ownKey("in", 0), Offset: next(int64(-1))},
		`"topic_id"`:    {Partition: ownKey("in", 0), Offset: append(next(int64(1)), connect.Field{Name: "topic_id", Value: true})},
	} {
		wantError(t, alter(change), want)
	}
	key := ownKey("in", 0)
	changes := []connect.OffsetChange{{Partition: connect.Fields{key[1], key[0]}, Offset: next(int64(1))}, {Partition: next("stray")}}
	must(t, alter(changes...))
	wantEqual(t, "key order", changes[0].Partition, key)
}

func TestADamagedOffsetFailsTheTask(t *testing.T) {
	w := newWorld(t, 1, 1, nil)
	w.store(ownKey("in", 0), connect.Fields{{Name: "offset", Value: int64(3)}})
	_, err := w.tryOpen(settings{assignedKey: "in-0"})
	wantError(t, err, "in-0", "next_offset")
	wantEqual(t, "retriable", connect.IsRetriable(err), false)
}

func TestDestinationsAreCreatedAndGrown(t *testing.T) {
	w := newWorld(t, 1, 3, settings{"topic.replication.factor": "1"})
	r := w.run()
	must(t, r.PrepareTopic(t.Context(), "in", "new"))
	wantEqual(t, "partitions", len(w.destination.PartitionInfos("new")), 3)
	wantEqual(t, "replicas", w.destination.TopicInfo("new").NumReplicas, 1)

	must(t, w.destination.CreateTopic("small", 1, nil))
	w.set(settings{"topic.grow.enabled": "false"})
	wantError(t, w.run().PrepareTopic(t.Context(), "in", "small"), "topic.grow.enabled")
	must(t, w.open(settings{assignedKey: "in-0"}).PrepareTopic(t.Context(), "in", "small"))
	wantEqual(t, "partitions", len(w.destination.PartitionInfos("small")), 1)
	must(t, r.PrepareTopic(t.Context(), "in", "small"))
	wantEqual(t, "partitions", len(w.destination.PartitionInfos("small")), 3)
}

func TestItNeverFeedsItself(t *testing.T) {
	w := newWorld(t, 1, 1, nil)
	must(t, w.run().PrepareTopic(t.Context(), "in", "in")) // another cluster may use the name

	w.destination = w.source
	w.set(settings{"source.cluster.bootstrap.servers": strings.Replace(w.source.Addr(), "127.0.0.1", "localhost", 1)})
	for _, topic := range []string{"in.copy", "connect-offsets", "dead", "__own"} {
		must(t, w.source.CreateTopic(topic, 1, nil))
	}
	for _, loop := range []settings{
		{},
		{"topics": "", "topics.regex": ".*"},
		{"topics": "in,in.copy", "topic.format": "${topic}.copy"},
		{"topics": "connect-offsets", "topic.format": "backup"},
	} {
		_, err := w.connector(loop).Plan(t.Context(), w.env(), 1)
		wantError(t, err, "feed itself")
	}

	w.set(settings{"topics": "", "topics.regex": ".*", "errors.deadletterqueue.topic.name": "dead"})
	for _, format := range []string{"${topic}.copy", "in.copy"} {
		wantEqual(t, format, w.plan(w.connector(settings{"topic.format": format}), 1)[0][assignedKey], "in-0")
	}

	w.set(settings{"topics.regex": "in.*", "transforms": "route"})
	r := w.run()
	must(t, r.PrepareTopic(t.Context(), "in", "out"))
	wantError(t, r.PrepareTopic(t.Context(), "in", "in.routed"), "feed itself", "in.routed")
}

func TestExactlyOnceNeedsReadCommitted(t *testing.T) {
	s, _ := parseSource(nil)
	must(t, s.(connect.ExactlyOnce).CheckExactlyOnce())
	s, _ = parseSource(settings{"source.cluster.isolation.level": "read_uncommitted"})
	wantError(t, s.(connect.ExactlyOnce).CheckExactlyOnce(), "isolation.level")
}

func FuzzNameFormat(f *testing.F) {
	for _, seed := range []string{"x${topic}y${topic}", "${topic}", "fixed", "${"} {
		f.Add(seed, "orders")
	}
	f.Fuzz(func(t *testing.T, text, topic string) {
		format := nameFormat(text)
		if format.undo(topic); strings.Contains(text, topicVariable) {
			wantEqual(t, "topic", format.undo(format.apply(topic)), topic)
		}
	})
}

package kafka

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/penstock-connect/penstock/connect"
)

const identityPolicy = mirrorPackage + "IdentityReplicationPolicy"

func newMirrorWorld(t *testing.T, extra settings) *world {
	w := newWorld(t, 1, 1, settings{"batch.interval.ms": "", "topics.refresh.interval.ms": "", "source.cluster.alias": "a", "target.cluster.alias": "b"})
	w.plugin = MirrorSource()
	w.set(extra)
	return w
}

func parseMirror(extra, worker settings) (*mirror, connect.Report) {
	values := settings{"source.cluster.bootstrap.servers": "localhost:9092", "source.cluster.alias": "a", "target.cluster.alias": "b"}
	maps.Copy(values, extra)
	m := new(mirror)
	return m, connect.Parse(m.Declare, values, worker)
}

func mirrorKey(partition int64) connect.Fields {
	return connect.Fields{{Name: "cluster", Value: "a"}, {Name: "partition", Value: partition}, {Name: "topic", Value: "in"}}
}

func TestMirrorPrefetchesAsOtherTasksDo(t *testing.T) {
	for want, extra := range map[int64]settings{8 << 20: nil, 1000: {"consumer.prefetch.maxBytes": "1000"}} {
		m, report := parseMirror(extra, nil)
		must(t, report.Err())
		wantEqual(t, "prefetch bytes", m.readerConfig(connect.Env{}, nil, nil).Prefetch.Bytes, want)
		wantEqual(t, "passed to the client", m.reader.Client["prefetch.maxBytes"], "")
	}
}

func TestMirrorFiltersAndNames(t *testing.T) {
	topics := []string{"in", "tmp1", "b.in", "c.b.in", "c.in", "c.heartbeats", "x.replica", "mm2-offsets.b.internal", "c.checkpoints.internal", "__x"}
	for _, c := range []struct {
		extra settings
		want  string
	}{
		{nil, "a.in a.tmp1 a.c.in a.c.heartbeats"},
		{settings{"topics": "x.*, (?!tmp).*n", "topics.exclude": "c.*"}, "a.in a.c.heartbeats a.x.replica"},
		{settings{"topics": "in", "heartbeats.replication.enabled": "false", "replication.policy.separator": "_"}, "a_in"},
		{settings{"topics": ".*in", "replication.policy.class": identityPolicy}, "in b.in c.b.in c.in a.c.heartbeats"},
		{settings{"topics": "in", "replication.policy.class": strimziPolicy}, "in a.c.heartbeats"},
		{settings{"topics": "in", "replication.policy.separator": "", "source.cluster.alias": ""}, "in"},
		{settings{"enabled": "false"}, ""},
	} {
		m, report := parseMirror(c.extra, nil)
		must(t, report.Err())
		var got []string
		for _, topic := range topics {
			if selected, _ := m.selects(topic, nil); selected {
				got = append(got, m.rename(topic))
			}
		}
		wantEqual(t, "mirrors", strings.Join(got, " "), c.want)
	}
}

func TestMirrorSettings(t *testing.T) {
	m, report := parseMirror(settings{
		"source.cluster.client.rack": "1", "consumer.client.rack": "2", "source.consumer.client.rack": "3",
		"source.cluster.max.poll.records": "1", "consumer.max.poll.records": "2",
	}, settings{"value.converter": "org.apache.kafka.connect.converters.ByteArrayConverter"})
	must(t, report.Err())
	wantEqual(t, "layers", []any{m.client.Rack, m.pollRecords, report.Unknown}, []any{"3", 2, []string{}})
	wantError(t, m.CheckExactlyOnce(), "read_committed")
	wantError(t, errors.New(strings.Join(report.Warnings, "\n")), "ACLs are not copied", "no offset syncs", "header.converter is SimpleHeaderConverter")

	m, report = parseMirror(settings{"consumer.isolation.level": "read_committed", "sync.topic.acls.enabled": "false", "emit.offset-syncs.enabled": "false"}, nil)
	must(t, m.CheckExactlyOnce())
	wantEqual(t, "warnings", report.Warnings, nil)

	for _, key := range []string{"replication.policy.class", "topic.filter.class", "forwarding.admin.class", "consumer.isolation.level"} {
		_, report := parseMirror(settings{key: "com.example.Own"}, nil)
		wantError(t, report.Err(), strings.TrimPrefix(key, "consumer."))
	}
}

func TestMirrorResumesFromJavasOffsetsAndTaskSettings(t *testing.T) {
	w := newMirrorWorld(t, nil)
	w.grow("in", 2)
	w.put("in", 0, 0, 5)
	w.put("in", 1, 0, 2)
	w.store(mirrorKey(0), connect.Fields{{Name: "offset", Value: int64(2)}})
	w.store(mirrorKey(1), connect.Fields{{Name: "offset", Value: int64(-1)}})
	wantEqual(t, "tasks", w.plan(w.connector(nil), 3), []settings{{assignedKey: "in-0", "task.index": "0"}, {assignedKey: "in-1", "task.index": "1"}})

	r := w.open(settings{assignedKey: "in-1,in-0", "task.index": "0", "task.class": w.plugin.TaskClass})
	records := r.copy(4)
	wantEqual(t, "keys", keys(records, "a.in", 0)+" "+keys(records, "a.in", 1), "3-4 0-1")
	wantEqual(t, "optional key and value", []bool{records[0].Key.Schema.Optional, records[0].Value.Schema.Optional}, []bool{true, false})
	offsets, _ := w.Read(t.Context(), mirrorKey(0), mirrorKey(1))
	wantEqual(t, "last copied", offsets, []connect.Fields{{{Name: "offset", Value: 4}}, {{Name: "offset", Value: 1}}})
	wantEqual(t, "record count", r.metric(recordCountMetric), 4)
	wantEqual(t, "byte count", r.metric(byteCountMetric), 404)
}

func TestMirrorOffsetReset(t *testing.T) {
	w := newMirrorWorld(t, nil)
	w.put("in", 0, 0, 5)
	latest := w.open(settings{assignedKey: "in-0", "consumer.auto.offset.reset": "latest"})
	w.put("in", 0, 5, 1)
	wantEqual(t, "latest", keys(latest.copy(1), "a.in", 0), "5-5")

	must(t, w.source.DeleteRecords("in", 0, 4))
	w.store(mirrorKey(0), connect.Fields{{Name: "offset", Value: int64(0)}})
	wantError(t, w.open(settings{assignedKey: "in-0", "consumer.auto.offset.reset": "none"}).failure(), "1 to 3")
	wantEqual(t, "earliest", keys(w.run().copy(2), "a.in", 0), "4-5")
}

func TestMirrorCreatesTopicsAndSyncsTheirSettings(t *testing.T) {
	w := newMirrorWorld(t, settings{"topics": "kept", "sync.topic.configs.interval.seconds": "1", "refresh.topics.enabled": "false"})
	w.set(settings{"target.cluster.bootstrap.servers": w.destination.Addr()})
	must(t, w.source.CreateTopic("kept", 3, settings{"cleanup.policy": "compact", "min.insync.replicas": "1"}))
	connector := w.connector(nil)
	w.plan(connector, 1)
	var watching sync.WaitGroup
	watching.Go(func() {
		if err := w.awaitChange(connector, time.Hour); !errors.Is(err, context.Canceled) {
			t.Errorf("with refresh off: %v", err)
		}
	})
	t.Cleanup(watching.Wait)
	w.startRunner()

	eventually(t, "the empty topic is mirrored", func() bool { return w.destination.TopicInfo("a.kept") != nil })
	info := w.destination.TopicInfo("a.kept")
	wantEqual(t, "topic", []any{len(w.destination.PartitionInfos("a.kept")), info.NumReplicas, slices.Collect(maps.Keys(info.Configs))},
		[]any{3, 2, []string{"cleanup.policy"}})

	w.grow("kept", 4)
	_, err := kadm.NewClient(w.producer()).AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "retention.ms", Value: new("77")}}, "kept")
	must(t, err)
	eventually(t, "the change is copied", func() bool { return w.destination.TopicInfo("a.kept").Configs["retention.ms"] != nil })
}

func TestMirrorOnOneCluster(t *testing.T) {
	w := newMirrorWorld(t, settings{"topics": "", "refresh.topics.interval.seconds": "1", "replication.factor": "1"})
	w.destination = w.source
	connector := w.connector(nil)
	w.plan(connector, 1)
	must(t, w.source.CreateTopic("new", 1, nil))
	must(t, w.source.CreateTopic("a.new", 1, nil))
	must(t, w.awaitChange(connector, patience))
	wantEqual(t, "partitions", w.plan(connector, 1)[0][assignedKey], "in-0,new-0")

	_, err := w.connector(settings{"replication.policy.class": identityPolicy}).Plan(t.Context(), w.env(), 1)
	wantError(t, err, "feed itself")
}

func TestKeysThatJavaIgnoresSkipNothing(t *testing.T) {
	w := newMirrorWorld(t, nil)
	w.put("in", 0, 0, 5)
	for key, value := range (settings{"source.cluster.auto.offset.reset": "latest", "task.starting.offsets": `{"in":{"0":3}}`}) {
		_, report := parseMirror(settings{key: value}, nil)
		wantError(t, errors.New(strings.Join(report.Warnings, "\n")), key+" has no effect")
		clear(w.stored)
		wantEqual(t, key, keys(w.open(settings{assignedKey: "in-0", key: value}).copy(1), "a.in", 0), "0-4")
	}
}

func TestKeysThatJavaIgnoresAndThatSkipNothingKeepTheirEffect(t *testing.T) {
	m, report := parseMirror(settings{
		"source.cluster.auto.offset.reset": "none", "source.cluster.isolation.level": "read_committed", "source.cluster.security.protocol": "PLAINTEXT",
		"topics.blacklist": "x", "sync.topic.acls.enabled": "false", "emit.offset-syncs.enabled": "false",
	}, nil)
	must(t, errors.Join(report.Err(), m.CheckExactlyOnce()))
	wantEqual(t, "fails on loss", m.failOnLoss, true)
	var warned []string
	for _, warning := range report.KeyedWarnings {
		warned = append(warned, warning.Key)
	}
	wantEqual(t, "warnings", warned, []string{"topics.blacklist", "source.cluster.auto.offset.reset", "source.cluster.isolation.level"})
}

func TestOffsetResetByDuration(t *testing.T) {
	for text, want := range map[string]int64{"PT1H": 3_600_000, "p2dt3m": 172_980_000, "PT0.5S": 500, "P0D": 0} {
		got, err := parseISODuration(text)
		must(t, err)
		wantEqual(t, text, got, want)
	}
	for _, text := range []string{"by_duration", "by_duration:", "by_duration:P", "by_duration:P1DT", "by_duration:-PT1H", "by_duration:P1Y", "by_duration:1h", "newest"} {
		_, report := parseMirror(settings{"consumer.auto.offset.reset": text}, nil)
		if len(report.Problems) != 1 || report.Problems[0].Key != "consumer.auto.offset.reset" {
			t.Errorf("%s: the problems are %v", text, report.Problems)
		}
	}
}

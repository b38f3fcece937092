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

const identityPolicy = "org.apache.kafka.connect.mirror.IdentityReplicationPolicy"

func newMirrorWorld(t *testing.T, extra settings) *world {
	w := newWorld(t, 1, 1, settings{"batch.interval.ms": "", "topics.refresh.interval.ms": "", "source.cluster.alias": "a", "target.cluster.alias": "b"})
	w.plugin = MirrorSource()
	w.set(extra)
	return w
}

func mirrorKey(partition int64) connect.Fields {
	return connect.Fields{{Name: "cluster", Value: "a"}, {Name: "partition", Value: partition}, {Name: "topic", Value: "in"}}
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
		report := parseWith(w.plugin.New().Declare, settings{key: value})
		wantError(t, errors.New(strings.Join(report.Warnings, "\n")), key+" has no effect")
		clear(w.stored)
		wantEqual(t, key, keys(w.open(settings{assignedKey: "in-0", key: value}).copy(1), "a.in", 0), "0-4")
	}
}

func TestTooFewBrokersForACopyNamesTheKey(t *testing.T) {
	w := newMirrorWorld(t, settings{"replication.factor": "3"})
	err := w.run().PrepareTopic(t.Context(), "a.in", "a.in")
	wantError(t, err, "replication.factor is 3", "-1")
	wantEqual(t, "retriable", connect.IsRetriable(err), true)
}

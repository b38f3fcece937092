package kafka

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/mm2"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/offsetmap"
	"github.com/penstock-connect/penstock/internal/standin"
)

func denyOn(broker *standin.Kafka, key kmsg.Key, topic string) *kfake.FaultHandle {
	return broker.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Topic: topic, Err: kerr.TopicAuthorizationFailed, Count: -1})
}

func TestTheMapIsExactAcrossTrimsTransactionsAndRestarts(t *testing.T) {
	underBothGuarantees(t, func(t *testing.T, exactlyOnce string) {
		h := hostCopy(newWorld(t, 1, 2, nil), exactlyOnce)
		h.put("in", 0, 0, 200)
		must(t, h.source.DeleteRecords("in", 0, 30)) // inside a batch, which is then decoded
		h.transact(kgo.TryCommit, numbered("in", 0, 200, 5)...)
		h.transact(kgo.TryAbort, numbered("in", 0, 1000, 5)...)
		h.create().wantExact(0, 0, 175)
		h.wantExact(1, 0, 0)
		h.awaitStored(":212")

		h.stopConnector()
		h.put("in", 0, 205, 10)
		h.transact(kgo.TryCommit, numbered("in", 0, 215, 5)...)
		must(t, h.host.Resume(t.Context(), "copy"))
		h.wantExact(0, 0, 190)
		h.awaitTask()
		topics, err := h.host.Topics(t.Context(), "copy")
		must(t, err)
		wantEqual(t, "active topics", topics, []string{"in"})
	})
}

func TestTheMapIsExactWhereRecordsAreLeftOut(t *testing.T) {
	underBothGuarantees(t, func(t *testing.T, exactlyOnce string) {
		t.Parallel()
		for name, extra := range map[string]settings{
			"refused": {"errors.tolerance": "all"},
			"filtered": {
				"transforms": "f", "transforms.f.type": "Filter", "transforms.f.predicate": "p",
				"predicates": "p", "predicates.p.type": "HasHeaderKey", "predicates.p.name": "large",
			},
		} {
			t.Run(name, func(t *testing.T) {
				h := hostCopy(newWorld(t, 1, 1, extra), exactlyOnce)
				must(t, h.destination.CreateTopic("in", 1, settings{"max.message.bytes": "2000"}))
				records := numbered("in", 0, 0, 12)
				for _, i := range []int{0, 5, 6, 11} {
					records[i].Headers = []kgo.RecordHeader{{Key: "large", Value: make([]byte, 3000)}}
				}
				h.send(h.producer(kgo.ProducerBatchMaxBytes(1<<20)), records...)
				h.create().wantExact(0, 0, 8)
			})
		}
	})
}

// toPartitionZero is a transform that repartitions.
type toPartitionZero struct{}

func (toPartitionZero) Declare(*connect.Config) {}

func (toPartitionZero) Apply(_ context.Context, r *connect.Record) (bool, error) {
	r.Partition = 0
	return true, nil
}

func TestTransformsThatMoveRecordsVoidTheMap(t *testing.T) {
	t.Parallel()
	for where, extra := range map[string]settings{
		`to topic "out"`:      {"transforms.t.type": "RegexRouter", "transforms.t.regex": ".*", "transforms.t.replacement": "out"},
		"to other partitions": {"transforms.t.type": "ToPartitionZero"},
	} {
		t.Run(where, func(t *testing.T) {
			h := hostCopy(newWorld(t, 1, 2, extra), "disabled",
				connect.TransformPlugin{Class: "test.ToPartitionZero", New: func() connect.Transform { return toPartitionZero{} }})
			h.set(settings{"transforms": "t"})
			h.put("in", 1, 0, 5)
			h.create().awaitTask("void", where)
			if got := h.translator(1)(3); got.Quality == offsetmap.Exact || got.Offset != -1 {
				t.Errorf("a record that went elsewhere is translated as %+v", got)
			}
		})
	}
}

func TestTheCopyGoesOnWithoutARightOnTheMap(t *testing.T) {
	underBothGuarantees(t, func(t *testing.T, exactlyOnce string) {
		t.Parallel()
		for right, request := range map[string]kmsg.Key{"Create": kmsg.CreateTopics, "Write": kmsg.Produce, "Read": kmsg.Fetch} {
			t.Run(right, func(t *testing.T) {
				h := hostCopy(newWorld(t, 1, 1, nil), exactlyOnce)
				denial := denyOn(h.destination, request, h.mapTopic)
				h.put("in", 0, 0, 17)
				h.create().awaitTask(fmt.Sprintf("grant %s on topic %q", right, h.mapTopic), "the copy goes on", "offset.map.enabled=false")
				h.awaitStored(":17")

				denial.Remove()
				h.awaitTask()
				h.put("in", 0, 17, 3)
				h.wantExact(0, 17, 20)
				if got := h.translator(0)(5); got.Quality == offsetmap.Exact || got.Offset > 5 {
					t.Errorf("a record that was copied without the map is translated as %+v", got)
				}
			})
		}
	})
}

func TestTheCopyGoesOnWhenTheRightToWriteTheMapIsTakenAway(t *testing.T) {
	underBothGuarantees(t, func(t *testing.T, exactlyOnce string) {
		h := hostCopy(newWorld(t, 1, 1, nil), exactlyOnce)
		h.put("in", 0, 0, 10)
		h.create().wantExact(0, 0, 10)
		denyOn(h.destination, kmsg.Produce, h.mapTopic)
		h.put("in", 0, 10, 7)
		h.awaitTask("grant Write", "the copy goes on")
		h.awaitStored(":17")
		wantEqual(t, "records in the copy", len(committedIn(t, h.destination, "in", 0)), 17)
	})
}

func TestATaskWhosePartitionIsClaimedStoresNoOffsetAndStartsOver(t *testing.T) {
	h := hostCopy(newWorld(t, 1, 1, nil), "disabled")
	h.put("in", 0, 0, 10)
	h.create().awaitStored(":10")
	claim := offsetmap.NewWriter(offsetmap.Config{Owner: 7}, []offsetmap.ID{{Connector: "copy", Topic: "in", TargetTopic: "in"}}).Claim()[0]
	h.send(h.producer(kgo.SeedBrokers(h.destination.Addr())), &kgo.Record{Topic: h.mapTopic, Key: claim.Key, Value: claim.Value})
	h.put("in", 0, 10, 5)
	h.wantExact(0, 0, 20)
	wantEqual(t, "the newest copy of offset 10", h.translator(0)(10).Offset, 15)
	wantEqual(t, "logged", h.logged("another task has claimed in-0"), true)
}

func TestATaskThatCannotOpenItsSourceClaimsNothing(t *testing.T) {
	h := hostCopy(newWorld(t, 1, 1, nil), "disabled")
	h.put("in", 0, 0, 10)
	h.create().awaitStored(":10")
	before := len(committedIn(t, h.destination, h.mapTopic, 0))

	h.source.Close()
	must(t, h.host.RestartTask(t.Context(), "copy", 0))
	eventually(t, "the task has stopped", func() bool { return h.logged("msg=Stopped connector=copy task=0") })
	h.awaitTask("cannot reach")
	wantEqual(t, "records in the map", len(committedIn(t, h.destination, h.mapTopic, 0)), before)
}

func TestTheMapIsBegunAgainAfterItsTopicIsDeleted(t *testing.T) {
	h := hostCopy(newWorld(t, 1, 1, nil), "disabled")
	h.put("in", 0, 0, 10)
	h.create().awaitStored(":10")
	must(t, h.destination.DeleteTopic(h.mapTopic))
	h.put("in", 0, 10, 5)
	h.awaitStored(":15")
	eventually(t, "the task is reopened", func() bool { return h.logged("reopening") })
	h.put("in", 0, 15, 5)
	h.wantExact(0, 15, 20)
}

func TestTheMapCanBeTurnedOff(t *testing.T) {
	h := hostCopy(newWorld(t, 1, 1, settings{"offset.map.enabled": "false"}), "disabled")
	h.put("in", 0, 0, 17)
	h.create().awaitStored(":17")
	wantEqual(t, "there is a map", h.destination.TopicInfo(h.mapTopic) != nil, false)
}

func TestNoPatternSelectsAMap(t *testing.T) {
	w := newWorld(t, 1, 1, settings{"topics": "", "topics.regex": ".*"})
	must(t, w.source.CreateTopic("mm2-offset-map.a.internal", 1, nil))
	must(t, w.source.CreateTopic(copyMapTopic, 1, nil))
	wantEqual(t, "partitions", w.plan(w.connector(nil), 1)[0][assignedKey], "in-0")
	_, report := parseSource(settings{"offset.map.topic": "map"})
	wantError(t, report.Err(), "offset.map.topic", "mm2-offset-map")
}

// syncsIn returns the offset syncs of a topic, as upstream>downstream.
func syncsIn(t *testing.T, broker *standin.Kafka, topic string) (pairs []string) {
	for _, r := range committedIn(t, broker, topic, 0) {
		sync, err := mm2.ParseOffsetSync(r.Key, r.Value)
		must(t, err)
		wantEqual(t, "the sync's partition", []any{sync.Topic, sync.Partition}, []any{"in", 0})
		pairs = append(pairs, fmt.Sprintf("%d>%d", sync.Upstream, sync.Downstream))
	}
	return pairs
}

func TestMirrorWritesOffsetSyncs(t *testing.T) {
	t.Parallel()
	for location, topic := range map[string]string{"source": "mm2-offset-syncs.b.internal", "target": "mm2-offset-syncs.a.internal"} {
		t.Run(location, func(t *testing.T) {
			h := hostCopy(newMirrorWorld(t, settings{"offset-syncs.topic.location": location, "offset.lag.max": "20"}), "disabled")
			holder := map[string]*standin.Kafka{"source": h.source, "target": h.destination}[location]
			h.put("in", 0, 0, 60)
			must(t, h.source.DeleteRecords("in", 0, 10))
			h.create().wantExact(0, 0, 50)
			eventually(t, "the latest record is synced", func() bool { return slices.Contains(syncsIn(t, holder, topic), "59>49") })
			h.awaitTask()
			h.put("in", 0, 60, 2)
			eventually(t, "the rest is copied", func() bool { return h.destination.PartitionInfo("a.in", 0).HighWatermark == 52 })
			h.stopConnector()
			syncs := slices.Compact(syncsIn(t, holder, topic)) // a stop repeats the write that it interrupts
			wantEqual(t, "syncs", strings.Join(syncs, " "), "10>0 31>21 52>42 59>49 61>51")
			wantEqual(t, "cleanup.policy", *holder.TopicInfo(topic).Configs["cleanup.policy"], "compact")
		})
	}
}

func TestOffsetSyncsNeverHoldTheCopyUp(t *testing.T) {
	const topic = "mm2-offset-syncs.b.internal"
	t.Parallel()
	for says, prepare := range map[string]func(*hostedCopy){
		"grant Create": func(h *hostedCopy) { denyOn(h.source, kmsg.CreateTopics, topic) },
		"grant Write":  func(h *hostedCopy) { denyOn(h.source, kmsg.Produce, topic) },
		"offset-syncs.topic.replication.factor is 3": func(h *hostedCopy) { h.set(settings{"offset-syncs.topic.replication.factor": "3"}) },
		"producer.partitioner.class":                 func(h *hostedCopy) { h.set(settings{"producer.partitioner.class": "com.example.Own"}) },
	} {
		t.Run(says, func(t *testing.T) {
			h := hostCopy(newMirrorWorld(t, nil), "disabled")
			prepare(h)
			h.put("in", 0, 0, 5)
			h.create().wantExact(0, 0, 5)
			h.awaitTask(says, topic, "emit.offset-syncs.enabled=false")
		})
	}
}

func TestADisabledMirrorAsksNoCluster(t *testing.T) {
	w := newMirrorWorld(t, settings{"enabled": "false"})
	w.source.Close()
	wantEqual(t, "tasks", len(w.plan(w.connector(nil), 1)), 0)
}

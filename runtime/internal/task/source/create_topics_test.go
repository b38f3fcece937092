package source

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/standin"
)

var keepForAMinute = properties{
	"topic.creation.default.partitions": "2", "topic.creation.default.replication.factor": "1",
	"topic.creation.default.retention.ms": "60000",
}

func (r *brokerRun) wantTopic(name string, partitions int, config properties) {
	r.t.Helper()
	if got := len(r.broker.PartitionInfos(name)); got != partitions {
		r.t.Fatalf("topic %s has %d partitions, want %d", name, got, partitions)
	}
	for key, want := range config {
		if got := r.broker.TopicInfo(name).Configs[key]; got == nil || *got != want {
			r.t.Errorf("topic %s lacks %s=%s", name, key, want)
		}
	}
}

// writeDeleteWrite checks a topic after its first record, and again after it
// was deleted under the idle task.
func (r *brokerRun) writeDeleteWrite(record connect.Record, topic string, partitions int, config properties) {
	r.t.Helper()
	r.start()
	for done := 1; done <= 2; done++ {
		r.source.feed("a", record)
		r.untilDone(done)
		r.wantTopic(topic, partitions, config)
		if err := r.broker.DeleteTopic(topic); err != nil {
			r.t.Fatal(err)
		}
	}
	r.stop()
}

func TestADeletedTopicIsCreatedAgainAsConfigured(t *testing.T) {
	bothModes(t, func(t *testing.T, mode properties) {
		r := onBroker(t, standin.KafkaOptions{Partitions: 5}, mode, keepForAMinute)
		_ = r.broker.CreateTopic("offsets", 1, nil)
		r.writeDeleteWrite(connect.Record{Topic: "t"}, "t", 2, properties{"retention.ms": "60000"})
		if calls := r.source.callsOf("PrepareTopic t t"); len(calls) < 2 {
			t.Errorf("PrepareTopic was called %d times", len(calls))
		}
	})
}

func TestADeletedDeadLetterTopicIsCreatedAgain(t *testing.T) {
	r := onBroker(t, standin.KafkaOptions{Partitions: 5}, keepForAMinute,
		properties{"errors.tolerance": "all", "errors.deadletterqueue.topic.name": "dead"})
	r.writeDeleteWrite(connect.Record{Topic: "t", Fault: errors.New("bad magic")}, "dead", 1, nil)
}

func TestASourceThatCreatesTopicsKeepsTheSettingsThatTheUserLeftOut(t *testing.T) {
	wanted := connect.Topic{Name: "t", Partitions: 3, Config: properties{"retention.ms": "-1", "max.message.bytes": "5000000"}}
	for name, test := range map[string]struct {
		given      properties
		partitions int
		retention  string
	}{"no settings": {nil, 3, "-1"}, "topic.creation": {keepForAMinute, 2, "60000"}} {
		t.Run(name, func(t *testing.T) {
			r := onBroker(t, standin.KafkaOptions{Partitions: 5}, test.given)
			r.source.defaults = connect.Defaults{CreatesTopics: true, LargeRecords: true}
			r.source.hook = func(ctx context.Context, call string) error {
				if call == "PrepareTopic t t" {
					return r.source.env.Topics.Create(ctx, wanted)
				}
				return nil
			}
			large := connect.Record{Topic: "t", Value: connect.Bytes(make([]byte, 2<<20))}
			r.writeDeleteWrite(large, "t", test.partitions, properties{"retention.ms": test.retention, "max.message.bytes": "5000000"})
		})
	}
}

func TestADeletedBookkeepingTopicIsCreatedAsTheSourceAskedForIt(t *testing.T) {
	r := onBroker(t, standin.KafkaOptions{Partitions: 5}, keepForAMinute)
	compacted := properties{"cleanup.policy": "compact"}
	var asked atomic.Bool
	r.source.hook = func(ctx context.Context, call string) error {
		if call == "Poll" && !asked.Swap(true) {
			return r.source.env.Topics.Create(ctx, connect.Topic{Name: "ledger", Partitions: 1, Config: compacted, Bookkeeping: true})
		}
		return nil
	}
	r.writeDeleteWrite(connect.Record{Topic: "ledger", Key: connect.Text("k"), Bookkeeping: true}, "ledger", 1, compacted)
}

func TestWithNoSettingsTheBrokerDecidesWhetherToCreateATopic(t *testing.T) {
	t.Run("auto-creation on", func(t *testing.T) {
		r := onBroker(t, standin.KafkaOptions{Partitions: 5})
		r.refuse(kmsg.CreateTopics, "", kerr.ClusterAuthorizationFailed)
		r.writeDeleteWrite(connect.Record{Topic: "t"}, "t", 5, nil)
	})
	t.Run("auto-creation off", func(t *testing.T) {
		r := onBroker(t, standin.KafkaOptions{NoAutoCreate: true})
		r.source.feed("a", numbered(0, 1)...)
		r.start().untilTrouble("topic.creation.default.partitions")
		r.wantTopic("t", 0, nil)
		_ = r.broker.CreateTopic("t", 1, nil)
		r.untilDone(1)
		r.stop()
	})
}

func TestTheProducerCreatesATopicThatTheAdminClientMayNot(t *testing.T) {
	r := onBroker(t, standin.KafkaOptions{Partitions: 5}, keepForAMinute)
	denial := r.broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Err: kerr.TopicAuthorizationFailed, Count: 1})
	r.writeDeleteWrite(connect.Record{Topic: "t"}, "t", 2, nil)
	if denial.Hits() != 1 {
		t.Errorf("%d requests were denied", denial.Hits())
	}
}

func TestAMissingOffsetsTopicIsShownAndNotCreated(t *testing.T) {
	r := onBroker(t, standin.KafkaOptions{}, exactlyOnce, keepForAMinute)
	r.options.InternalTopics = []string{"offsets"}
	r.source.feed("a", numbered(0, 1)...)
	if trouble := r.start().untilTrouble("the worker's own state").Trouble; !strings.Contains(trouble.Error(), `"offsets"`) {
		t.Errorf("the status says %v", trouble)
	}
	r.wantTopic("offsets", 0, nil)
	_ = r.broker.CreateTopic("offsets", 1, nil)
	r.untilDone(1)
	r.stop()
}

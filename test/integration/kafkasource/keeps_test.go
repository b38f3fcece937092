//go:build integration

package kafkasource

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/test/rig"
)

const (
	day  = 24 * time.Hour
	year = "31536000000" // the source brokers' retention
)

// mirroring returns the settings of a mirror that keeps the topics' names.
func mirroring(topics string, extra settings) settings {
	const bytes = "org.apache.kafka.connect.converters.ByteArrayConverter"
	config := settings{
		"connector.class": "org.apache.kafka.connect.mirror.MirrorSourceConnector", "topics": topics,
		"source.cluster.bootstrap.servers": source.Bootstrap(), "replication.factor": "1", "sync.topic.configs.interval.seconds": "1",
		"replication.policy.class": "org.apache.kafka.connect.mirror.IdentityReplicationPolicy",
		"key.converter":            bytes, "value.converter": bytes, "header.converter": bytes,
	}
	maps.Copy(config, extra)
	return config
}

type configurer func(topics string, extra settings) settings

func bothClasses(t *testing.T, test func(t *testing.T, config configurer)) {
	t.Parallel()
	for name, config := range map[string]configurer{"native": copying, "mirror": mirroring} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, config)
		})
	}
}

// stamped is numbered for one partition, with timestamps that far from now.
func stamped(topic string, from time.Duration) func(int) *kgo.Record {
	return func(i int) *kgo.Record {
		r := numbered(topic, 1, 1)(i)
		r.Timestamp = time.Now().Add(from)
		return r
	}
}

// awaitConfig waits for settings of a destination topic. "inherited" stands for any that is not its own.
func awaitConfig(t *testing.T, topic string, want settings) {
	t.Helper()
	rig.Eventually(t, rig.Patience, func() error {
		described, err := destination.Admin.DescribeTopicConfigs(t.Context(), topic)
		if err != nil || described[0].Err != nil {
			return errors.Join(err, fmt.Errorf("%s: %v", topic, described))
		}
		got := settings{}
		for _, c := range described[0].Configs {
			if want[c.Key] == "inherited" && c.Source != kmsg.ConfigSourceDynamicTopicConfig {
				got[c.Key] = "inherited"
			} else if want[c.Key] != "" {
				got[c.Key] = c.MaybeValue()
			}
		}
		if !maps.Equal(got, want) {
			return fmt.Errorf("%s has %v, want %v", topic, got, want)
		}
		return nil
	})
}

// alter sets a topic's settings, and removes those with no value.
func alter(t *testing.T, cluster *rig.Kafka, topic string, changes settings) {
	t.Helper()
	var configs []kadm.AlterConfig
	for name, value := range changes {
		if configs = append(configs, kadm.AlterConfig{Name: name, Value: &value}); value == "" {
			configs[len(configs)-1].Op = kadm.DeleteConfig
		}
	}
	replies, err := cluster.Admin.AlterTopicConfigs(t.Context(), configs, topic)
	rig.Check(t, err)
	rig.Check(t, replies[0].Err)
}

// awaitTrace waits until the connector is RUNNING with a trace that holds all the parts.
func awaitTrace(t *testing.T, worker *rig.Worker, connector string, parts ...string) {
	t.Helper()
	_, err := worker.WaitStatus(connector, func(s rig.Status) bool {
		for _, part := range parts {
			if !strings.Contains(s.Connector.Trace, part) {
				return false
			}
		}
		return s.Connector.State == "RUNNING" && (len(parts) > 0 || s.Connector.Trace == "")
	})
	rig.Check(t, err)
}

// awaitRetention returns once the destination's broker has applied retention again.
func awaitRetention(t *testing.T) {
	t.Helper()
	for range 2 { // the first round may have begun earlier
		canary := rig.Name("canary")
		rig.Check(t, destination.CreateTopic(canary, 1, nil))
		rig.Check(t, destination.Produce(stamped(canary, -30*day)(0)))
		rig.Eventually(t, rig.Patience, func() error {
			starts, err := destination.Admin.ListStartOffsets(t.Context(), canary)
			if err == nil && starts[canary][0].Offset < 1 {
				err = errors.New("the expired record is still there")
			}
			return err
		})
	}
}

func TestACopyKeepsOldRecords(t *testing.T) {
	bothClasses(t, func(t *testing.T, config configurer) {
		producer, worker := newProducer(t), newWorker(t)
		topics := []string{newTopic(t, 1, settings{"cleanup.policy": "compact"}), newTopic(t, 1, settings{"retention.ms": "-1"}), newTopic(t, 1, nil)}
		for _, topic := range topics {
			produce(t, producer, 0, 10, stamped(topic, -30*day))
		}
		rig.Check(t, worker.CreateConnector("copy", config(strings.Join(topics, ","), nil)))
		for _, topic := range topics {
			awaitCount(t, topic, 10)
		}
		awaitRetention(t)
		for _, topic := range topics {
			checkNumbered(t, topic, 1, 10)
		}
		awaitConfig(t, topics[0], settings{"cleanup.policy": "compact"})
		awaitConfig(t, topics[2], settings{"retention.ms": year})
		awaitTrace(t, worker, "copy")
	})
}

func TestEmptyTopicsAndLargeRecordsAreCopied(t *testing.T) {
	bothClasses(t, func(t *testing.T, config configurer) {
		empty, large := newTopic(t, 2, settings{"min.compaction.lag.ms": "7"}), newTopic(t, 1, settings{"max.message.bytes": "5000000"})
		produce(t, newProducer(t, kgo.ProducerBatchMaxBytes(5_000_000)), 0, 2, numbered(large, 1, 4_000_000))
		worker := newWorker(t)
		rig.Check(t, worker.CreateConnector("copy", config(empty+","+large, nil)))
		awaitConfig(t, empty, settings{"min.compaction.lag.ms": "7"})
		checkKeys(t, large, "0", "1")

		rig.Check(t, worker.CreateConnector("limited", config(large, settings{"producer.override.max.request.size": "1048576"})))
		_, err := worker.WaitStatus("limited", func(s rig.Status) bool {
			return len(s.Tasks) == 1 && s.Tasks[0].State == "FAILED" && strings.Contains(s.Tasks[0].Trace, "max.request.size")
		})
		rig.Check(t, err)
	})
}

func TestTimestampRulesDoNotRefuseACopy(t *testing.T) {
	bothClasses(t, func(t *testing.T, config configurer) {
		// The destination's brokers refuse what is more than an hour ahead.
		topic, producer := newTopic(t, 1, settings{"message.timestamp.after.max.ms": "864000000"}), newProducer(t)
		produce(t, producer, 0, 2, stamped(topic, -time.Hour))
		produce(t, producer, 2, 3, stamped(topic, day))
		alter(t, source, topic, settings{"message.timestamp.before.max.ms": "2000", "message.timestamp.after.max.ms": "", "message.timestamp.type": "LogAppendTime"})
		rig.Check(t, newWorker(t).CreateConnector("copy", config(topic, nil)))
		checkKeys(t, topic, "0", "1", "2")
		if want, got := digests(t, source, topic), digests(t, destination, topic); !maps.Equal(got, want) {
			t.Errorf("the copy's digests are %v, the source's %v", got, want)
		}
	})
}

func TestTopicCreationSettingsWinAndAMissingTopicIsMadeAgain(t *testing.T) {
	bothClasses(t, func(t *testing.T, config configurer) {
		topic, producer := newTopic(t, 1, settings{"cleanup.policy": "compact", "segment.ms": "700000"}), newProducer(t)
		produce(t, producer, 0, 1, numbered(topic, 1, 1))
		rig.Check(t, newWorker(t).CreateConnector("copy", config(topic, settings{
			"topic.creation.default.partitions": "2", "topic.creation.default.replication.factor": "1", "topic.creation.default.segment.ms": "900000",
			"sync.topic.configs.interval.seconds": "600",
		})))
		want := settings{"cleanup.policy": "compact", "segment.ms": "900000", "retention.ms": year}
		checkKeys(t, topic, "0")
		awaitConfig(t, topic, want)

		_, err := destination.Admin.DeleteTopic(t.Context(), topic)
		rig.Check(t, err)
		rig.Eventually(t, rig.Patience, func() error {
			if records, _ := destination.Count(topic); records > 0 {
				return errors.New("the topic is still served")
			}
			return nil
		})
		produce(t, producer, 1, 2, numbered(topic, 1, 1))
		checkKeys(t, topic, "1")
		awaitConfig(t, topic, want)
	})
}

func TestAnExistingTargetThatKeepsLessIsToldAndLeftAlone(t *testing.T) {
	t.Parallel()
	topic, worker := newTopic(t, 1, nil), newWorker(t)
	rig.Check(t, destination.CreateTopic(topic, 1, nil))
	rig.Check(t, worker.CreateConnector("copy", copying(topic, nil)))
	awaitTrace(t, worker, "copy", "Notice: ", topic, "keeps less", "retention.ms is 604800000, not "+year)
	awaitConfig(t, topic, settings{"retention.ms": "inherited"})
	alter(t, destination, topic, settings{"retention.ms": "-1"})
	awaitTrace(t, worker, "copy")
}

func TestAMirrorRemovesSettingsThatItsSourceLoses(t *testing.T) {
	t.Parallel()
	topic := newTopic(t, 1, settings{"cleanup.policy": "compact", "retention.ms": "5000000", "segment.ms": "700000"})
	rig.Check(t, newWorker(t).CreateConnector("mirror", mirroring(topic, settings{
		"topic.creation.default.partitions": "1", "topic.creation.default.replication.factor": "1", "topic.creation.default.segment.ms": "900000",
	})))
	awaitConfig(t, topic, settings{"cleanup.policy": "compact", "retention.ms": "5000000"})
	alter(t, source, topic, settings{"cleanup.policy": "", "retention.ms": ""})
	awaitConfig(t, topic, settings{"cleanup.policy": "inherited", "retention.ms": year, "segment.ms": "900000"})
	rig.Check(t, source.Produce(&kgo.Record{Topic: topic, Value: []byte("no key")}))
	checkKeys(t, topic, "")
}

func TestAPausedMirrorChangesNothing(t *testing.T) {
	t.Parallel()
	topic, worker := newTopic(t, 1, settings{"segment.ms": "700000"}), newWorker(t)
	added, clock := topic+"-added", newTopic(t, 1, nil)
	rig.Check(t, worker.CreateConnector("paused", mirroring(topic+".*", settings{"refresh.topics.interval.seconds": "1", "tasks.max": "2"})))
	rig.Check(t, worker.CreateConnector("clock", mirroring(clock, nil)))
	awaitConfig(t, topic, settings{"segment.ms": "700000"})
	rig.Check(t, worker.Expect(http.StatusAccepted, http.MethodPut, "/connectors/paused/pause", nil))
	rig.Check(t, worker.WaitState("paused", "PAUSED", 1))

	alter(t, source, topic, settings{"segment.ms": "800000"})
	rig.Check(t, source.CreateTopic(added, 1, nil))
	rig.Check(t, worker.WaitState("paused", "PAUSED", 2))
	for _, tick := range []string{"600001", "600002"} { // a running mirror syncs twice meanwhile
		alter(t, source, clock, settings{"segment.ms": tick})
		awaitConfig(t, clock, settings{"segment.ms": tick})
	}
	awaitConfig(t, topic, settings{"segment.ms": "700000"})
	if _, err := destination.Count(added); !errors.Is(err, kerr.UnknownTopicOrPartition) {
		t.Fatalf("a paused mirror created a topic: %v", err)
	}
	resume(t, worker, "paused")
	awaitConfig(t, topic, settings{"segment.ms": "800000"})
	awaitConfig(t, added, settings{"retention.ms": year})
}

func TestTooFewBrokersStallAMirror(t *testing.T) {
	t.Parallel()
	topic, worker := newTopic(t, 1, nil), newWorker(t)
	produce(t, newProducer(t), 0, 1, numbered(topic, 1, 1))
	rig.Check(t, worker.CreateConnector("mirror", mirroring(topic, settings{"replication.factor": "2"})))
	_, err := worker.WaitStatus("mirror", func(s rig.Status) bool {
		return len(s.Tasks) == 1 && s.Tasks[0].State == "RUNNING" && strings.Contains(strings.ToLower(s.Tasks[0].Trace), "replication")
	})
	rig.Check(t, err)
	rig.Check(t, destination.CreateTopic(topic, 1, nil))
	checkKeys(t, topic, "0")
	awaitTrace(t, worker, "mirror")
}

func TestWhereAMirrorStarts(t *testing.T) {
	t.Parallel()
	worker, producer := newWorker(t), newProducer(t)
	for name, c := range map[string]struct {
		key, value string
		want       []string
	}{
		"ignored": {"source.cluster.auto.offset.reset", "latest", []string{"0", "1", "2"}},
		"recent":  {"consumer.auto.offset.reset", "by_duration:PT1H", []string{"2"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			topic := newTopic(t, 1, nil)
			produce(t, producer, 0, 2, stamped(topic, -2*time.Hour))
			produce(t, producer, 2, 3, stamped(topic, -time.Minute))
			rig.Check(t, worker.CreateConnector(name, mirroring(topic, settings{c.key: c.value})))
			checkKeys(t, topic, c.want...)
		})
	}
}

func TestAMirrorWithNoHeaderConverterWritesBase64(t *testing.T) {
	t.Parallel()
	topic := newTopic(t, 1, nil)
	rig.Check(t, source.Produce(&kgo.Record{Topic: topic, Headers: []kgo.RecordHeader{{Key: "trace", Value: []byte("abc")}}}))
	config := mirroring(topic, nil)
	delete(config, "header.converter")
	rig.Check(t, newWorker(t).CreateConnector("mirror", config))
	records, err := destination.WaitRecords(topic, 1, rig.ReadUncommitted)
	rig.Check(t, err)
	if headers := records[0].Headers; len(headers) != 1 || string(headers[0].Value) != "YWJj" {
		t.Errorf("the headers are %q", headers)
	}
}

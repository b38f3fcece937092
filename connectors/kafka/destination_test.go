package kafka

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/standin"
)

// overrides returns the settings of a destination topic that are its own.
func (w *world) overrides(topic string) settings {
	own := settings{}
	if info := w.destination.TopicInfo(topic); info != nil {
		for name, value := range info.Configs {
			own[name] = *value
		}
	}
	return own
}

func (w *world) awaitOverrides(topic string, want settings) {
	w.t.Helper()
	eventually(w.t, fmt.Sprint(topic, " has ", want), func() bool {
		return w.destination.TopicInfo(topic) != nil && fmt.Sprint(w.overrides(topic)) == fmt.Sprint(want)
	})
}

func (w *world) admin(cluster *standin.Kafka) *kadm.Client {
	return kadm.NewClient(w.producer(kgo.SeedBrokers(cluster.Addr())))
}

func (w *world) alter(cluster *standin.Kafka, topic string, changes ...kadm.AlterConfig) {
	w.t.Helper()
	_, err := w.admin(cluster).AlterTopicConfigs(w.t.Context(), changes, topic)
	must(w.t, err)
}

// refuseSetting makes the destination refuse a setting, without saying which.
func (w *world) refuseSetting(name string) {
	w.destination.Fault(kfake.Fault{Err: kerr.PolicyViolation, Count: -1, When: func(request kmsg.Request) bool {
		switch r := request.(type) {
		case *kmsg.CreateTopicsRequest:
			return slices.ContainsFunc(r.Topics[0].Configs, func(c kmsg.CreateTopicsRequestTopicConfig) bool { return c.Name == name })
		case *kmsg.IncrementalAlterConfigsRequest:
			return slices.ContainsFunc(r.Resources[0].Configs, func(c kmsg.IncrementalAlterConfigsRequestResourceConfig) bool { return c.Name == name })
		}
		return false
	}})
}

func refuse(cluster *standin.Kafka, key kmsg.Key, err *kerr.Error) *kfake.FaultHandle {
	return cluster.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Err: err, Count: -1})
}

func TestATopicIsCreatedWithItsSourcesSettings(t *testing.T) {
	w := newWorld(t, 1, 0, nil)
	_, err := w.admin(w.destination).AlterBrokerConfigs(t.Context(), []kadm.AlterConfig{{Name: "log.message.timestamp.type", Value: new("LogAppendTime")}})
	must(t, err)
	must(t, w.source.CreateTopic("in", 2, settings{"retention.ms": "-1", "segment.ms": "5000", "min.insync.replicas": "1", "message.timestamp.type": "LogAppendTime"}))
	want := settings{"retention.ms": "-1", "segment.ms": "5000", "message.timestamp.type": "CreateTime"}
	w.startRunner()
	w.awaitOverrides("in", want)

	must(t, w.destination.DeleteTopic("in"))
	w.awaitOverrides("in", want)
	w.awaitNoNotice()
}

func TestTopicsThatShareADestinationAreAllKept(t *testing.T) {
	w := newWorld(t, 1, 1, settings{"topics": "in,keyed", "topic.format": "all"})
	must(t, w.source.CreateTopic("keyed", 3, settings{"cleanup.policy": "compact", "max.message.bytes": "20000000"}))
	must(t, w.open(settings{assignedKey: "in-0"}).PrepareTopic(t.Context(), "all", "all"))
	wantEqual(t, "settings", w.overrides("all"), settings{"retention.ms": "-1", "max.message.bytes": "20000000"})
	wantEqual(t, "partitions", len(w.destination.PartitionInfos("all")), 3)
}

func TestRecordsOfADeletedSourceAreKept(t *testing.T) {
	w := newWorld(t, 1, 2, nil)
	r := w.run()
	must(t, w.source.DeleteTopic("in"))
	must(t, r.PrepareTopic(t.Context(), "in", "in"))
	wantEqual(t, "settings", w.overrides("in"), settings{"retention.ms": "-1"})
	wantEqual(t, "partitions", len(w.destination.PartitionInfos("in")), 2)
}

func TestClustersWithOneIDAreToldApart(t *testing.T) {
	w := newWorld(t, 1, 1, nil)
	w.destination = newCluster(t, "source", 1)
	must(t, w.run().PrepareTopic(t.Context(), "in", "in"))
	must(t, w.run().PrepareTopic(t.Context(), "in", "in")) // now both have the topic
}

func TestARoutedTopicIsComparedByItsTask(t *testing.T) {
	w := newWorld(t, 1, 1, settings{"transforms": "route", "topics": "in,nope"})
	must(t, w.destination.CreateTopic("routed", 1, settings{"retention.ms": "5"}))
	w.startRunner()
	w.awaitNotice(`"nope"`)
	must(t, w.run().PrepareTopic(t.Context(), "in", "routed"))
	w.awaitNotice(`"routed" keeps less`, "retention.ms is 5, not 604800000")
	wantEqual(t, "a topic under the name before transforms exists", w.destination.TopicInfo("in") != nil, false)
}

func TestALimitOnBytesIsNamedIfTheCopyCanGrow(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		mirror        bool
		extra, worker settings
		cause         string
	}{
		"exact":              {false, settings{"value.converter": "ByteArrayConverter"}, settings{"key.converter": "JsonConverter"}, ""},
		"codec":              {false, settings{"producer.override.compression.type": "none"}, nil, "producer.override.compression.type"},
		"worker's codec":     {false, nil, settings{"producer.compression.type": "lz4"}, "the worker's producer.compression.type"},
		"converter":          {false, settings{"value.converter": "JsonConverter"}, nil, "value.converter"},
		"transform":          {true, settings{"transforms": "add"}, nil, "transforms"},
		"worker's converter": {true, nil, settings{"key.converter": "JsonConverter"}, "key.converter"},
	} {
		t.Run(name, func(t *testing.T) {
			var w *world
			if c.mirror {
				w = newMirrorWorld(t, c.extra)
			} else {
				w = newWorld(t, 1, 1, c.extra)
			}
			w.worker = c.worker
			w.set(settings{"topics": "in,sized,sized-less"})
			for _, topic := range []string{"sized", "sized-less"} {
				must(t, w.source.CreateTopic(topic, 1, settings{"retention.bytes": "5000000"}))
			}
			if c.cause == "" { // another finding shows when the topics have been compared
				must(t, w.destination.CreateTopic("sized-less", 1, settings{"retention.ms": "5"}))
				w.startRunner()
				w.awaitNotice(`"sized-less" keeps less`)
				wantEqual(t, "an exact copy is named", strings.Contains(w.noticed(), "may keep less"), false)
				return
			}
			w.startRunner()
			w.awaitNotice(`sized" may keep less than its source: its retention.bytes is 5000000, and ` + c.cause + " can make")
			wantEqual(t, "a topic with no such limit is named", strings.Contains(w.noticed(), `in" may keep less`), false)
		})
	}
}

func TestTheWorkersTopicsAreNeverMaintained(t *testing.T) {
	w := newMirrorWorld(t, settings{"topics": ".*", "replication.policy.class": identityPolicy})
	must(t, w.source.CreateTopic("connect-offsets", 3, settings{"retention.ms": "5"}))
	must(t, w.destination.CreateTopic("connect-offsets", 1, settings{"cleanup.policy": "compact"}))
	must(t, w.destination.CreateTopic("in", 1, settings{"retention.ms": "5"}))
	w.startRunner()
	w.awaitOverrides("in", settings{})
	wantEqual(t, "settings", w.overrides("connect-offsets"), settings{"cleanup.policy": "compact"})
	wantEqual(t, "partitions", len(w.destination.PartitionInfos("connect-offsets")), 1)
}

func TestARefusedSettingIsLeftOutAndNamed(t *testing.T) {
	w := newWorld(t, 1, 0, nil)
	must(t, w.source.CreateTopic("in", 1, settings{"retention.ms": "-1", "segment.bytes": "2000000", "segment.ms": "5000", "compression.type": "zstd"}))
	w.refuseSetting("segment.ms")
	must(t, w.run().PrepareTopic(t.Context(), "in", "in"))
	wantEqual(t, "settings", w.overrides("in"), settings{"retention.ms": "-1", "segment.bytes": "2000000", "compression.type": "zstd"})
	w.awaitNotice(`"in" was created without segment.ms=5000:`)
}

func TestARefusedSettingDoesNotHoldUpTheSyncOfOthers(t *testing.T) {
	w := newMirrorWorld(t, nil)
	w.alter(w.source, "in", kadm.AlterConfig{Name: "retention.ms", Value: new("-1")}, kadm.AlterConfig{Name: "segment.ms", Value: new("5000")})
	must(t, w.destination.CreateTopic("a.in", 1, nil))
	w.refuseSetting("retention.ms")
	w.startRunner()
	w.awaitNotice(`"a.in" did not get its source's retention.ms:`, "retention.ms is 604800000, not -1")
	wantEqual(t, "settings", w.overrides("a.in"), settings{"segment.ms": "5000"})
}

func TestUnreadableSourceSettingsMakeATopicThatKeepsEverything(t *testing.T) {
	t.Parallel()
	for want, cause := range map[string]*kerr.Error{"DescribeConfigs": kerr.TopicAuthorizationFailed, "cannot be read": kerr.UnsupportedVersion} {
		t.Run(cause.Message, func(t *testing.T) {
			w := newMirrorWorld(t, nil)
			refuse(w.source, kmsg.DescribeConfigs, cause)
			w.startRunner()
			w.awaitNotice(want, `cannot tell whether topic "a.in" keeps`, "on the source cluster")
			wantEqual(t, "settings", w.overrides("a.in"), settings{"retention.ms": "-1"})
		})
	}
}

func TestATargetThatHidesItsSettingsGetsThemAll(t *testing.T) {
	w := newWorld(t, 1, 1, nil)
	denial := refuse(w.destination, kmsg.DescribeConfigs, kerr.TopicAuthorizationFailed)
	w.startRunner()
	w.awaitNotice("cannot tell whether", "on the target cluster", "DescribeConfigs")
	own := w.overrides("in")
	wantEqual(t, "settings", []string{own["retention.ms"], own["max.message.bytes"], own["message.timestamp.before.max.ms"]},
		[]string{"604800000", "1048588", "9223372036854775807"})
	denial.Remove()
	w.awaitNoNotice()
}

func TestADenialNamesTheRight(t *testing.T) {
	w := newMirrorWorld(t, nil)
	w.grow("in", 2)
	r := w.run()
	denial := refuse(w.destination, kmsg.CreateTopics, kerr.TopicAuthorizationFailed)
	err := r.PrepareTopic(t.Context(), "a.in", "a.in")
	wantError(t, err, "Create", `"a.in"`)
	wantEqual(t, "waits for the topic", connect.IsRetriable(err), true)
	denial.Remove()

	must(t, w.destination.CreateTopic("a.in", 1, settings{"retention.ms": "5"}))
	refuse(w.destination, kmsg.CreatePartitions, kerr.TopicAuthorizationFailed)
	wantError(t, r.PrepareTopic(t.Context(), "a.in", "a.in"), "Alter", "1 partitions")

	denial = refuse(w.destination, kmsg.IncrementalAlterConfigs, kerr.TopicAuthorizationFailed)
	w.startRunner()
	w.awaitNotice("AlterConfigs", "1 partitions")
	denial.Remove()
	w.awaitOverrides("a.in", settings{})
}

func TestATopicWaitsForEnoughBrokers(t *testing.T) {
	w := newMirrorWorld(t, settings{"replication.factor": "3"})
	wantEqual(t, "retriable", connect.IsRetriable(w.run().PrepareTopic(t.Context(), "a.in", "a.in")), true)
	w.startRunner()
	eventually(t, "the cause shows", func() bool { return w.troubled() != nil })
	_, _, err := w.destination.AddNode(-1, 0)
	must(t, err)
	eventually(t, "the topic is created", func() bool { return w.destination.TopicInfo("a.in") != nil && w.troubled() == nil })
}

func TestWhatTheSourceLacksIsNamed(t *testing.T) {
	t.Parallel()
	for want, selection := range map[string]settings{
		`the source has no topic "nope"`:             {"topics": "in,nope"},
		`no topic "nope", no partition in-4`:         {"topics": "", "assign": `{"in":[0,4],"nope":[0]}`},
		`no topic to copy that matches "no.*" in to`: {"topics": "", "topics.regex": "no.*"},
	} {
		t.Run(want, func(t *testing.T) {
			w := newWorld(t, 1, 1, selection)
			w.startRunner()
			w.awaitNotice(want)
			must(t, w.source.CreateTopic("nope", 1, nil))
			w.grow("in", 5)
			w.awaitNoNotice()
		})
	}
	t.Run("mirror", func(t *testing.T) {
		w := newMirrorWorld(t, settings{"topics": "in,nope"})
		w.startRunner()
		w.awaitNotice(`the source has no topic to copy that matches "nope" in topics (`)
	})
}

func TestNoticesStayShortWithManyTopics(t *testing.T) {
	w := newWorld(t, 1, 1, settings{"transforms": "route"})
	r := w.run()
	for i := range 50 {
		name := fmt.Sprint("routed", i)
		must(t, w.destination.CreateTopic(name, 1, settings{"retention.ms": "5"}))
		must(t, r.PrepareTopic(t.Context(), "in", name))
	}
	w.awaitNotice("more topics")
	wantEqual(t, "under 1,000 bytes", len(w.noticed()) < 1000, true)
}

func TestADestinationThatIsMadeAnewIsTold(t *testing.T) {
	t.Parallel()
	const want = `topic "in" was deleted and made anew`
	withRecord := func(t *testing.T) *world {
		w := newWorld(t, 1, 1, nil)
		must(t, w.producer().ProduceSync(t.Context(), &kgo.Record{Topic: "in"}).FirstErr())
		return w
	}
	t.Run("by the connector", func(t *testing.T) {
		w := withRecord(t)
		must(t, w.destination.CreateTopic("in", 1, settings{"retention.ms": "5"}))
		w.startRunner()
		w.awaitNotice("keeps less") // it has seen the topic
		must(t, w.destination.DeleteTopic("in"))
		w.awaitNotice(want, "reset")
		eventually(t, "only that notice stays", func() bool {
			text := w.noticed()
			return strings.Contains(text, want) && !strings.Contains(text, "keeps less")
		})
	})
	t.Run("by a task", func(t *testing.T) {
		w := withRecord(t)
		r := w.run()
		for range 2 {
			must(t, r.PrepareTopic(t.Context(), "in", "in"))
		}
		wantEqual(t, "notices", w.noticed(), "")
		must(t, w.destination.DeleteTopic("in"))
		must(t, r.PrepareTopic(t.Context(), "in", "in"))
		w.awaitNotice(want)
	})
}

//go:build integration

package recipes

import (
	"maps"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

// routeByValue is a connector whose records name their whole topic.
func routeByValue(name string, more settings) settings {
	config := settings{
		"transforms": "route", "transforms.route.type": "TemplateRouter", "transforms.route.topic.format": "${value}",
		"errors.tolerance": "all", "errors.deadletterqueue.topic.name": name + "-dead", "offsets.storage.topic": name + "-offsets",
	}
	maps.Copy(config, more)
	return config
}

// refusedTopics creates a topic to collide with, and returns why each name is refused.
func refusedTopics(t *testing.T, name string) settings {
	rig.Check(t, kafka.CreateTopic(name+".a", 1, nil))
	return settings{
		worker.Properties["config.storage.topic"]: "is internal", "__consumer_offsets": "is internal",
		name + "-dead": "is internal", name + "-offsets": "is internal", name + "_a": "collides", "a b": "illegal",
	}
}

func wantRefused(t *testing.T, name string, refused settings) {
	for _, letter := range awaitRecords(t, name, name+"-dead", len(refused)) {
		if cause, want := contextOf(letter, "exception.message"), refused[string(letter.Value)]; want == "" || !strings.Contains(cause, want) {
			t.Errorf("%s was refused with %q, want %q", letter.Value, cause, want)
		}
	}
}

func TestAMessageCannotStopItsTaskByItsTopic(t *testing.T) {
	t.Parallel()
	for name, creation := range map[string]settings{
		"on-demand": nil,
		"created":   {"topic.creation.default.partitions": "1", "topic.creation.default.replication.factor": "1"},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Check(t, emulator.CreateTopic(name))
			rig.Check(t, emulator.CreateSubscription(name, name))
			refused := refusedTopics(t, name)
			refused[name+"-ledger"] = "is internal"
			messages := []*rig.Message{{Data: []byte(name + ".new")}}
			for topic := range refused {
				messages = append(messages, &rig.Message{Data: []byte(topic)})
			}
			_, err := emulator.Publish(name, messages...)
			rig.Check(t, err)
			config := routeByValue(name, settings{
				"connector.class": "PubSubPullSourceConnector", "project": rig.Project, "subscription": name, "topic": name,
				"exactly.once.ledger.topic": name + "-ledger",
			})
			maps.Copy(config, creation)
			rig.Check(t, worker.CreateConnector(name, config))
			wantRefused(t, name, refused)
			awaitRecords(t, name, name+".new", 1)
		})
	}
}

func TestACopiedRecordCannotStopItsTaskByItsTopic(t *testing.T) {
	t.Parallel()
	const name = "copied"
	rig.Check(t, kafka.CreateTopic(name, 3, nil))
	refused := refusedTopics(t, name)
	refused[name], refused["mm2-offset-map.connector.copied.internal"] = "would feed itself", "is internal"
	for topic := range refused {
		rig.Check(t, kafka.Produce(&kgo.Record{Topic: name, Partition: 2, Value: []byte(topic)}))
	}
	rig.Check(t, kafka.Produce(&kgo.Record{Topic: name, Partition: 2, Value: []byte(name + ".new")}))
	rig.Check(t, worker.CreateConnector(name, routeByValue(name, settings{
		"connector.class": "KafkaSourceConnector", "source.cluster.bootstrap.servers": kafka.Bootstrap(), "topics": name, "topic.format": "${topic}-copy",
	})))
	wantRefused(t, name, refused)
	if copied := awaitRecords(t, name, name+".new", 1)[0]; copied.Partition != 2 {
		t.Errorf("the record is in partition %d", copied.Partition)
	}
	_, err := worker.WaitStatus(name, func(s rig.Status) bool {
		return len(s.Tasks) == 1 && s.Tasks[0].State == "RUNNING" && strings.Contains(s.Tasks[0].Trace, "the offset map is void")
	})
	rig.Check(t, err)
}

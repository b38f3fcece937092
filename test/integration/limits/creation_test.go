//go:build integration

package limits

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/penstock-connect/penstock/test/rig"
)

// recreate deletes a topic, has a record sent to it, and waits for that record in
// a topic of the same name. It returns the new topic's partitions and retention.
func recreate(t *testing.T, topic string, send func()) (partitions int, retention string) {
	t.Helper()
	describe := func() (kadm.TopicDetail, error) {
		found, err := kafka.Admin.ListTopics(t.Context(), topic)
		if err != nil {
			return kadm.TopicDetail{}, err
		}
		return found[topic], found[topic].Err
	}
	old, err := describe()
	rig.Check(t, err)
	_, err = kafka.Admin.DeleteTopic(t.Context(), topic)
	rig.Check(t, err)
	rig.Eventually(t, rig.Patience, func() error {
		if _, err := kafka.Count(topic); err == nil {
			return fmt.Errorf("topic %s is still there", topic)
		}
		return nil
	})
	send()
	rig.Eventually(t, rig.Patience, func() error {
		made, err := describe()
		if partitions = len(made.Partitions); err == nil && made.ID == old.ID {
			return fmt.Errorf("topic %s is still the old one", topic)
		}
		return err
	})
	waitCount(t, topic, 1)
	configs, err := kafka.Admin.DescribeTopicConfigs(t.Context(), topic)
	rig.Check(t, err)
	for _, entry := range configs[0].Configs {
		if entry.Key == "retention.ms" {
			retention = entry.MaybeValue()
		}
	}
	return partitions, retention
}

// The broker creates topics on first use, with one partition and a week's retention.
func TestADeletedDestinationIsCreatedAgainAsConfigured(t *testing.T) {
	t.Parallel()
	w := startWorker(t, nil)
	for name, test := range map[string]struct {
		given      settings
		partitions int
		retention  string
	}{
		"by-the-connector": {settings{
			"topic.creation.default.partitions": "3", "topic.creation.default.replication.factor": "1",
			"topic.creation.default.retention.ms": "-1",
		}, 3, "-1"},
		"by-the-broker": {nil, 1, "604800000"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sub := subscribe(t, rig.Name("topic"))
			send := func() { sub.send(t, []byte("hello"), nil) }
			rig.Check(t, w.CreateConnector(name, sub.config(test.given)))
			send()
			waitCount(t, sub.name, 1)
			sub.waitBacklog(t, 0)
			if partitions, retention := recreate(t, sub.name, send); partitions != test.partitions || retention != test.retention {
				t.Errorf("the new topic has %d partitions and retention.ms=%s", partitions, retention)
			}
		})
	}
}

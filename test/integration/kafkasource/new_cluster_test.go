//go:build integration

package kafkasource

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

// The target has the source's cluster id and broker id, as any two containers of
// the apache/kafka image do.
func TestCopyingIntoANewCluster(t *testing.T) {
	t.Parallel()
	from := destination
	metadata, err := from.Admin.BrokerMetadata(t.Context())
	rig.Check(t, err)
	target := rig.NewKafka(t, rig.KafkaOptions{ClusterID: metadata.Cluster})
	worker := rig.NewPenstock(t, rig.WorkerOptions{Bootstrap: target.Bootstrap()})
	newInput := func(t *testing.T, cluster *rig.Kafka) string {
		topic := rig.Name("in")
		rig.Check(t, cluster.CreateTopic(topic, 1, nil))
		rig.Check(t, cluster.Produce(&kgo.Record{Topic: topic}))
		return topic
	}
	awaitCopy := func(t *testing.T, topic string) {
		_, err := target.WaitRecords(topic, 1, rig.ReadUncommitted)
		rig.Check(t, err)
		_, err = worker.WaitStatus(topic, func(s rig.Status) bool {
			return s.Connector.State == "RUNNING" && s.Connector.Trace == "" && countTasks(s, "RUNNING") == 1 && s.Tasks[0].Trace == ""
		})
		rig.Check(t, err)
	}

	for class, config := range map[string]configurer{"native": copying, "mirror": mirroring} {
		t.Run("one cluster id is not one cluster, "+class, func(t *testing.T) {
			topic := newInput(t, from)
			rig.Check(t, worker.CreateConnector(topic, config(topic, settings{"source.cluster.bootstrap.servers": from.Bootstrap()})))
			status, err := worker.WaitStatus(topic, func(s rig.Status) bool { return s.Connector.State == "FAILED" || len(s.Tasks) > 0 })
			if rig.Check(t, err); status.Connector.State == "FAILED" {
				t.Fatal(status.Connector.Trace)
			}
			awaitCopy(t, topic)
		})
	}
	t.Run("a mirror goes on when a second broker joins", func(t *testing.T) {
		topic := newInput(t, source)
		rig.Check(t, worker.CreateConnector(topic, mirroring(topic, settings{"replication.factor": "2"})))
		status, err := worker.WaitStatus(topic, func(s rig.Status) bool {
			return s.Connector.State == "FAILED" || len(s.Tasks) == 1 && strings.Contains(strings.ToLower(s.Tasks[0].Trace), "replication")
		})
		if rig.Check(t, err); countTasks(status, "RUNNING") != 1 {
			t.Fatalf("the status is %+v", status)
		}
		rig.Check(t, target.AddBroker())
		awaitCopy(t, topic)
		topics, err := target.Admin.ListTopics(t.Context(), topic)
		if rig.Check(t, err); len(topics[topic].Partitions[0].Replicas) != 2 {
			t.Errorf("the copy is %+v", topics[topic])
		}
	})
}

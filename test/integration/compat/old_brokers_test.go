//go:build integration

package compat

import (
	"cmp"
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/mod/semver"

	"github.com/penstock-connect/penstock/test/rig"
)

var oldVersions = flag.String("kafka", "2.1.1,2.8.2,3.3.2", "old `releases` of Kafka to test on")

func TestOldBrokers(t *testing.T) {
	t.Parallel()
	for version := range strings.SplitSeq(*oldVersions, ",") {
		// One release at a time, to bound the number of JVMs.
		t.Run(version, func(t *testing.T) {
			before := func(other string) bool { return semver.Compare("v"+version, "v"+other) < 0 }
			// No topic may come from auto-creation, which would hide a CreateTopics that the broker refuses.
			old := rig.NewOldKafka(t, version, settings{"auto.create.topics.enable": "false"})
			run := func(name string, test func(*testing.T)) {
				t.Run(name, func(t *testing.T) { t.Parallel(); test(t) })
			}
			for name, enabled := range guarantees {
				run("source, "+name, func(t *testing.T) { copiesAcrossARestart(t, old.Kafka, kafka, enabled) })
				run("worker, "+name, func(t *testing.T) { copiesAcrossARestart(t, kafka, old.Kafka, enabled) })
			}
			run("sink", func(t *testing.T) { publishesAcrossARestart(t, old.Kafka) })
			if before("2.4") {
				run("source during a reassignment", func(t *testing.T) { copiesDuringAReassignment(t, old) })
			}
			if before("2.8") {
				run("source topic made anew", func(t *testing.T) { noticesATopicMadeAnew(t, old.Kafka) })
			}
		})
	}
}

// copiesAcrossARestart runs both classes, and leaves every topic's creation to the worker's defaults.
func copiesAcrossARestart(t *testing.T, source, destination *rig.Kafka, once bool) {
	worker := rig.NewPenstock(t, rig.WorkerOptions{Bootstrap: destination.Bootstrap(), Properties: exactlyOnce(once)})
	var topics []string
	for class, config := range classes {
		topic := newTopic(t, source, 2)
		topics = append(topics, topic)
		produce(t, source, topic, 2, numbers(0, 10))
		rig.Check(t, worker.CreateConnector(class, config(source.Bootstrap(), topic)))
	}
	for _, topic := range topics {
		awaitValues(t, destination, "copy."+topic, numbers(0, 10))
	}
	rig.Check(t, worker.Restart())
	for _, topic := range topics {
		produce(t, source, topic, 2, numbers(10, 20))
		awaitValues(t, destination, "copy."+topic, numbers(0, 20))
	}
	for class := range classes {
		_, err := worker.WaitStatus(class, func(s rig.Status) bool {
			return len(s.Tasks) == 1 && s.Tasks[0].State == "RUNNING" && strings.TrimSpace(traces(s)) == ""
		})
		rig.Check(t, err)
	}
}

func publishesAcrossARestart(t *testing.T, source *rig.Kafka) {
	topic := newTopic(t, source, 2)
	config, published := newSink(t, topic)
	worker := rig.NewPenstock(t, rig.WorkerOptions{
		Bootstrap: source.Bootstrap(), Env: []string{emulator.Env()}, Properties: settings{"offset.flush.interval.ms": "200"},
	})
	rig.Check(t, worker.CreateConnector(topic, config))
	produce(t, source, topic, 2, numbers(0, 10))
	rig.Check(t, source.WaitGroupOffsets("connect-"+topic, topic, map[int32]int64{0: 5, 1: 5}))
	rig.Check(t, worker.Restart())
	produce(t, source, topic, 2, numbers(10, 20))
	rig.Check(t, source.WaitGroupOffsets("connect-"+topic, topic, map[int32]int64{0: 10, 1: 10}))
	rig.Check(t, published(numbers(0, 20)))
	rig.Check(t, resetOffsets(worker, topic, topic))
}

// resetOffsets stops a sink, lists, sets and deletes its offsets, and resumes it.
func resetOffsets(worker *rig.Worker, name, topic string) error {
	path := "/connectors/" + name
	if err := worker.Expect(http.StatusNoContent, http.MethodPut, path+"/stop", nil); err != nil {
		return err
	}
	return cmp.Or(
		worker.WaitState(name, "STOPPED", 0),
		worker.Expect(http.StatusOK, http.MethodGet, path+"/offsets", nil),
		worker.Expect(http.StatusOK, http.MethodPatch, path+"/offsets", `{"offsets":[{"partition":{"kafka_topic":"`+topic+`","kafka_partition":0},"offset":{"kafka_offset":1}}]}`),
		worker.Expect(http.StatusOK, http.MethodDelete, path+"/offsets", nil),
		worker.Expect(http.StatusAccepted, http.MethodPut, path+"/resume", nil),
	)
}

// During a reassignment, brokers before 2.4 give a leader epoch in their
// metadata that the leader itself refuses as too old.
func copiesDuringAReassignment(t *testing.T, old *rig.OldKafka) {
	source := old.Kafka
	topic := newTopic(t, source, 1)
	rig.Check(t, old.BeginReassignment(topic))
	client, err := source.Client()
	rig.Check(t, err)
	defer client.Close()
	rig.Eventually(t, rig.Patience, func() error {
		request := kmsg.NewPtrMetadataRequest()
		request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
		reply, err := request.RequestWith(t.Context(), client)
		if err == nil && !slices.ContainsFunc(reply.Topics[0].Partitions, func(p kmsg.MetadataResponseTopicPartition) bool { return len(p.Replicas) == 2 }) {
			err = fmt.Errorf("the reassignment has not begun: %+v", reply.Topics)
		}
		return err
	})
	produce(t, source, topic, 1, numbers(0, 10))
	worker := rig.NewPenstock(t, rig.WorkerOptions{Bootstrap: kafka.Bootstrap()})
	rig.Check(t, worker.CreateConnector("copy", nativeCopy(source.Bootstrap(), topic)))
	awaitValues(t, kafka, "copy."+topic, numbers(0, 10))
}

// Brokers before 2.8 have no topic IDs to tell a new topic from the old one.
func noticesATopicMadeAnew(t *testing.T, source *rig.Kafka) {
	const path = "/connectors/copy"
	topic := newTopic(t, source, 1)
	worker := rig.NewPenstock(t, rig.WorkerOptions{Bootstrap: kafka.Bootstrap()})
	rig.Check(t, worker.CreateConnector("copy", nativeCopy(source.Bootstrap(), topic)))
	produce(t, source, topic, 1, numbers(0, 5))
	awaitValues(t, kafka, "copy."+topic, numbers(0, 5))

	replaceTopic := func(values []string) {
		rig.Check(t, worker.Expect(http.StatusNoContent, http.MethodPut, path+"/stop", nil))
		rig.Check(t, worker.WaitState("copy", "STOPPED", 0))
		_, err := source.Admin.DeleteTopic(t.Context(), topic)
		rig.Check(t, err)
		rig.Eventually(t, rig.Patience, func() error { return source.CreateTopic(topic, 1, nil) })
		produce(t, source, topic, 1, values)
		rig.Check(t, worker.Expect(http.StatusAccepted, http.MethodPut, path+"/resume", nil))
	}
	replaceTopic(numbers(5, 13)) // longer than the position
	_, err := worker.WaitStatus("copy", func(s rig.Status) bool {
		return len(s.Tasks) == 1 && s.Tasks[0].State == "FAILED" && strings.Contains(s.Tasks[0].Trace, "made anew")
	})
	rig.Check(t, err)
	rig.Check(t, holds(kafka, "copy."+topic, numbers(0, 5)))

	rig.Check(t, worker.Expect(http.StatusOK, http.MethodPatch, path+"/config", settings{"failOnDataLoss": "false"}))
	awaitValues(t, kafka, "copy."+topic, numbers(0, 13))
	replaceTopic(numbers(13, 16)) // shorter than the position
	awaitValues(t, kafka, "copy."+topic, numbers(0, 16))
}

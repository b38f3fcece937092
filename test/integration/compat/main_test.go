//go:build integration

// Package compat runs today's build where it must keep working: on old brokers,
// under an authorizer, and on what released builds have stored.
package compat

import (
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

// The broker has an authorizer, but clients of its plaintext listeners may do anything.
var (
	kafka    *rig.Kafka
	emulator *rig.Emulator
)

type settings = map[string]string

func TestMain(m *testing.M) {
	var failures [2]error
	var starting sync.WaitGroup
	starting.Go(func() { kafka, failures[0] = rig.StartKafka(withAuthorizer()) })
	starting.Go(func() { emulator, failures[1] = rig.StartEmulator(rig.JVM{}) })
	starting.Wait()
	if err := errors.Join(failures[:]...); err != nil {
		log.Fatal(err)
	}
	os.Exit(rig.Finish(m.Run(), kafka, emulator))
}

func merged(parts ...settings) settings {
	all := settings{}
	for _, part := range parts {
		maps.Copy(all, part)
	}
	return all
}

func exactlyOnce(enabled bool) settings {
	if enabled {
		return settings{"exactly.once.source.support": "enabled"}
	}
	return nil
}

// guarantees names the two kinds of worker for subtests.
var guarantees = map[string]bool{"at least once": false, "exactly once": true}

// nativeCopy and mirrorCopy both copy a topic to "copy." and its name.
func nativeCopy(bootstrap, topic string) settings {
	return settings{
		"connector.class": "KafkaSourceConnector", "source.cluster.bootstrap.servers": bootstrap,
		"topics": topic, "topic.format": "copy.${topic}", "batch.interval.ms": "100",
	}
}

func mirrorCopy(bootstrap, topic string) settings {
	const bytes = "org.apache.kafka.connect.converters.ByteArrayConverter"
	return settings{
		"connector.class": "org.apache.kafka.connect.mirror.MirrorSourceConnector", "source.cluster.bootstrap.servers": bootstrap,
		"topics": topic, "source.cluster.alias": "copy", "replication.factor": "-1", "key.converter": bytes, "value.converter": bytes,
		// Tests that share a broker would all copy the heartbeats that one of them makes.
		"heartbeats.replication.enabled": "false",
	}
}

// newSink makes a Pub/Sub topic, and returns a sink that publishes a Kafka topic to it, and a
// check that each value has come once.
func newSink(t *testing.T, topic string) (config settings, published func(want []string) error) {
	rig.Check(t, emulator.CreateTopic(topic))
	rig.Check(t, emulator.CreateSubscription(topic, topic))
	return settings{"connector.class": "PubSubSinkConnector", "project": rig.Project, "pubsub.topic": topic, "topics": topic}, func(want []string) error {
		messages, err := emulator.Unacked(topic)
		var got []string
		for _, m := range messages {
			got = append(got, string(m.Data))
		}
		if slices.Sort(got); err == nil && !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			err = fmt.Errorf("%v was published, want %v", got, want)
		}
		return err
	}
}

var classes = map[string]func(bootstrap, topic string) settings{"native": nativeCopy, "mirror": mirrorCopy}

func numbers(from, until int) (values []string) {
	for i := from; i < until; i++ {
		values = append(values, strconv.Itoa(i))
	}
	return values
}

func newTopic(t *testing.T, cluster *rig.Kafka, partitions int) string {
	topic := rig.Name("in")
	rig.Check(t, cluster.CreateTopic(topic, partitions, nil))
	return topic
}

// produce deals values out to a topic's first partitions. Its client is new,
// so that it knows nothing of an earlier topic of that name.
func produce(t *testing.T, cluster *rig.Kafka, topic string, partitions int, values []string) {
	t.Helper()
	client, err := cluster.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	rig.Check(t, err)
	defer client.Close()
	var records []*kgo.Record
	for i, value := range values {
		records = append(records, &kgo.Record{Topic: topic, Partition: int32(i % partitions), Key: []byte(value), Value: []byte(value)})
	}
	rig.Check(t, client.ProduceSync(t.Context(), records...).FirstErr())
}

func publish(t *testing.T, topic string, values []string) {
	t.Helper()
	var messages []*rig.Message
	for _, value := range values {
		messages = append(messages, &rig.Message{Data: []byte(value)})
	}
	_, err := emulator.Publish(topic, messages...)
	rig.Check(t, err)
}

// holds returns nil if a topic holds each of the values once, and no other.
func holds(cluster *rig.Kafka, topic string, want []string) error {
	records, err := cluster.Read(topic, rig.ReadCommitted)
	if err != nil {
		return err
	}
	var got []string
	for _, r := range records {
		got = append(got, string(r.Value))
	}
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		return fmt.Errorf("%s holds %v, want %v", topic, got, want)
	}
	return nil
}

func awaitValues(t *testing.T, cluster *rig.Kafka, topic string, want []string) {
	t.Helper()
	rig.Eventually(t, rig.Patience, func() error { return holds(cluster, topic, want) })
}

func terminate(t *testing.T, worker *rig.Worker) {
	t.Helper()
	if code, err := worker.Term(); code != 0 || err != nil {
		t.Fatalf("the worker exited %d (%v)", code, err)
	}
}

// traces joins what a connector and its tasks say of themselves.
func traces(status rig.Status) string {
	all := []string{status.Connector.Trace}
	for _, task := range status.Tasks {
		all = append(all, task.Trace)
	}
	return strings.Join(all, "\n")
}

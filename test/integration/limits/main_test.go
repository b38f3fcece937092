//go:build integration

// Package limits tries each limit just under and far over, and checks what a
// worker shows while it heals. No worker may ever hold more than 512 MiB.
package limits

import (
	"fmt"
	"log"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
	"github.com/penstock-connect/penstock/test/rig"
)

const (
	mebibyte  = 1 << 20
	memoryCap = 512 * mebibyte
)

type settings = map[string]string

var kafka *rig.Kafka

func TestMain(m *testing.M) {
	var err error
	if kafka, err = rig.StartKafka(rig.KafkaOptions{Proxied: true}); err != nil {
		log.Fatal(err)
	}
	os.Exit(rig.Finish(m.Run(), kafka))
}

// startWorker bypasses the broker's proxy, unless the properties say otherwise.
// A cgroup needs privileges, so the worker is only told of the cap, as it would
// tell itself in one, and its peak resident memory is checked afterwards.
func startWorker(t *testing.T, properties settings) *rig.Worker {
	t.Helper()
	w := rig.NewPenstock(t, rig.WorkerOptions{
		Bootstrap: kafka.DirectBootstrap(), Group: properties["group.id"], Properties: properties,
		Env: []string{fmt.Sprint("GOMEMLIMIT=", memoryCap-memoryCap/10)},
	})
	t.Cleanup(func() {
		usage, err := w.Usage()
		if t.Logf("peak resident memory: %d MiB", usage.Peak/mebibyte); err != nil || usage.Peak > memoryCap {
			t.Errorf("the worker is gone, or passed %d MiB: %v", memoryCap/mebibyte, err)
		}
	})
	return w
}

func newTopic(t *testing.T, configs settings) string {
	t.Helper()
	topic := rig.Name("topic")
	rig.Check(t, kafka.CreateTopic(topic, 1, configs))
	return topic
}

// subscription is a Pub/Sub fake whose one topic and subscription have the name
// of a Kafka topic.
type subscription struct {
	*pubsubfake.Server
	name string
}

func subscribe(t *testing.T, topic string) subscription {
	t.Helper()
	server, err := pubsubfake.Start(0)
	rig.Check(t, err)
	t.Cleanup(server.Close)
	server.CreateSubscription(rig.Project, topic, topic, pubsubfake.SubscriptionOptions{})
	return subscription{server, topic}
}

func (s subscription) config(more settings) settings {
	return with(settings{
		"connector.class": "PubSubPullSourceConnector", "pubsub.endpoint": s.Addr(), "pubsub.emulator": "true",
		"project": rig.Project, "subscription": s.name, "topic": s.name,
	}, more)
}

func (s subscription) send(t *testing.T, data []byte, attributes settings) {
	t.Helper()
	_, err := s.Publish(rig.Project, s.name, pubsubfake.Message{Data: data, Attributes: attributes})
	rig.Check(t, err)
}

func (s subscription) waitBacklog(t *testing.T, want int) {
	t.Helper()
	rig.Eventually(t, rig.Patience, func() error {
		if stats := s.Stats(rig.Project, s.name); stats.Backlog != want {
			return fmt.Errorf("want a backlog of %d: %+v", want, stats)
		}
		return nil
	})
}

func copying(from, to string, more settings) settings {
	return with(settings{
		"connector.class": "KafkaSourceConnector", "source.cluster.bootstrap.servers": kafka.DirectBootstrap(),
		"topics": from, "topic.format": to, "batch.interval.ms": "100",
	}, more)
}

func with(base, more settings) settings {
	maps.Copy(base, more)
	return base
}

func waitCount(t *testing.T, topic string, want int) {
	t.Helper()
	rig.Eventually(t, rig.Patience, func() error {
		if n, err := kafka.Count(topic); err != nil || n != int64(want) {
			return fmt.Errorf("%d of %d records: %v", n, want, err) //nolint:errorlint // it may be nil
		}
		return nil
	})
}

// waitFailure waits for the connector's task to fail, and checks that it says why.
func waitFailure(t *testing.T, w *rig.Worker, name, why string) {
	t.Helper()
	status, err := w.WaitStatus(name, func(s rig.Status) bool { return len(s.Tasks) == 1 && s.Tasks[0].State == "FAILED" })
	rig.Check(t, err)
	if trace := status.Tasks[0].Trace; !strings.Contains(trace, why) {
		t.Errorf("the trace lacks %q: %s", why, trace)
	}
}

//go:build integration

// Package cluster tests groups of workers on real Kafka, Java's among them.
package cluster

import (
	"fmt"
	"log"
	"maps"
	"net/http"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/counter"
	"github.com/penstock-connect/penstock/test/rig"
)

var kafka *rig.Kafka

func TestMain(m *testing.M) {
	var err error
	if kafka, err = rig.StartKafka(rig.KafkaOptions{}); err != nil {
		log.Fatal(err)
	}
	os.Exit(rig.Finish(m.Run(), kafka))
}

func options(group string, properties map[string]string) rig.WorkerOptions {
	return rig.WorkerOptions{Bootstrap: kafka.Bootstrap(), Group: group, Main: "./test/counter/worker", Properties: maps.Clone(properties)}
}

func startWorkers(t *testing.T, n int, properties map[string]string) []*rig.Worker {
	group := rig.Name("group")
	workers := make([]*rig.Worker, n)
	for i := range workers {
		workers[i] = rig.NewPenstock(t, options(group, properties))
	}
	return workers
}

// counting creates a connector of that many streams, and a topic of its name.
func counting(t *testing.T, w *rig.Worker, streams int, more ...string) string {
	name := rig.Name("count")
	rig.Check(t, kafka.CreateTopic(name, 3, nil))
	config := map[string]string{"connector.class": counter.Class, "topic": name, "tasks.max": strconv.Itoa(streams)}
	for i := 0; i < len(more); i += 2 {
		config[more[i]] = more[i+1]
	}
	rig.Check(t, w.CreateConnector(name, config))
	return name
}

// leaderOf asks each worker for a write that changes nothing and is not forwarded.
func leaderOf(t *testing.T, workers []*rig.Worker) (leader *rig.Worker, followers []*rig.Worker) {
	rig.Eventually(t, rig.Patience, func() error {
		for i, w := range workers {
			if w.Expect(http.StatusNotFound, http.MethodDelete, "/connectors/none?forward=false", nil) == nil {
				leader, followers = w, slices.Delete(slices.Clone(workers), i, i+1)
				return nil
			}
		}
		return fmt.Errorf("none of %d workers leads", len(workers))
	})
	return leader, followers
}

// waitSpread waits until the connector's tasks run in equal shares on workers,
// and returns each task's worker.
func waitSpread(t *testing.T, name string, tasks int, workers ...*rig.Worker) (owners []string) {
	t.Helper()
	_, err := workers[0].WaitStatus(name, func(s rig.Status) bool {
		owners = nil
		shares := map[string]int{}
		for _, task := range s.Tasks {
			if owners = append(owners, task.WorkerID); task.State == "RUNNING" && task.Trace == "" {
				shares[task.WorkerID]++
			}
		}
		return !slices.ContainsFunc(workers, func(w *rig.Worker) bool { return shares[w.Addr] != tasks/len(workers) })
	})
	rig.Check(t, err)
	return owners
}

// tally is what a committed reader finds of a counter's streams.
type tally struct {
	next             map[string]int // by stream
	skipped, doubled int
}

func read(t *testing.T, topic string) tally {
	found := tally{next: map[string]int{}}
	rig.Check(t, kafka.Scan(topic, rig.ReadCommitted, func(r *kgo.Record) {
		stream := string(r.Key)
		n, err := strconv.Atoi(string(r.Value))
		if err != nil {
			t.Fatalf("record %q is no number", r.Value)
		}
		if n < found.next[stream] {
			found.doubled++
			return
		}
		found.skipped += n - found.next[stream]
		found.next[stream] = n + 1
	}))
	return found
}

// waitProgress waits until every stream has grown, and returns the tally.
func waitProgress(t *testing.T, topic string, streams int) (now tally) {
	t.Helper()
	before := read(t, topic)
	rig.Eventually(t, rig.Patience, func() error {
		now = read(t, topic)
		for stream := range streams {
			if key := strconv.Itoa(stream); now.next[key] <= before.next[key] {
				return fmt.Errorf("stream %d is stuck at %d", stream, now.next[key])
			}
		}
		return nil
	})
	return now
}

func wantEachOnce(t *testing.T, topic string, streams int) {
	t.Helper()
	found := waitProgress(t, topic, streams)
	if found.skipped > 0 || found.doubled > 0 {
		t.Errorf("%d records lost and %d doubled or out of order", found.skipped, found.doubled)
	}
	t.Logf("records by stream: %v", found.next)
}

func terminate(t *testing.T, w *rig.Worker, wantCode int) {
	t.Helper()
	if code, err := w.Term(); err != nil || code != wantCode {
		t.Fatalf("exit code %d, %v", code, err)
	}
}

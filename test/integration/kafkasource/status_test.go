//go:build integration

package kafkasource

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/test/rig"
)

// awaitLagQuery waits until the manual's lag query, over these workers, gives want.
func awaitLagQuery(t *testing.T, want float64, workers ...*rig.Worker) {
	t.Helper()
	rig.Eventually(t, rig.Patience, func() error {
		var sum float64
		for _, worker := range workers {
			reply, err := worker.Do(http.MethodGet, "/metrics", nil)
			if err != nil {
				return err
			}
			for line := range strings.Lines(string(reply.Body)) {
				if strings.HasPrefix(line, "penstock_kafka_source_lag_records{") {
					value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
					rig.Check(t, err)
					sum += value
				}
			}
		}
		if sum != want {
			return fmt.Errorf("the lag is %v, want %v", sum, want)
		}
		return nil
	})
}

func countTasks(s rig.Status, state string) (n int) {
	for _, task := range s.Tasks {
		if task.State == state {
			n++
		}
	}
	return n
}

func TestLagStaysTrueForFailedAndPausedTasks(t *testing.T) {
	bothClasses(t, func(t *testing.T, config configurer) {
		topic, producer, worker := newTopic(t, 2, nil), newProducer(t), newWorker(t)
		produce(t, producer, 0, 10, numbered(topic, 2, 1))
		rig.Check(t, worker.CreateConnector("copy", config(topic, settings{"tasks.max": "2", "producer.override.max.request.size": "2000"})))
		awaitCount(t, topic, 10)

		produce(t, producer, 10, 11, numbered(topic, 2, 5000)) // too large, so partition 0 fails
		_, err := worker.WaitStatus("copy", func(s rig.Status) bool { return countTasks(s, "FAILED") == 1 })
		rig.Check(t, err)
		produce(t, producer, 11, 30, numbered(topic, 2, 1))
		awaitCount(t, topic, 20)
		awaitLagQuery(t, 10, worker)

		rig.Check(t, worker.Expect(http.StatusAccepted, http.MethodPut, "/connectors/copy/pause", nil))
		_, err = worker.WaitStatus("copy", func(s rig.Status) bool { return countTasks(s, "PAUSED") > 0 })
		rig.Check(t, err)
		produce(t, producer, 30, 50, numbered(topic, 2, 1))
		awaitLagQuery(t, 30, worker)
	})
}

func TestLagStaysTrueForUnassignedTasks(t *testing.T) {
	t.Parallel()
	options := rig.WorkerOptions{Bootstrap: destination.Bootstrap(), Group: rig.Name("lag"), Properties: settings{"scheduled.rebalance.max.delay.ms": "600000"}}
	stays, leaves := rig.NewPenstock(t, options), rig.NewPenstock(t, options)
	topic, producer := newTopic(t, 4, nil), newProducer(t)
	produce(t, producer, 0, 4, numbered(topic, 4, 1))
	rig.Check(t, stays.CreateConnector("copy", copying(topic, settings{"tasks.max": "4"})))
	_, err := stays.WaitStatus("copy", func(s rig.Status) bool {
		workers := map[string]bool{}
		for _, task := range s.Tasks {
			workers[task.WorkerID] = true
		}
		return countTasks(s, "RUNNING") == 4 && len(workers) == 2
	})
	rig.Check(t, err)
	awaitStored(t, stays, "copy", topic)
	terminate(t, leaves)
	status, err := stays.WaitStatus("copy", func(s rig.Status) bool { return countTasks(s, "UNASSIGNED") > 0 })
	rig.Check(t, err)

	produce(t, producer, 4, 44, numbered(topic, 4, 1))
	awaitCount(t, topic, int64(4+10*countTasks(status, "RUNNING")))
	awaitLagQuery(t, float64(10*countTasks(status, "UNASSIGNED")), stays)
}

func TestTheStatusNamesMissingTopics(t *testing.T) {
	t.Parallel()
	topic, missing, worker := newTopic(t, 1, nil), rig.Name("missing"), newWorker(t)
	for name, config := range map[string]settings{
		"list":    copying(topic+","+missing, settings{"topic.format": "list.${topic}"}),
		"pattern": copying("", settings{"topics.regex": missing + ".*", "topic.format": "pattern.${topic}"}),
		"mirror":  mirroring(topic+","+missing, nil),
	} {
		rig.Check(t, worker.CreateConnector(name, config))
		awaitTrace(t, worker, name, "Notice: the source has no topic", missing)
	}
	rig.Check(t, source.CreateTopic(missing, 1, nil))
	for _, name := range []string{"list", "pattern", "mirror"} {
		awaitTrace(t, worker, name)
	}
}

func TestADoubtfulOffsetIsWarnedOfAndNamedWhenItFails(t *testing.T) {
	t.Parallel()
	topic, worker := newTopic(t, 1, nil), newWorker(t)
	produce(t, newProducer(t), 0, 3, numbered(topic, 1, 1))
	rig.Check(t, worker.CreateConnector("copy", copying(topic, nil)))
	awaitStored(t, worker, "copy", topic)
	stop(t, worker, "copy")
	for name, want := range (settings{"other": "does not subscribe to other-0", topic: "past the end of its log, 3"}) {
		const change = `{"offsets":[{"partition":{"partition":0,"topic":%q},"offset":{"next_offset":500}}]}`
		reply, err := worker.Do(http.MethodPatch, "/connectors/copy/offsets", fmt.Sprintf(change, name))
		if err != nil || reply.Code != http.StatusOK || !strings.Contains(string(reply.Body), want) {
			t.Errorf("got %v, %v; want 200 with %q", reply, err, want)
		}
	}
	resume(t, worker, "copy")
	status, err := worker.WaitStatus("copy", func(s rig.Status) bool { return countTasks(s, "FAILED") == 1 })
	rig.Check(t, err)
	if trace := status.Tasks[0].Trace; !strings.Contains(trace, "stored offset is 500") || strings.Contains(trace, "truncated") {
		t.Errorf("the trace is %q", trace)
	}
}

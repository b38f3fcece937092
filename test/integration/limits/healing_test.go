//go:build integration

package limits

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/grpc/codes"

	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
	"github.com/penstock-connect/penstock/test/rig"
)

const causeDue = 30 * time.Second

var (
	sinceInTrace  = regexp.MustCompile(`since (\d{4}-\S+Z)`)
	sinceInMetric = regexp.MustCompile(`(?m)^penstock_task_stalled_since_timestamp_seconds\{cause="(\w+)".*\} (\S+)$`)
)

// shown returns what a worker says of the one task, in its status and metrics.
func shown(w *rig.Worker) (task rig.State, metrics string, err error) {
	status, err := w.Status("only")
	if err != nil || len(status.Tasks) != 1 {
		return task, "", fmt.Errorf("status %+v: %v", status, err) //nolint:errorlint // it may be nil
	}
	reply, err := w.Do(http.MethodGet, "/metrics", nil)
	return status.Tasks[0], string(reply.Body), err
}

// showsStall checks the state, the cause and its start, in both trace and metric.
func showsStall(w *rig.Worker, began time.Time, state, blame, cause string) error {
	task, metrics, err := shown(w)
	if err != nil {
		return err
	}
	trace, metric := sinceInTrace.FindStringSubmatch(task.Trace), sinceInMetric.FindStringSubmatch(metrics)
	if task.State != state || !strings.Contains(task.Trace, cause) || trace == nil || metric == nil || metric[1] != blame {
		return fmt.Errorf("want %s, held up by %s with %q: the task is %+v, and the metric %q", state, blame, cause, task, metric)
	}
	since, _ := time.Parse(time.RFC3339, trace[1])
	seconds, _ := strconv.ParseFloat(metric[2], 64)
	if since.Before(began.Add(-2*time.Second)) || since.After(time.Now()) || time.Unix(int64(seconds), 0).Sub(since).Abs() > time.Second {
		return fmt.Errorf("the fault began at %v, but the trace says %v and the metric %v", began, since, seconds)
	}
	return nil
}

func waitWell(t *testing.T, workers ...*rig.Worker) (owner string) {
	t.Helper()
	for _, w := range workers {
		rig.Eventually(t, rig.Patience, func() error {
			task, metrics, err := shown(w)
			if err == nil && (task.State != "RUNNING" || task.Trace != "" || sinceInMetric.MatchString(metrics)) {
				return fmt.Errorf("the task is %+v, and the metric %q", task, sinceInMetric.FindString(metrics))
			}
			owner = task.WorkerID
			return err
		})
	}
	return owner
}

func TestAPubSubOutageShowsAndClears(t *testing.T) {
	t.Parallel()
	w := startWorker(t, nil)
	sub := subscribe(t, newTopic(t, nil))
	rig.Check(t, w.CreateConnector("only", sub.config(nil)))
	waitWell(t, w)

	began := time.Now()
	sub.SetFaults(pubsubfake.Faults{Outage: codes.ResourceExhausted})
	sub.send(t, []byte("hello"), nil)
	rig.Eventually(t, causeDue, func() error { return showsStall(w, began, "RUNNING", "source", "ResourceExhausted") })
	sub.SetFaults(pubsubfake.Faults{})
	waitCount(t, sub.name, 1)
	waitWell(t, w)
}

// This is the only test that goes through the broker's proxy.
func TestAKafkaOutageShowsOnEveryWorkerAndSkipsNothing(t *testing.T) {
	t.Parallel()
	properties := settings{"bootstrap.servers": kafka.Bootstrap(), "group.id": rig.Name("group"), "producer.delivery.timeout.ms": "5000"}
	owner, other := startWorker(t, properties), startWorker(t, properties)
	sub, letters := subscribe(t, newTopic(t, nil)), newTopic(t, nil)
	rig.Check(t, owner.CreateConnector("only", sub.config(tolerating(letters))))
	if waitWell(t, owner, other) != owner.Addr {
		owner, other = other, owner
	}

	began, link := time.Now(), kafka.Brokers[0].Proxy
	link.Refuse()
	link.Cut()
	sub.send(t, []byte("hello"), nil)
	// The task runs until its worker's session is over, and the cause must outlast it.
	for _, state := range []string{"RUNNING", "UNASSIGNED"} {
		rig.Eventually(t, causeDue-time.Since(began), func() error { return showsStall(owner, began, state, "kafka", link.Addr()) })
	}
	rig.Eventually(t, causeDue-time.Since(began), func() error {
		task, _, err := shown(other)
		if err == nil && !strings.Contains(task.Trace, "stale") {
			return fmt.Errorf("the other worker shows %+v", task)
		}
		return err
	})
	sub.waitBacklog(t, 1)

	link.Heal()
	waitCount(t, sub.name, 1)
	waitWell(t, owner, other)
	waitCount(t, letters, 0)
}

func tolerating(deadLetters string) settings {
	return settings{"errors.tolerance": "all", "errors.deadletterqueue.topic.name": deadLetters}
}

func TestDeadLetters(t *testing.T) {
	t.Parallel()
	w := startWorker(t, nil)
	in, out, letters := newTopic(t, nil), newTopic(t, settings{"max.message.bytes": "2000"}), newTopic(t, settings{"max.message.bytes": "20000"})
	// A topic's limit counts compressed bytes, so these must not compress.
	small, large, huge := []byte("small"), make([]byte, 5000), make([]byte, 50000)
	_, _ = rand.Read(large)
	_, _ = rand.Read(huge)
	produce := func(values ...[]byte) {
		var records []*kgo.Record
		for _, value := range values {
			records = append(records, &kgo.Record{Topic: in, Key: []byte("key"), Value: value})
		}
		rig.Check(t, kafka.Produce(records...))
	}
	produce(small, large, small)
	rig.Check(t, w.CreateConnector("only", copying(in, out, tolerating(letters))))
	waitCount(t, out, 2)
	found, err := kafka.WaitRecords(letters, 1, rig.ReadCommitted)
	rig.Check(t, err)
	headers := settings{}
	for _, h := range found[0].Headers {
		headers[strings.TrimPrefix(h.Key, "__connect.errors.")] = string(h.Value)
	}
	if len(found) != 1 || string(found[0].Key) != "key" || !bytes.Equal(found[0].Value, large) ||
		headers["stage"] != "KAFKA_PRODUCE" || headers["topic"] != out || !strings.Contains(headers["source.record"], "offset 1") {
		t.Errorf("%d dead letters, the first with %d bytes and the headers %v", len(found), len(found[0].Value), headers)
	}

	// A record that fits neither topic stops the task, which resumes at it.
	produce(huge)
	waitFailure(t, w, "only", "dead-letter topic")
	roomy := newTopic(t, nil)
	rig.Check(t, w.Expect(http.StatusOK, http.MethodPut, "/connectors/only/config", copying(in, out, tolerating(roomy))))
	found, err = kafka.WaitRecords(roomy, 1, rig.ReadCommitted)
	rig.Check(t, err)
	if !bytes.Equal(found[0].Value, huge) {
		t.Errorf("the task resumed at a record of %d bytes", len(found[0].Value))
	}
}

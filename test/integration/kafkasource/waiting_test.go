//go:build integration

package kafkasource

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

// awaitTaskTrace waits until a connector's one task has this state and text.
func awaitTaskTrace(t *testing.T, worker *rig.Worker, connector, state, text string) string {
	t.Helper()
	status, err := worker.WaitStatus(connector, func(s rig.Status) bool {
		return len(s.Tasks) == 1 && s.Tasks[0].State == state && strings.Contains(s.Tasks[0].Trace, text)
	})
	rig.Check(t, err)
	return status.Tasks[0].Trace
}

func awaitTotalLag(t *testing.T, worker *rig.Worker, want float64) {
	t.Helper()
	rig.Eventually(t, rig.Patience, func() error {
		if lag := metric(t, worker, "lag_records"); lag != want {
			return fmt.Errorf("the lag is %v, want %v", lag, want)
		}
		return nil
	})
}

func TestRecordsBehindAnOpenTransactionShowInLagAndStatus(t *testing.T) {
	t.Parallel()
	topic, producer, worker := newTopic(t, 1, nil), newProducer(t), newWorker(t)
	produce(t, producer, 0, 10, numbered(topic, 1, 10))
	transactional := newProducer(t, kgo.TransactionalID(topic), kgo.TransactionTimeout(10*time.Minute))
	rig.Check(t, transactional.BeginTransaction())
	produce(t, transactional, 10, 11, numbered(topic, 1, 10))
	produce(t, producer, 11, 5011, numbered(topic, 1, 10))
	rig.Check(t, worker.CreateConnector("copy", copying(topic, nil)))
	awaitCount(t, topic, 10)
	awaitTotalLag(t, worker, 5001)
	awaitTaskTrace(t, worker, "copy", "RUNNING", topic+"-0 at offset 10")

	rig.Check(t, transactional.EndTransaction(t.Context(), kgo.TryCommit))
	awaitCount(t, topic, 5011)
	awaitTotalLag(t, worker, 0)
	_, err := worker.WaitStatus("copy", func(s rig.Status) bool {
		return len(s.Tasks) == 1 && !strings.Contains(s.Tasks[0].Trace, "transaction")
	})
	rig.Check(t, err)
}

func TestARateLimitIsNamedAsTheCauseOfLag(t *testing.T) {
	t.Parallel()
	topic, worker := newTopic(t, 1, nil), newWorker(t)
	produce(t, newProducer(t), 0, 5000, numbered(topic, 1, 10))
	rig.Check(t, worker.CreateConnector("copy", copying(topic, settings{"maxRatePerPartition": "1", "batch.interval.ms": "1000"})))
	awaitTaskTrace(t, worker, "copy", "RUNNING", "maxRatePerPartition")
}

func TestAnOffsetSetPastTheEndIsNamedAsTheCause(t *testing.T) {
	t.Parallel()
	topic, worker := newTopic(t, 1, nil), newWorker(t)
	produce(t, newProducer(t), 0, 10, numbered(topic, 1, 10))
	rig.Check(t, worker.CreateConnector("copy", copying(topic, nil)))
	awaitStored(t, worker, "copy", topic)
	stop(t, worker, "copy")
	change := fmt.Sprintf(`{"offsets":[{"partition":{"topic":%q,"partition":0},"offset":{"next_offset":500}}]}`, topic)
	rig.Check(t, worker.Expect(http.StatusOK, http.MethodPatch, "/connectors/copy/offsets", change))
	resume(t, worker, "copy")
	trace := awaitTaskTrace(t, worker, "copy", "FAILED", "")
	if !strings.Contains(trace, "the stored offset is 500, but the log ends at 10") || strings.Contains(trace, "truncated") {
		t.Errorf("the trace is %s", trace)
	}
}

// This test slows the source's link, so it runs alone.
func TestAQuietPartitionDoesNotWaitForAnothersBacklog(t *testing.T) {
	const backlog = 60_000 // some 40 round trips, and 10 s over this link
	topic, producer, worker := newTopic(t, 2, nil), newProducer(t), newWorker(t)
	produce(t, producer, 0, backlog, numbered(topic, 1, 1000))
	for _, broker := range source.Brokers {
		broker.Proxy.Delay(120 * time.Millisecond)
		defer broker.Proxy.Heal()
	}
	config := copying(topic, nil)
	delete(config, "batch.interval.ms")
	config["consumer.prefetch.maxBytes"] = "2097152" // or the reader would fill the link, and have no backlog left
	rig.Check(t, worker.CreateConnector("copy", config))
	awaitCount(t, topic, 1)
	rig.Check(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Partition: 1}).FirstErr())
	sent := time.Now()
	var ends map[int32]int64
	rig.Eventually(t, rig.Patience, func() (err error) {
		if ends, err = destination.EndOffsets(topic, rig.ReadUncommitted); err == nil && ends[1] == 0 {
			err = fmt.Errorf("the copy ends at %v", ends)
		}
		return err
	})
	t.Logf("the record took %v, and came after %d of %d others", time.Since(sent), ends[0], backlog)
	if ends[0] > backlog*3/4 {
		t.Error("it waited for the backlog")
	}
}

//go:build integration

package kafkasource

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

func put(t *testing.T, producer *kgo.Client, topic string, when time.Time, keys ...string) {
	t.Helper()
	for _, key := range keys {
		rig.Check(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte("v"), Timestamp: when}).FirstErr())
	}
}

func TestCompaction(t *testing.T) {
	t.Parallel()
	topic := newTopic(t, 1, settings{"cleanup.policy": "compact", "segment.ms": "60000", "min.cleanable.dirty.ratio": "0.001"})
	old := time.Now().Add(-10 * time.Minute)
	put(t, newProducer(t), topic, old, "a")
	// The cleaner keeps this producer's last batch, with no record in it.
	put(t, newProducer(t), topic, old, "b", "b")
	put(t, newProducer(t), topic, old, "b", "c", "c", "c", "c", "c", "c")
	put(t, newProducer(t), topic, time.Now(), "d") // rolls the segment
	rig.Eventually(t, rig.Patience, func() error {
		records, err := source.Read(topic, rig.ReadCommitted)
		if err == nil && len(records) != 4 {
			err = fmt.Errorf("%d records are left", len(records))
		}
		return err
	})
	worker := newWorker(t)
	// With one batch to a fetch, the emptied one comes by itself.
	rig.Check(t, worker.CreateConnector("copy", copying(topic, settings{"maxRatePerPartition": "2", "source.cluster.fetch.max.bytes": "1"})))
	awaitStored(t, worker, "copy", topic)
	checkKeys(t, topic, "a", "b", "c", "d")
}

func TestTransactions(t *testing.T) {
	t.Parallel()
	topic, worker := newTopic(t, 1, nil), newWorker(t)
	producer := newProducer(t, kgo.TransactionalID(topic), kgo.TransactionTimeout(10*time.Minute))
	transact := func(commit kgo.TransactionEndTry, keys ...string) {
		rig.Check(t, producer.BeginTransaction())
		put(t, producer, topic, time.Now(), keys...)
		rig.Check(t, producer.EndTransaction(t.Context(), commit))
	}
	transact(kgo.TryCommit, "a", "b")
	transact(kgo.TryAbort, "aborted", "aborted")
	rig.Check(t, producer.BeginTransaction())
	put(t, producer, topic, time.Now(), "open")
	put(t, newProducer(t), topic, time.Now(), "behind")

	// A fetch of one batch starts inside the aborted transaction.
	modes := map[string]settings{"batches": {"maxRatePerPartition": "1", "source.cluster.fetch.max.bytes": "1"}, "continuous": {"batch.interval.ms": "0"}}
	for name, extra := range modes {
		extra["topic.format"] = "${topic}." + name
		rig.Check(t, worker.CreateConnector(name, copying(topic, extra)))
		awaitStored(t, worker, name, topic)
		checkKeys(t, topic+"."+name, "a", "b")
	}
	rig.Check(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	transact(kgo.TryAbort, "aborted")
	for name := range modes {
		checkKeys(t, topic+"."+name, "a", "b", "open", "behind")
		awaitStored(t, worker, name, topic)
		checkKeys(t, topic+"."+name, "a", "b", "open", "behind")
	}
}

func TestRetentionOvertakes(t *testing.T) {
	t.Parallel()
	topic, producer, worker := newTopic(t, 1, settings{"segment.ms": "60000"}), newProducer(t), newWorker(t)
	old := time.Now().Add(-2 * time.Hour)
	put(t, producer, topic, old, "0", "1")
	rig.Check(t, worker.CreateConnector("copy", copying(topic, nil)))
	awaitStored(t, worker, "copy", topic)
	stop(t, worker, "copy")

	put(t, producer, topic, old, "2", "3", "4")
	put(t, producer, topic, time.Now(), "5") // rolls the segment
	_, err := source.Admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "retention.ms", Value: new("3600000")}}, topic)
	rig.Check(t, err)
	rig.Eventually(t, rig.Patience, func() error {
		starts, err := source.Admin.ListStartOffsets(t.Context(), topic)
		if start := starts[topic][0].Offset; err == nil && start != 5 {
			err = fmt.Errorf("the log starts at %d", start)
		}
		return err
	})

	resume(t, worker, "copy")
	status, err := worker.WaitStatus("copy", func(s rig.Status) bool { return len(s.Tasks) == 1 && s.Tasks[0].State == "FAILED" })
	rig.Check(t, err)
	if trace := status.Tasks[0].Trace; !strings.Contains(trace, topic+"-0: offsets 2 to 4") || !strings.Contains(trace, "failOnDataLoss") {
		t.Errorf("the trace is %s", trace)
	}
	rig.Check(t, worker.Expect(http.StatusOK, http.MethodPut, "/connectors/copy/config", copying(topic, settings{"failOnDataLoss": "false"})))
	checkKeys(t, topic, "0", "1", "5")
	if skipped := metric(t, worker, "skipped_offsets_total"); skipped != 3 {
		t.Errorf("%v offsets count as skipped", skipped)
	}
}

func replicasOf(t *testing.T, topic string) kadm.PartitionDetail {
	metadata, err := source.Admin.Metadata(t.Context(), topic)
	rig.Check(t, err)
	return metadata.Topics[topic].Partitions[0]
}

// This test counts bytes, so it runs alone.
func TestFollowerReads(t *testing.T) {
	const total, size = 4000, 1000
	topic := rig.Name("in")
	rig.Check(t, source.CreateTopic(topic, 1, nil))
	produce(t, newProducer(t), 0, total, numbered(topic, 1, size))
	near := source.Brokers[(replicasOf(t, topic).Leader+1)%3]
	before := near.Proxy.Stats().ReplyBytes

	worker := newWorker(t)
	rig.Check(t, worker.CreateConnector("copy", copying(topic, settings{"source.cluster.client.rack": rack(int32(near.ID))})))
	awaitCount(t, topic, total)
	if served := near.Proxy.Stats().ReplyBytes - before; served < total*size {
		t.Errorf("the nearest replica served %d bytes", served)
	}

	near.Proxy.Refuse()
	near.Proxy.Cut()
	defer near.Proxy.Heal()
	produce(t, newProducer(t), total, 2*total, numbered(topic, 1, size))
	awaitCount(t, topic, 2*total)
	if doubled := checkNumbered(t, topic, 1, 2*total); doubled > 0 {
		t.Errorf("%d records were copied twice", doubled)
	}
}

func moveLeader(t *testing.T, topic string) {
	next := (replicasOf(t, topic).Leader + 1) % 3
	var order kadm.AlterPartitionAssignmentsReq
	order.Assign(topic, 0, []int32{next, (next + 1) % 3, (next + 2) % 3})
	_, err := source.Admin.AlterPartitionAssignments(t.Context(), order)
	rig.Check(t, err)
	rig.Eventually(t, rig.Patience, func() error {
		_, err := source.Admin.ElectLeaders(t.Context(), kadm.ElectPreferredReplica, kadm.TopicsSet{topic: {0: {}}})
		if leader := replicasOf(t, topic).Leader; err == nil && leader != next {
			err = fmt.Errorf("broker %d leads", leader)
		}
		return err
	})
}

func TestLeaderChanges(t *testing.T) {
	t.Parallel()
	const step, moves = 3000, 3
	topic, producer, worker := rig.Name("in"), newProducer(t), newWorker(t)
	rig.Check(t, source.CreateTopic(topic, 1, nil))
	intervals := []string{"0", "20"}
	for _, interval := range intervals {
		extra := settings{"batch.interval.ms": interval, "topic.format": "${topic}." + interval}
		if interval != "0" {
			extra["maxRatePerPartition"] = "50"
		}
		rig.Check(t, worker.CreateConnector("every"+interval, copying(topic, extra)))
	}
	for i := range moves + 1 {
		if i > 0 {
			moveLeader(t, topic)
		}
		produce(t, producer, i*step, (i+1)*step, numbered(topic, 1, 100))
		for _, interval := range intervals {
			awaitCount(t, topic+"."+interval, int64(i*step+1))
		}
	}
	for _, interval := range intervals {
		awaitStored(t, worker, "every"+interval, topic)
		if doubled := checkNumbered(t, topic+"."+interval, 1, (moves+1)*step); doubled > 0 {
			t.Errorf("%d records were copied twice", doubled)
		}
	}
}

func TestItNeverFeedsItself(t *testing.T) {
	t.Parallel()
	topic, worker := rig.Name("loop"), newWorker(t)
	rig.Check(t, destination.CreateTopic(topic, 1, nil))
	rig.Check(t, destination.Produce(&kgo.Record{Topic: topic, Key: []byte("once")}))
	local := settings{"source.cluster.bootstrap.servers": strings.Replace(destination.Bootstrap(), "127.0.0.1", "localhost", 1)}
	rig.Check(t, worker.CreateConnector("plain", copying(topic, local)))
	local["topic.format"], local["transforms"] = "${topic}.out", "back"
	local["transforms.back.type"] = "org.apache.kafka.connect.transforms.RegexRouter"
	local["transforms.back.regex"], local["transforms.back.replacement"] = `(.*)\.out`, "$1"
	rig.Check(t, worker.CreateConnector("routed", copying(topic, local)))
	for _, name := range []string{"plain", "routed"} {
		_, err := worker.WaitStatus(name, func(s rig.Status) bool {
			return slices.ContainsFunc(append(s.Tasks, s.Connector), func(s rig.State) bool {
				return s.State == "FAILED" && strings.Contains(s.Trace, "feed itself")
			})
		})
		rig.Check(t, err)
	}
	checkKeys(t, topic, "once")
}

func TestARecordTooLargeIsNamedAndResumedAt(t *testing.T) {
	t.Parallel()
	large := settings{"max.message.bytes": "5000000"}
	topic, worker := newTopic(t, 1, large), newWorker(t)
	rig.Check(t, destination.CreateTopic(topic, 1, large))
	produce(t, newProducer(t, kgo.ProducerBatchMaxBytes(4<<20)), 0, 3, func(i int) *kgo.Record {
		return &kgo.Record{Topic: topic, Key: []byte(strconv.Itoa(i)), Value: make([]byte, i%2*2<<20)}
	})
	rig.Check(t, worker.CreateConnector("copy", copying(topic, settings{"producer.override.max.request.size": "1048576"})))
	status, err := worker.WaitStatus("copy", func(s rig.Status) bool { return len(s.Tasks) == 1 && s.Tasks[0].State == "FAILED" })
	rig.Check(t, err)
	if trace := status.Tasks[0].Trace; !strings.Contains(trace, "partition 0, offset 1") || !strings.Contains(trace, "max.request.size") {
		t.Errorf("the trace is %s", trace)
	}
	raised := copying(topic, settings{"producer.override.max.request.size": "5000000"})
	rig.Check(t, worker.Expect(http.StatusOK, http.MethodPut, "/connectors/copy/config", raised))
	checkKeys(t, topic, "0", "1", "2")
}

//go:build integration

package kafkasource

import (
	"fmt"
	"hash"
	"hash/crc64"
	"maps"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

// digests sums up each partition's records, in order and with all their parts.
func digests(t *testing.T, cluster *rig.Kafka, topic string) map[int32]uint64 {
	table, sums := crc64.MakeTable(crc64.ISO), map[int32]hash.Hash64{}
	var text []byte
	add := func(field []byte) {
		if field != nil {
			text = strconv.AppendInt(text, int64(len(field)), 10)
		}
		text = append(append(text, ':'), field...)
	}
	rig.Check(t, cluster.Scan(topic, rig.ReadCommitted, func(r *kgo.Record) {
		text = strconv.AppendInt(text[:0], r.Timestamp.UnixMilli(), 10)
		add(r.Key)
		add(r.Value)
		for _, h := range r.Headers {
			add([]byte(h.Key))
			add(h.Value)
		}
		if sums[r.Partition] == nil {
			sums[r.Partition] = crc64.New(table)
		}
		sums[r.Partition].Write(append(text, '\n'))
	}))
	found := map[int32]uint64{}
	for partition, sum := range sums {
		found[partition] = sum.Sum64()
	}
	return found
}

func TestAMillionRecordsArriveIdentical(t *testing.T) {
	t.Parallel()
	const total, partitions = 1_000_000, 12
	topic, began := newTopic(t, partitions, nil), time.Now().Add(-time.Hour)
	codecs := []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}
	for n, codec := range codecs {
		share := total / len(codecs)
		produce(t, newProducer(t, kgo.ProducerBatchCompression(codec)), n*share, (n+1)*share, func(i int) *kgo.Record {
			r := &kgo.Record{Topic: topic, Partition: int32(i % partitions), Timestamp: began.Add(time.Duration(i%9973) * time.Millisecond)}
			if i%7 != 0 {
				r.Key = []byte(strconv.Itoa(i))
			}
			if i%11 != 0 {
				r.Value = fmt.Appendf(nil, "\xff\x00%0*d", i%90, i)[:i%90]
			}
			if i%5 == 0 {
				r.Headers = []kgo.RecordHeader{{Key: "h", Value: []byte{0xfe, byte(i)}}, {Key: "h"}, {Key: "empty", Value: []byte{}}}
			}
			return r
		})
	}
	worker := newWorker(t)
	rig.Check(t, worker.CreateConnector("copy", copying(topic, settings{"tasks.max": "3", "offsetRange.maxSizeRatio": "1.1"})))
	awaitCount(t, topic, total)
	awaitStored(t, worker, "copy", topic)
	if want, got := digests(t, source, topic), digests(t, destination, topic); len(want) != partitions || !maps.Equal(got, want) {
		t.Errorf("the copy's digests are %v, the source's %v", got, want)
	}
	if lag := metric(t, worker, "lag_records"); lag != 0 {
		t.Errorf("the lag is %v", lag)
	}
	usage, err := worker.Usage()
	rig.Check(t, err)
	t.Logf("the worker used %v of CPU and %d MiB", usage.CPU, usage.Peak>>20)
}

// interrupt ends a worker in the midst of a copy, and returns how many records
// the finished copy holds twice.
func interrupt(t *testing.T, end func(*rig.Worker)) int {
	const partitions, total = 4, 200_000
	topic, worker := newTopic(t, partitions, nil), newWorker(t)
	produce(t, newProducer(t), 0, total, numbered(topic, partitions, 10))
	// At this rate the copy would take far longer than the test waits.
	rig.Check(t, worker.CreateConnector("copy", copying(topic, settings{"tasks.max": "2", "batch.interval.ms": "5", "maxRatePerPartition": "2"})))
	awaitCount(t, topic, 2000)
	end(worker)
	if copied, err := destination.Count(topic); err != nil || copied >= total {
		t.Fatalf("the worker was ended after %d records: %v", copied, err)
	}
	rig.Check(t, worker.Restart())
	rig.Eventually(t, rig.Patience, func() error {
		return worker.Expect(http.StatusOK, http.MethodPut, "/connectors/copy/config", copying(topic, nil))
	})
	awaitStored(t, worker, "copy", topic)
	return checkNumbered(t, topic, partitions, total)
}

func TestAKillLosesNothing(t *testing.T) {
	t.Parallel()
	t.Logf("%d records were copied twice", interrupt(t, func(worker *rig.Worker) { worker.Kill() }))
}

func TestACleanStopDoublesNothing(t *testing.T) {
	t.Parallel()
	if doubled := interrupt(t, func(worker *rig.Worker) { terminate(t, worker) }); doubled > 0 {
		t.Errorf("%d records were copied twice", doubled)
	}
}

func TestOffsetsThroughREST(t *testing.T) {
	t.Parallel()
	topic, producer, worker, group := newTopic(t, 1, nil), newProducer(t), newWorker(t), rig.Name("lag")
	build := numbered(topic, 1, 1)
	produce(t, producer, 0, 3, build)
	rig.Check(t, worker.CreateConnector("copy", copying(topic, settings{
		"starting.offsets": "latest", "offsets.group.id": group, "topics.refresh.interval.ms": "200", "batch.interval.ms": "0",
	})))
	awaitStored(t, worker, "copy", topic)
	produce(t, producer, 3, 4, build)
	checkKeys(t, topic, "3")
	rig.Eventually(t, rig.Patience, func() error {
		offsets, err := source.Admin.FetchOffsets(t.Context(), group)
		if at := offsets[topic][0].At; err == nil && at != 4 {
			err = fmt.Errorf("the group is at %d", at)
		}
		return err
	})

	stop(t, worker, "copy")
	const change = `{"offsets":[{"partition":{"partition":0,"topic":%q},"offset":{"next_offset":2}}]}`
	rig.Check(t, worker.Expect(http.StatusOK, http.MethodPatch, "/connectors/copy/offsets", fmt.Sprintf(change, topic)))
	resume(t, worker, "copy")
	checkKeys(t, topic, "3", "2", "3")

	// A reset makes a first start again, and the group does not stand in.
	stop(t, worker, "copy")
	produce(t, producer, 4, 5, build)
	rig.Check(t, worker.Expect(http.StatusOK, http.MethodDelete, "/connectors/copy/offsets", nil))
	resume(t, worker, "copy")
	awaitStored(t, worker, "copy", topic)

	_, err := source.Admin.UpdatePartitions(t.Context(), 2, topic)
	rig.Check(t, err)
	rig.Eventually(t, rig.Patience, func() error {
		client := newProducer(t)
		defer client.Close()
		return client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Partition: 1, Key: []byte("added")}).FirstErr()
	})
	checkKeys(t, topic, "3", "2", "3", "added")
}

func sourceConnections() (accepted int) {
	for _, broker := range source.Brokers {
		accepted += broker.Proxy.Stats().Accepted
	}
	return accepted
}

// This test counts connections, so it runs alone.
func TestAThousandPartitions(t *testing.T) {
	const partitions, backlog = 1000, 60_000
	topic, producer := newTopic(t, partitions, nil), newProducer(t)
	build, copied := numbered(topic, partitions, 500), int64(0)
	run := func(records int64, extra settings) (batches float64, peak int64) {
		worker := newWorker(t)
		defer worker.Kill()
		rig.Check(t, worker.CreateConnector("copy", copying(topic, extra)))
		copied += records
		awaitCount(t, topic, copied)
		usage, err := worker.Usage()
		rig.Check(t, err)
		t.Logf("%d records took %v of CPU and %d MiB", records, usage.CPU, usage.Peak>>20)
		return metric(t, worker, "batches_total"), usage.Peak
	}

	produce(t, producer, 0, backlog, build)
	before := sourceConnections()
	batches, _ := run(backlog, settings{"maxRatePerPartition": "6"})
	if opened := sourceConnections() - before; batches < 10 || opened > 20 {
		t.Errorf("%v batches opened %d connections to three brokers", batches, opened)
	}
	if doubled := checkNumbered(t, topic, partitions, backlog); doubled > 0 {
		t.Errorf("%d records were copied twice", doubled)
	}

	_, small := run(backlog, nil)
	produce(t, producer, backlog, 10*backlog, build)
	if _, large := run(10*backlog, nil); large > small*3/2 {
		t.Errorf("ten times the backlog took the peak from %d to %d MiB", small>>20, large>>20)
	}
}

//go:build integration

package kafkasource

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

// fillAtRandom writes batches of every codec and of many sizes, some of them in
// transactions that commit or abort. Keys repeat, so that compaction leaves gaps.
func fillAtRandom(t *testing.T, random *rand.Rand, topics []string) {
	var producers []*kgo.Client
	for _, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		producers = append(producers, newProducer(t, kgo.ProducerBatchCompression(codec), kgo.ManualFlushing()))
	}
	transactional := newProducer(t, kgo.ProducerBatchCompression(kgo.Lz4Compression()), kgo.ManualFlushing(), kgo.TransactionalID(topics[0]))
	producers = append(producers, transactional, transactional)
	old := time.Now().Add(-10 * time.Minute)
	for round := range 60 {
		producer, size := producers[random.IntN(len(producers))], 1+random.IntN(40)
		if round == 0 {
			producer, size = producers[4], 20 // the copies start inside this batch
		}
		if producer == transactional {
			rig.Check(t, producer.BeginTransaction())
		}
		var failure kgo.FirstErrPromise
		for i := range size * len(topics) {
			record := &kgo.Record{
				Topic: topics[i%len(topics)], Key: []byte(strconv.Itoa(random.IntN(2000))), Timestamp: old.Add(time.Duration(random.IntN(1000)) * time.Millisecond),
				Value: []byte(strings.Repeat(strconv.Itoa(random.Int()), random.IntN(20))),
			}
			switch random.IntN(6) {
			case 0:
				record.Value = nil
			case 1:
				record.Headers = []kgo.RecordHeader{{Key: "h", Value: record.Key}, {Key: "h"}}
			}
			producer.Produce(t.Context(), record, failure.Promise())
		}
		rig.Check(t, producer.Flush(t.Context()))
		rig.Check(t, failure.Err())
		if producer == transactional {
			rig.Check(t, producer.EndTransaction(t.Context(), kgo.TransactionEndTry(random.IntN(2) == 0)))
		}
	}
}

func summaries(t *testing.T, cluster *rig.Kafka, topic string, from int64) (texts []string) {
	rig.Check(t, cluster.Scan(topic, rig.ReadCommitted, func(r *kgo.Record) {
		if r.Offset >= from {
			texts = append(texts, fmt.Sprintf("%d %q=%q null:%v %#v", r.Timestamp.UnixMilli(), r.Key, r.Value, r.Value == nil, r.Headers))
		}
	}))
	return texts
}

func TestForwardedAndDecodedCopiesAreTheSame(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(13, 0))
	compacted := newTopic(t, 1, settings{"cleanup.policy": "compact", "segment.ms": "60000", "min.cleanable.dirty.ratio": "0.001"})
	topics := []string{newTopic(t, 1, nil), newTopic(t, 1, settings{"message.timestamp.type": "LogAppendTime"}), compacted}
	fillAtRandom(t, random, topics)
	put(t, newProducer(t), compacted, time.Now().Add(5*time.Minute), "rolls the segment")
	rig.Eventually(t, rig.Patience, func() error {
		records, err := source.Read(compacted, rig.ReadCommitted)
		keys := map[string]bool{}
		for _, r := range records {
			keys[string(r.Key)] = true
		}
		if err == nil && len(keys) < len(records) {
			err = fmt.Errorf("compaction has left %d records of %d keys", len(records), len(keys))
		}
		return err
	})
	starts := map[string]map[string]int64{}
	for _, topic := range topics {
		starts[topic] = map[string]int64{"0": 1 + random.Int64N(18)}
	}
	startingOffsets, err := json.Marshal(starts)
	rig.Check(t, err)

	forwarding, decoding := newWorker(t), newWorker(t)
	exactlyOnce := rig.NewPenstock(t, rig.WorkerOptions{Bootstrap: destination.Bootstrap(), Properties: settings{"exactly.once.source.support": "enabled"}})
	copies := map[string]struct {
		worker *rig.Worker
		extra  settings
	}{
		"forwarded":    {forwarding, nil},
		"capped":       {forwarding, settings{"maxRatePerPartition": "97"}},
		"exactly-once": {exactlyOnce, settings{"maxRatePerPartition": "211"}},
		"decoded": {decoding, settings{
			"maxRatePerPartition": "97", "transforms": "none", "transforms.none.type": "org.apache.kafka.connect.transforms.DropHeaders", "transforms.none.headers": "absent",
		}},
	}
	for name, c := range copies {
		config := settings{
			"topic.format": name + ".${topic}", "starting.offsets": string(startingOffsets),
			// The copies must stay as they were written.
			"topic.creation.default.partitions": "1", "topic.creation.default.replication.factor": "1", "topic.creation.default.cleanup.policy": "delete",
		}
		maps.Copy(config, c.extra)
		rig.Check(t, c.worker.CreateConnector(name, copying(strings.Join(topics, ","), config)))
	}
	for _, topic := range topics {
		want := summaries(t, source, topic, starts[topic]["0"])
		for name := range copies {
			_, err := destination.WaitRecords(name+"."+topic, len(want), rig.ReadCommitted)
			rig.Check(t, err)
			if got := summaries(t, destination, name+"."+topic, 0); !slices.Equal(got, want) {
				i := 0
				for i < min(len(got), len(want)) && got[i] == want[i] {
					i++
				}
				t.Errorf("the %s copy of %s has %d records for %d, and from number %d on %.300s for %.300s",
					name, topic, len(got), len(want), i, fmt.Sprint(got[i:]), fmt.Sprint(want[i:]))
			}
		}
	}
	for name, c := range copies {
		if forwarded := metric(t, c.worker, "forwarded_records_total"); forwarded > 0 != (name != "decoded") {
			t.Errorf("the worker of the %s copy forwarded %v records", name, forwarded)
		}
	}
}

//go:build integration

package kafkasource

import (
	"io"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/connectors/kafka/microbatch"
	"github.com/penstock-connect/penstock/test/rig"
)

// BenchmarkGains reads a skewed topic over a link with a round trip of 100 ms,
// and reports how many times faster each feature makes that.
func BenchmarkGains(b *testing.B) {
	const partitions, total, oneWay = 8, 64_000, 50 * time.Millisecond
	topic, copies := newTopic(b, partitions, nil), newTopic(b, 1, settings{"max.message.bytes": "4000000"})
	produce(b, newProducer(b), 0, total, func(i int) *kgo.Record {
		r := numbered(topic, partitions, 1024)(i)
		if i >= total/10 { // nine tenths go to one partition
			r.Partition = 0
		}
		return r
	})
	for _, broker := range source.Brokers {
		broker.Proxy.Delay(oneWay)
		defer broker.Proxy.Heal()
	}

	read := func(b *testing.B, config microbatch.Config, process func([]microbatch.Record)) time.Duration {
		config.Client, config.Subscription = settings{"bootstrap.servers": source.Bootstrap()}, microbatch.Topics(topic)
		config.Interval = time.Second
		reader, err := microbatch.Open(b.Context(), config)
		rig.Check(b, err)
		defer reader.Close()
		began, records, next := time.Now(), make([]microbatch.Record, 1000), map[int32]int64{}
		batch, err := reader.Next(b.Context())
		rig.Check(b, err)
		for seen := 0; ; {
			chunk, err := batch.Read(b.Context(), records)
			if err == io.EOF && seen == total { //nolint:errorlint // Read returns it bare
				return time.Since(began)
			}
			rig.Check(b, err)
			for _, r := range chunk.Records {
				if r.Offset != next[r.Partition] {
					b.Fatalf("offset %d of partition %d is out of order", r.Offset, r.Partition)
				}
				next[r.Partition]++
			}
			seen += len(chunk.Records)
			process(chunk.Records)
		}
	}
	compare := func(b *testing.B, off, on microbatch.Config, process func([]microbatch.Record)) {
		var slow, fast time.Duration
		for b.Loop() {
			slow += read(b, off, process)
			fast += read(b, on, process)
		}
		b.ReportMetric(float64(b.N)*total/slow.Seconds(), "off-records/s")
		b.ReportMetric(float64(b.N)*total/fast.Seconds(), "on-records/s")
		b.ReportMetric(slow.Seconds()/fast.Seconds(), "gain")
	}

	// Prefetch overlaps reading with work: here, writing each chunk back over the same link.
	b.Run("prefetch", func(b *testing.B) {
		writer, err := kgo.NewClient(kgo.SeedBrokers(source.Brokers[0].Proxy.Addr()), kgo.DefaultProduceTopic(copies),
			kgo.ProducerBatchMaxBytes(2<<20), kgo.ManualFlushing())
		rig.Check(b, err)
		defer writer.Close()
		compare(b, microbatch.Config{Prefetch: microbatch.Prefetch{Records: -1}}, microbatch.Config{}, func(records []microbatch.Record) {
			var failure kgo.FirstErrPromise
			for _, r := range records {
				writer.Produce(b.Context(), &kgo.Record{Key: r.Key, Value: r.Value}, failure.Promise())
			}
			rig.Check(b, writer.Flush(b.Context()))
			rig.Check(b, failure.Err())
		})
	})
	// A pool of two has no room for stripes.
	b.Run("stripes", func(b *testing.B) {
		compare(b, microbatch.Config{Pool: microbatch.Pool{MaxSize: 2}}, microbatch.Config{}, func([]microbatch.Record) {})
	})
}

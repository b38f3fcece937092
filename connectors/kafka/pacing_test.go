package kafka

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/connect"
)

const onlyOneBatch = "3600000"

// onListing calls f whenever the source is asked for offsets, before it answers.
// A reader does so at each refresh, so tests can count those and need no clock.
func (w *world) onListing(f func()) {
	w.source.ControlKey(int16(kmsg.ListOffsets), func(kmsg.Request) (kmsg.Response, error, bool) {
		f()
		return nil, nil, false
	})
}

// afterListings returns a context that ends when the source is asked for offsets for the nth time.
func (w *world) afterListings(n int32) context.Context {
	ctx, cancel := context.WithTimeout(w.t.Context(), patience)
	w.t.Cleanup(cancel)
	var seen atomic.Int32
	w.onListing(func() {
		if seen.Add(1) == n {
			cancel()
		}
	})
	return ctx
}

// wantNothingFor polls while the reader lists offsets n times, and checks that nothing comes.
func (r *running) wantNothingFor(n int32) {
	r.w.t.Helper()
	if entries, err := r.Poll(r.w.afterListings(n), make([]connect.Record, 600)); !errors.Is(err, context.Canceled) {
		r.w.t.Fatalf("polled %d entries, and %v", entries, err)
	}
}

// awaitPrefetch waits until the reader fetches no further. The end of one fetch
// starts the next, so there is no moment between them to mistake for that.
func (r *running) awaitPrefetch() {
	r.w.t.Helper()
	eventually(r.w.t, "the fetches end", func() bool { return r.metric(busyMetric) == 0 })
}

// firstBatch copies a connector's first batch, and checks that no other follows.
func (w *world) firstBatch() (*running, []connect.Record) {
	w.t.Helper()
	w.set(settings{"batch.interval.ms": onlyOneBatch})
	r := w.run()
	records := r.copy(1)
	records = append(records, r.copy(int(r.metric(batchSizeMetric))-len(records))...)
	r.wantNothingFor(5) // a batch needs two, and a refresh under way may make two more
	return r, records
}

func TestRateLimits(t *testing.T) {
	t.Parallel()
	// The interval is an hour, so this rate is 360 a batch.
	const rate = "0.1"
	for want, limits := range map[string]settings{
		"0-899 0-99": {"backpressure.initialRate": rate},
		"0-149 0-99": {"maxRatePerPartition": "150"},
		"0-323 0-35": {"backpressure.enabled": "true", "backpressure.initialRate": rate},
		"0-323 0-49": {"backpressure.enabled": "true", "backpressure.initialRate": rate, "minRatePerPartition": "50"},
	} {
		t.Run(want, func(t *testing.T) {
			w := newWorld(t, 1, 2, limits)
			w.put("in", 0, 0, 900)
			w.put("in", 1, 0, 100)
			r, records := w.firstBatch()
			wantEqual(t, "keys", keys(records, "in", 0)+" "+keys(records, "in", 1), want)
			wantEqual(t, "lag", r.metric(lagMetric), float64(1000-len(records)))
		})
	}
}

func TestBackpressureFollowsTheWrites(t *testing.T) {
	w := newWorld(t, 1, 1, settings{"backpressure.enabled": "true", "backpressure.initialRate": "1000", "backpressure.pid.minRate": "400"})
	w.put("in", 0, 0, 1000)
	r := w.run()
	// Each write lasts while the reader refreshes four times, 50 ms apart. Ten records
	// in that time are at most 200 a second, which is below the floor.
	for range 4 {
		entries, err := r.poll(patience)
		must(t, err)
		<-w.afterListings(8).Done()
		r.write(entries)
	}
	wantEqual(t, "rate", r.metric(rateLimitMetric), 400)
	wantEqual(t, "batch size", r.metric(batchSizeMetric), 4)
}

func TestLagCountsWhatIsNotYetWritten(t *testing.T) {
	w := newWorld(t, 1, 1, settings{"source.cluster.max.poll.records": "7"})
	w.put("in", 0, 0, 20)
	w.store(ownKey("in", 0), connect.Fields{{Name: "next_offset", Value: int64(0)}})
	r := w.run()
	var entries []connect.Record
	for len(entries) < 20 {
		more, err := r.poll(patience)
		must(t, err)
		if entries = append(entries, more...); len(more) > 7 {
			t.Fatalf("polled %d records", len(more))
		}
	}
	wantEqual(t, "lag", r.metric(lagMetric), 20)
	r.write(entries)
	wantEqual(t, "lag", r.metric(lagMetric), 0)
	w.put("in", 0, 20, 5)
	eventually(t, "the lag grows with no poll", func() bool { return r.metric(lagMetric) == 5 })
}

func TestPrefetchIsBounded(t *testing.T) {
	t.Parallel()
	// A fetch brings at most 150 records here, and the one that crosses a bound is kept.
	for name, c := range map[string]struct {
		extra       settings
		least, most float64
	}{
		"default":          {nil, 1500, 1650},
		"queueCapacity":    {settings{"consumer.prefetch.queueCapacity": "300"}, 300, 450},
		"max.poll.records": {settings{"source.cluster.max.poll.records": "200"}, 600, 750},
		"maxBytes":         {settings{"consumer.prefetch.maxBytes": "100000"}, 100, 500},
		"off":              {settings{"consumer.prefetch.queueCapacity": "0"}, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1, 1, settings{"maxRatePerPartition": "10", "source.cluster.max.partition.fetch.bytes": "16000"})
			w.set(c.extra)
			w.put("in", 0, 0, 4000)
			r, _ := w.firstBatch()
			r.awaitPrefetch()
			if queued := r.metric(prefetchedMetric); queued < c.least || queued > c.most {
				t.Errorf("%v records are queued", queued)
			}
		})
	}
}

func TestAnUncappedFirstBatchOverABacklogIsStreamed(t *testing.T) {
	// A fetch brings some 9,000 of these records.
	const backlog, mostAhead = 100_000, 30_000
	// A busy machine can pass for a long link, so the pool has no room for stripes.
	w := newWorld(t, 1, 1, settings{"batch.interval.ms": "3600000", "consumer.cache.maxSize": "2"})
	w.put("in", 0, 0, backlog)
	w.watchFetches()
	r := w.run()
	taken := len(r.copy(1))
	for taken < backlog {
		r.awaitPrefetch()
		if fetches := w.seenFetches(); fetches[len(fetches)-1].Topics[0].Partitions[0].FetchOffset > int64(taken+mostAhead) {
			t.Fatalf("more than %d records are held after %d were taken", mostAhead, taken)
		}
		taken += len(r.copy(1))
	}
	wantEqual(t, "records", taken, backlog)
}

func TestPrefetchedRecordsOutlastTheirBatch(t *testing.T) {
	w := newWorld(t, 1, 1, settings{"maxRatePerPartition": "100"})
	w.put("in", 0, 0, 3000)
	w.watchFetches()
	wantEqual(t, "keys", keys(w.run().copy(3000), "in", 0), "0-2999")
	var offsets []int64
	for _, fetch := range w.seenFetches() {
		offsets = append(offsets, fetch.Topics[0].Partitions[0].FetchOffset)
	}
	if len(offsets) >= 30 || len(slices.Compact(slices.Clone(offsets))) != len(offsets) || !slices.IsSorted(offsets) {
		t.Errorf("30 batches were fetched from %v", offsets)
	}
}

func TestSplitRangesAreFetchedInParallelAndKeepTheirOrder(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		extra     settings
		consumers float64
	}{
		"off":         {nil, 1},
		"pieces":      {settings{"offsetRange.maxSizeRatio": "1.5"}, 3},
		"stripes":     {settings{"offsetRange.maxSizeRatio": "1.5", "consumer.prefetch.maxBytes": "400000"}, 3},
		"no prefetch": {settings{"offsetRange.maxSizeRatio": "1.5", "consumer.prefetch.queueCapacity": "0"}, 3},
		"small pool":  {settings{"offsetRange.maxSizeRatio": "1.5", "consumer.cache.maxSize": "2"}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1, 4, c.extra)
			w.put("in", 0, 0, 9000)
			for p := int32(1); p < 4; p++ {
				w.put("in", p, 0, 10)
			}
			r, records := w.firstBatch()
			wantEqual(t, "keys", keys(records, "in", 0)+" "+keys(records, "in", 3), "0-8999 0-9")
			wantEqual(t, "consumers", r.metric(consumersMetric), c.consumers)
			wantEqual(t, "memory held", r.metric(prefetchedBytesMetric), 0)
		})
	}
}

func TestAPoolSmallerThanTheCluster(t *testing.T) {
	bothModes(t, func(t *testing.T, interval string) {
		w := newWorld(t, 3, 3, settings{"batch.interval.ms": interval, "consumer.cache.maxSize": "1"})
		for p := range int32(3) {
			must(t, w.source.MoveTopicPartition("in", p, p))
		}
		r := w.run()
		for p := range int32(3) {
			w.put("in", p, 0, 200)
			wantEqual(t, "keys", keys(r.copy(200), "in", p), "0-199")
			wantEqual(t, "consumers", r.metric(consumersMetric), 1)
		}
	})
}

func TestIdleConsumersExpire(t *testing.T) {
	w := newWorld(t, 1, 1, settings{"consumer.cache.expireAfterAccessSec": "1"})
	w.put("in", 0, 0, 1)
	r := w.run()
	r.copy(1)
	wantEqual(t, "consumers opened", r.metric(openedMetric), 1)
	eventually(t, "the consumer expires", func() bool { return r.metric(consumersMetric) == 0 })
	w.put("in", 0, 1, 1)
	wantEqual(t, "keys", keys(r.copy(1), "in", 0), "1-1")
}

func TestOneConsumerServesAThousandPartitions(t *testing.T) {
	w := newWorld(t, 1, 1000, settings{"maxRatePerPartition": "1"})
	var records []*kgo.Record
	for p := range int32(1000) {
		records = append(records, numbered("in", p, 0, 3)...)
	}
	w.send(w.producer(), records...)
	w.watchFetches()
	r := w.run()
	copied := r.copy(3000)
	wantEqual(t, "keys", keys(copied, "in", 0)+" "+keys(copied, "in", 999), "0-2 0-2")
	wantEqual(t, "consumers opened", r.metric(openedMetric), 1)
	if fetches := len(w.seenFetches()); fetches > 30 {
		t.Errorf("%d fetches", fetches)
	}
}

func TestAnIdleTaskMakesNoBusyLoop(t *testing.T) {
	bothModes(t, func(t *testing.T, interval string) {
		w := newWorld(t, 1, 2, settings{"batch.interval.ms": interval, "topics.refresh.interval.ms": "100"})
		if interval != "0" {
			w.set(settings{"batch.interval.ms": "100"}) // well above the 10 ms that a shared request takes
		}
		w.watchFetches()
		r := w.run()
		r.copyTo(0)
		// An idle reader lists offsets at most twice in 100 ms. Load can only make this slower.
		began := time.Now()
		r.wantNothingFor(20)
		const idleFetchWait = 5 * time.Second // after which the broker answers, and the fetch is sent again
		if took := time.Since(began); took < 500*time.Millisecond || len(w.seenFetches()) > 1+int(took/idleFetchWait) {
			t.Errorf("%d fetches and 20 listings of offsets in %v", len(w.seenFetches()), took)
		}
		w.put("in", 1, 0, 1)
		r.copy(1)
	})
}

func TestFetchSettingsAreSent(t *testing.T) {
	w := newWorld(t, 1, 1, settings{
		"batch.interval.ms": "0", "source.cluster.fetch.min.bytes": "11", "source.cluster.fetch.max.wait.ms": "222",
		"source.cluster.fetch.max.bytes": "3333", "source.cluster.max.partition.fetch.bytes": "444",
	})
	w.watchFetches()
	w.put("in", 0, 0, 1)
	w.run().copy(1)
	request := func(i int) string {
		f := w.seenFetches()[i]
		return fmt.Sprint(f.MinBytes, f.MaxWaitMillis, f.MaxBytes, f.Topics[0].Partitions[0].PartitionMaxBytes)
	}
	eventually(t, "a fetch with the settings", func() bool { return request(len(w.seenFetches())-1) == "11 222 3333 444" })
	wantEqual(t, "the first fetch, of one batch whose compression is unknown", w.seenFetches()[0].MaxBytes, 1)
}

func TestAFewRecordsDoNotKeepTheirFetchAlive(t *testing.T) {
	w := startWorld(t, 1, 1, settings{"batch.interval.ms": "1", "maxRatePerPartition": "1", "consumer.prefetch.queueCapacity": "0"})
	producer, records := w.producer(kgo.ProducerBatchMaxBytes(2<<20), kgo.ManualFlushing()), numbered("in", 0, 0, 50)
	for _, record := range records {
		record.Value, record.Headers = make([]byte, 20_000), []kgo.RecordHeader{{Key: "h", Value: record.Key}}
		producer.Produce(t.Context(), record, nil)
	}
	must(t, producer.Flush(t.Context()))
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heap()
	copied := w.run().copy(50) // each from a fetch of the same megabyte
	if held := heap() - before; held > 15<<20 {
		t.Errorf("1 MB of records holds %d MiB", held>>20)
	}
	wantEqual(t, "keys and last header", keys(copied, "in", 0)+" "+string(copied[49].Headers[0].Value.Raw), "0-49 49")
}

func TestPollAllocatesByFetchNotByRecord(t *testing.T) {
	const records = 20000
	w := startWorld(t, 1, 1, settings{"consumer.prefetch.queueCapacity": "100000"})
	w.send(w.producer(kgo.ProducerBatchMaxBytes(1<<20)), numbered("in", 0, 0, records)...)
	r := w.run()
	r.copyTo(0)
	eventually(t, "all is fetched", func() bool { return r.metric(prefetchedMetric) >= records-600 })
	dst, outcomes := make([]connect.Record, 500), slices.Repeat([]connect.Outcome{{Result: connect.Written}}, 500)
	perPoll := testing.AllocsPerRun(30, func() {
		n, err := r.Poll(t.Context(), dst)
		must(t, err)
		r.Settle(outcomes[:n])
	})
	if perPoll > 20 {
		t.Errorf("%v allocations for 500 records", perPoll)
	}
}

func TestPollsShorterThanARefreshStillProgress(t *testing.T) {
	w := newWorld(t, 1, 1, settings{"maxRatePerPartition": "1", "topics.refresh.interval.ms": ""})
	w.put("in", 0, 0, 3)
	r := w.run()
	var endPoll atomic.Value
	endPoll.Store(context.CancelFunc(func() {}))
	w.onListing(func() { endPoll.Load().(context.CancelFunc)() })
	var records []connect.Record
	for polls := 0; len(records) < 3; polls++ {
		if polls == 30 {
			t.Fatalf("%d records after %d polls", len(records), polls)
		}
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		endPoll.Store(cancel)
		entries := make([]connect.Record, 600)
		n, err := r.Poll(ctx, entries)
		if cancel(); !errors.Is(err, context.Canceled) {
			must(t, err)
		}
		records = append(records, r.write(entries[:n])...)
	}
	wantEqual(t, "keys", keys(records, "in", 0), "0-2")
}

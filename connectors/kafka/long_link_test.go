package kafka

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestALongLinkHasManyFetchesInFlight(t *testing.T) {
	t.Parallel()
	const backlog = 24 << 20
	for name, c := range map[string]struct {
		partitions     int
		extra          settings
		share          int64
		largestRequest int32
	}{
		"one partition":    {1, nil, 64 << 20, 6 << 20},
		"eight partitions": {8, nil, 64 << 20, 6 << 20},
		"continuous":       {1, settings{"batch.interval.ms": "0"}, 64 << 20, 6 << 20},
		"fetch.max.bytes":  {1, settings{"source.cluster.fetch.max.bytes": "400000"}, 64 << 20, 400_000},
		"maxBytes":         {1, settings{"consumer.prefetch.maxBytes": "4000000"}, 64 << 20, 1_000_000},
		"small share":      {1, nil, 4_000_000, 1_000_000},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1, 0, c.extra)
			w.moveSourceAway(50*time.Millisecond, int32(c.partitions))
			w.acceptsEncoded, w.memoryShare = true, func() int64 { return c.share }
			w.watchFetches()
			batches := backlog / 16_000 / c.partitions
			w.serve(slices.Repeat([]*scriptedLog{uniformLog(batches, kgo.NoCompression(), make([]byte, 8000), make([]byte, 8000))}, c.partitions)...)
			r, mostInFlight := w.run(), 0.0
			for copied := 0; copied < batches*c.partitions; copied += len(r.copy(1)) {
				mostInFlight = max(mostInFlight, r.metric(busyMetric))
				if held := r.metric(prefetchedBytesMetric); held > 1.5*float64(c.share) {
					t.Fatalf("%v bytes are held", held)
				}
			}
			wantEqual(t, "forwarded records", r.metric(forwardedMetric), float64(2*batches*c.partitions))
			if consumers := r.metric(consumersMetric); consumers < 8 || mostInFlight < 2 {
				t.Errorf("%v consumers, and at most %v fetches in flight", consumers, mostInFlight)
			}
			for _, fetch := range w.seenFetches() {
				if fetch.MaxBytes > c.largestRequest {
					t.Fatalf("a fetch asked for %d bytes", fetch.MaxBytes)
				}
			}
		})
	}
}

func TestAThrottleIsWaitedOutAndNamed(t *testing.T) {
	const throttle = 2500 * time.Millisecond // longer than a fetch may take
	w := newWorld(t, 1, 1, settings{"source.cluster.request.timeout.ms": "2000"})
	w.put("in", 0, 0, 5)
	var mu sync.Mutex
	var fetched []time.Time
	w.source.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		w.source.KeepControl()
		mu.Lock()
		defer mu.Unlock()
		response := request.ResponseKind().(*kmsg.FetchResponse)
		response.ThrottleMillis, fetched = int32(throttle.Milliseconds()), append(fetched, time.Now())
		return response, nil, len(fetched) == 1
	})
	r := w.run()
	wantEqual(t, "keys", keys(r.copy(5), "in", 0), "0-4")
	w.awaitNotice("throttles fetches", "consumer_byte_rate")
	wantEqual(t, "seconds throttled", r.metric(throttledMetric), throttle.Seconds())
	mu.Lock()
	defer mu.Unlock()
	if waited := fetched[1].Sub(fetched[0]); waited < throttle {
		t.Errorf("the next fetch came after %v", waited)
	}
}

func TestNewTopicsArePreparedTogether(t *testing.T) {
	const topics = 30
	w := newWorld(t, 1, 0, settings{"topics": "", "topics.regex": "in.*"})
	for i := range topics {
		must(t, w.source.CreateTopic(fmt.Sprint("in", i), 2, nil))
	}
	var settingsRead atomic.Int32
	w.source.ControlKey(int16(kmsg.DescribeConfigs), func(kmsg.Request) (kmsg.Response, error, bool) {
		settingsRead.Add(1)
		return nil, nil, false
	})
	r := w.run()
	must(t, r.PrepareTopic(t.Context(), "in0", "in0"))
	var preparing sync.WaitGroup
	for i := range topics {
		name := fmt.Sprint("in", i)
		wantEqual(t, "partitions of "+name, len(w.destination.PartitionInfos(name)), 2)
		preparing.Go(func() {
			if err := r.PrepareTopic(t.Context(), name, name); err != nil {
				t.Error(err)
			}
		})
	}
	preparing.Wait()
	wantEqual(t, "requests for the source's settings", settingsRead.Load(), 1)

	must(t, w.destination.DeleteTopic("in7"))
	must(t, r.PrepareTopic(t.Context(), "in7", "in7"))
	wantEqual(t, "partitions of a topic that went missing", len(w.destination.PartitionInfos("in7")), 2)
}

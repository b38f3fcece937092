package source

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

const ample = 1 << 40

func TestALongRoundTripWidensOnlyTheDefaultWindow(t *testing.T) {
	for name, test := range map[string]struct {
		given properties
		held  int64
	}{
		"default": {held: maxWidening * 4096},
		"chosen":  {given: properties{"producer.override.buffer.memory": "8388608"}, held: 4096},
	} {
		t.Run(name, func(t *testing.T) {
			r, k := inMemory(t, test.given)
			r.reportSilenceAfter, r.source.perPoll, k.roundTrip = 100*time.Millisecond, 32, 100*time.Millisecond
			k.stalled.Store(true)
			r.source.feed("a", slices.Repeat(numbered(0, 1), int(test.held)+1000)...)
			r.start().until("the window is full", func() bool { return r.Stats().ActiveRecords >= test.held })
			r.untilTrouble("neither confirmed nor refused")
			if held := r.Stats().ActiveRecords; held != test.held {
				t.Errorf("%d records are in flight", held)
			}
			k.unstall()
			r.stop()
		})
	}
}

func TestTasksShareTheWorkersMemory(t *testing.T) {
	t.Parallel()
	const tasks, limit, size = 8, 48 << 20, 4 << 10
	budget := task.NewMemoryBudget(limit)
	records := slices.Repeat([]connect.Record{{Topic: "t", Value: connect.Bytes(make([]byte, size))}}, 3000)
	var runs []*run
	var clusters []*memoryKafka
	for range tasks {
		r, k := newRun(t, nil), new(memoryKafka)
		r.dial, r.options.Memory = func() (destination, error) { return k, nil }, budget
		r.reportSilenceAfter = 100 * time.Millisecond
		k.stalled.Store(true)
		r.start().untilHealthy(false)
		runs, clusters = append(runs, r), append(clusters, k)
	}
	for _, r := range runs {
		r.source.feed("a", records...)
	}
	for i, r := range runs {
		r.untilTrouble("neither confirmed nor refused")
		if r.Stats().ActiveBytes == 0 {
			t.Errorf("task %d got no memory", i)
		}
	}
	var held int64
	for _, r := range runs {
		held += r.Stats().ActiveBytes
	}
	if held > limit/4 {
		t.Errorf("the tasks hold %d bytes, of a budget of %d", held, limit/4)
	}
	for i, r := range runs {
		clusters[i].unstall()
		r.untilDone(len(records))
		r.stop()
	}
}

// The model is a broker that lets ten seconds' worth of its quota through at once.
func TestTransactionsAreSizedToTheRate(t *testing.T) {
	for _, rate := range []int64{10_000, 50_000, 1_000_000, 500_000_000} {
		t.Run(fmt.Sprint(rate), func(t *testing.T) {
			w := newWindow(windowSettings{bufferMemory: 8 << 20, exactlyOnce: true, pace: longestPace})
			var size int64
			var took time.Duration
			for burst, i := 10*rate, 0; i < 50; i++ {
				size = w.limit(ample).Half().Bytes
				took = time.Duration(max(size-burst, 0)) * time.Second / time.Duration(rate)
				if burst = max(burst-size, 0); took > 30*time.Second {
					t.Fatalf("transaction %d, of %d bytes, took %v", i, size, took)
				}
				w.observe(size, took, false)
			}
			if took > longestPace || took < longestPace/4 && size < 4<<20 {
				t.Errorf("it settled at %d bytes in %v", size, took)
			}
		})
	}
}

func TestOnlyAThrottleMakesTransactionsTiny(t *testing.T) {
	settled := func(throttled bool) int64 {
		w := newWindow(windowSettings{bufferMemory: 8 << 20, exactlyOnce: true, pace: longestPace})
		for range 20 {
			w.observe(w.limit(ample).Half().Bytes, 2*longestPace, throttled)
		}
		return w.limit(ample).Half().Bytes
	}
	wantEqual(t, "on slow brokers, and under a quota", []int64{settled(false), settled(true)}, 32<<10, 8<<10)
}

func TestForwardingToANearBrokerHalvesOnlyTheDefaultWindow(t *testing.T) {
	const full = 8 << 20
	limit := func(fixed bool, roundTrip time.Duration, encoded bool) int64 {
		w := newWindow(windowSettings{bufferMemory: full, fixed: fixed})
		w.sent(roundTrip, encoded)
		return w.limit(ample).Bytes
	}
	wantEqual(t, "near, decoded, chosen and far", []int64{
		limit(false, time.Millisecond, true), limit(false, time.Millisecond, false),
		limit(true, time.Millisecond, true), limit(false, 100*time.Millisecond, true),
	}, full/2, full, full, maxWidening*full)
}

func TestOnlyAThrottleNarrowsTheWindowWithoutTransactions(t *testing.T) {
	const full = 8 << 20
	w := newWindow(windowSettings{bufferMemory: full, pace: longestPace})
	w.observe(full, 8*longestPace, false)
	wantEqual(t, "after an outage", []int64{w.limit(ample).Bytes}, full)
	w.observe(full, 8*longestPace, true)
	wantEqual(t, "under a quota", []int64{w.limit(ample).Bytes}, full/8)
	for range 3 {
		w.observe(w.limit(ample).Bytes, time.Millisecond, false)
	}
	wantEqual(t, "once it is lifted", []int64{w.limit(ample).Bytes}, full)
}

// While a transaction has offsets open, no task can read past them, or start.
func TestOffsetsWaitForTheRecordsOfALargeTransaction(t *testing.T) {
	r, k := inMemory(t, exactlyOnce)
	r.reportSilenceAfter = 50 * time.Millisecond
	k.stalled.Store(true)
	r.source.feed("a", connect.Record{Topic: "t", Value: connect.Bytes(make([]byte, largeTransaction))})
	r.start().untilTrouble("neither confirmed nor refused")
	k.mu.Lock()
	writes := len(k.writer.waiting)
	k.mu.Unlock()
	if writes != 1 {
		t.Errorf("%d writes are waiting, so the offsets were sent before Kafka took the records", writes)
	}
	k.unstall()
	r.untilStored("a", 1)
	r.stop()
}

func TestATransactionBeginsOnlyAfterAKnownThrottle(t *testing.T) {
	r, k := inMemory(t, properties{"worker.exactly.once.source.support": "enabled", "worker.task.shutdown.graceful.timeout.ms": "100"})
	r.reportSilenceAfter = 50 * time.Millisecond
	r.start().until("the source is open", r.IsOpen)
	r.open.Load().throttle.Add(time.Hour)
	r.source.feed("a", numbered(0, 1)...)
	r.untilTrouble("over its quota")
	r.stop()
	wantEqual(t, "results", r.source.results(), connect.Unsent)
	wantEqual(t, "values", k.values("t"))
}

package source

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

const hour = "3600000"

func TestPauseStoresOffsetsAndResumeGoesOn(t *testing.T) {
	r, k := inMemory(t, properties{"worker.offset.flush.interval.ms": hour})
	r.source.feed("a", numbered(0, 3)...)
	r.start().untilDone(3)
	r.SetPaused(true)
	r.untilHealthy(true)
	if next := r.offsets.get("a"); next != 3 {
		t.Errorf("paused at offset %d", next)
	}
	r.source.feed("a", numbered(3, 6)...)
	r.SetPaused(false)
	r.untilDone(6)
	r.untilHealthy(false)
	r.stop()
	wantEqual(t, "topic", k.values("t"), numbers(0, 6)...)
	wantEqual(t, "calls", r.source.callsOf("Open", "Pause", "Resume", "Committed", "Close"),
		"Open", "Pause", "Committed", "Resume", "Pause", "Committed", "Close")
}

func TestTaskPausedFromTheStartOpensOnResume(t *testing.T) {
	r, _ := inMemory(t, nil)
	r.create()
	r.SetPaused(true)
	r.start().untilHealthy(true)
	wantEqual(t, "calls", r.source.callsOf("Open"))
	r.SetPaused(false)
	r.untilHealthy(false)
	wantEqual(t, "calls", r.source.callsOf("Open"), "Open")
	r.stop()
}

func TestLeasedSourceIsHeldUntilKafkaIsBack(t *testing.T) {
	r, k := inMemory(t, nil)
	r.source.leased = true
	k.down.Store(true)
	r.source.feed("a", numbered(0, 3)...)
	first := r.start().untilTrouble("the broker is down")
	r.until("it has looked several times", func() bool { return r.Stats().Retries >= 3 })
	r.SetPaused(true)
	r.until("a pause shows beside the trouble", func() bool { s := r.status(); return s.Paused && s.Since.Equal(first.Since) })
	r.SetPaused(false)
	wantEqual(t, "calls", r.source.callsOf("Open", "Pause", "Resume"), "Open", "Pause")
	k.down.Store(false)
	r.untilDone(3)
	r.untilHealthy(false)
	wantEqual(t, "calls", r.source.callsOf("Open", "Pause", "Resume"), "Open", "Pause", "Resume")
	r.stop()
	wantEqual(t, "topic", slices.Sorted(slices.Values(k.values("t"))), "0", "1", "2")
}

func TestTopicCreationGivesRecordsBackAtTheirDeadline(t *testing.T) {
	r, k := inMemory(t, properties{
		"topic.creation.default.partitions": "1", "topic.creation.default.replication.factor": "1",
		"producer.override.delivery.timeout.ms": "100",
	})
	k.down.Store(true)
	r.source.feed("a", numbered(0, 2)...)
	r.start().untilTrouble(`creating topic "t"`)
	r.until("the records are given back", func() bool { return r.Stats().Undelivered >= 2 })
	k.down.Store(false)
	r.untilStored("a", 2)
	r.untilHealthy(false)
	r.stop()
	wantEqual(t, "topic", k.values("t"), "0", "1")
}

func TestFirstPositionIsStoredAtOnce(t *testing.T) {
	r, k := inMemory(t, properties{"worker.offset.flush.interval.ms": hour})
	r.source.feed("a", connect.Record{PositionOnly: true})
	r.start().untilStored("a", 1)
	r.stop()
	wantEqual(t, "results", r.source.results(), connect.Written)
	if len(k.log) != 0 || r.Stats().Polled != 0 {
		t.Errorf("wrote %v", k.log)
	}
}

func TestFilteredRecordsMoveOffsetsAndBookkeepingBypassesAll(t *testing.T) {
	r, k := inMemory(t, properties{"transforms": "f", "transforms.f.type": "Filter", "value.converter": "JsonConverter"})
	r.source.feed("a", connect.Record{Topic: "ledger", Value: connect.Text("ids"), Bookkeeping: true}, numbered(0, 1)[0])
	r.start().untilStored("a", 2)
	r.stop()
	wantEqual(t, "results", r.source.results(), connect.Written, connect.Skipped)
	wantEqual(t, "ledger", k.values("ledger"), "ids")
	wantEqual(t, "topics", r.topics)
	wantEqual(t, "calls", r.source.callsOf("PrepareTopic ledger ledger"))
}

func TestSomeFaultsAreNeverTolerated(t *testing.T) {
	for want, record := range map[string]connect.Record{
		"the worker's own state": {Topic: "configs"},
		"bytes and strings":      {Topic: "ledger", Bookkeeping: true, Value: connect.Data{Value: true}},
	} {
		t.Run(want, func(t *testing.T) {
			r, k := inMemory(t, properties{"errors.tolerance": "all"})
			r.source.feed("a", numbered(0, 1)[0], record, numbered(1, 2)[0])
			_ = r.start().wantFailure(want)
			wantEqual(t, "results", r.source.results(), connect.Written, connect.Unsent, connect.Unsent)
			if len(k.log) != 1 || r.offsets.get("a") != 1 {
				t.Errorf("wrote %v", k.log)
			}
		})
	}
}

func TestPollWithABadRecordIsNotCommittedInPart(t *testing.T) {
	r, k := inMemory(t, exactlyOnce)
	r.source.perPoll = 2
	r.source.feed("a", append(numbered(0, 3), connect.Record{Topic: "t", Value: connect.Data{Value: true}})...)
	_ = r.start().wantFailure("value.converter", `{"next":4}`)
	wantEqual(t, "results", r.source.results(), connect.Written, connect.Written, connect.Unsent, connect.Unsent)
	wantEqual(t, "topic", k.values("t"), "0", "1")
	wantEqual(t, "offsets", k.values("offsets"), "2")
}

func TestRetriableErrorsShowAndClear(t *testing.T) {
	for _, call := range []string{"Open", "Poll", "PrepareTopic t t", "Store"} {
		t.Run(call, func(t *testing.T) {
			r, k := inMemory(t, nil)
			var recovered atomic.Bool
			r.source.hook = func(_ context.Context, made string) error {
				if made == call && !recovered.Load() {
					return connect.Retriable(errors.New("over quota"))
				}
				return nil
			}
			r.offsets.beforeStore = func(string, int64) error { return r.source.hook(t.Context(), "Store") }
			r.source.feed("a", numbered(0, 2)...)
			began := time.Now()
			if since := r.start().untilTrouble("over quota").Since; since.Before(began) || time.Since(since) < r.reportErrorAfter {
				t.Errorf("the trouble is said to date from %v", since)
			}
			recovered.Store(true)
			r.untilStored("a", 2)
			r.untilHealthy(false)
			r.stop()
			wantEqual(t, "topic", k.values("t"), "0", "1")
		})
	}
}

func TestPollTroubleClearsWhenTheSourceIsMerelyIdle(t *testing.T) {
	r, _ := inMemory(t, nil)
	var recovered atomic.Bool
	r.source.hook = func(_ context.Context, call string) error {
		if call == "Poll" && !recovered.Load() {
			return errOutage
		}
		return nil
	}
	r.start().untilTrouble("down")
	recovered.Store(true)
	r.untilHealthy(false)
	r.stop()
}

func TestOneTroubleClearingLeavesTheOther(t *testing.T) {
	r, _ := inMemory(t, nil)
	r.offsets.beforeStore = func(string, int64) error { return errOutage }
	r.start().untilHealthy(false)
	r.source.env.Trouble(errors.New("acks are refused"))
	first := r.untilTrouble("acks are refused")
	r.source.feed("a", numbered(0, 1)...)
	if both := r.untilTrouble("storing offsets"); !both.Since.Equal(first.Since) {
		t.Errorf("the start moved from %v to %v", first.Since, both.Since)
	}
	blamed := []string{r.HeldUpBy()}
	r.source.env.Trouble(nil)
	r.until("the first has cleared", func() bool { return !strings.Contains(fmt.Sprint(r.status().Trouble), "acks") })
	if left := r.untilTrouble("storing offsets"); !left.Since.After(first.Since) {
		t.Errorf("the second trouble dates from %v", left.Since)
	}
	blamed = append(blamed, r.HeldUpBy())
	r.stop()
	wantEqual(t, "held up by", append(blamed, r.HeldUpBy()), "source", "offsets", "")
	wantText(t, r.logText(), "the last offsets were not stored")
}

func TestABriefErrorIsNotReported(t *testing.T) {
	r, _ := inMemory(t, nil)
	r.reportErrorAfter = time.Hour
	r.start().untilHealthy(false)
	r.source.env.Trouble(errOutage)
	r.source.env.Trouble(nil)
	r.stop()
	wantEqual(t, "statuses", r.statuses, task.Status{})
}

func TestPanicOrFatalErrorFailsTheTaskAfterSettling(t *testing.T) {
	for _, call := range []string{"Open", "Poll", "PrepareTopic t t", "Settle", "Committed", "Pause", "Resume", "Measure", "Store"} {
		t.Run(call, func(t *testing.T) {
			r, _ := inMemory(t, nil)
			r.source.hook = func(_ context.Context, made string) error {
				if made == call {
					panic(connect.Retriable(errors.New("boom")))
				}
				return nil
			}
			if call == "Store" {
				r.offsets.beforeStore = func(string, int64) error { return errors.New("boom") }
			}
			r.source.feed("a", numbered(0, 100)...)
			r.start()
			switch call {
			case "Measure":
				r.untilDone(100)
				r.Measure(func(*connect.Metric, float64, ...string) {})
			case "Pause", "Resume":
				r.untilDone(100)
				r.SetPaused(true)
				r.until("Pause is called", func() bool { return len(r.source.callsOf("Pause")) > 0 })
				r.SetPaused(false)
			}
			_ = r.wantFailure("boom")
		})
	}
}

func TestStopDoesNotWaitForAPluginThatHangs(t *testing.T) {
	for _, call := range []string{"Open", "Poll", "Pause", "Settle", "Committed", "Close"} {
		t.Run(call, func(t *testing.T) {
			r, _ := inMemory(t, properties{"worker.task.shutdown.graceful.timeout.ms": "20", "worker.offset.flush.timeout.ms": "20"})
			hanging, release := make(chan struct{}), make(chan struct{})
			r.source.hook = func(_ context.Context, made string) error {
				if made == call {
					close(hanging)
					<-release
					return context.Canceled
				}
				return nil
			}
			defer close(release)
			r.source.abandoned = true
			r.source.feed("a", numbered(0, 1)...)
			if r.start(); call == "Pause" || call == "Close" {
				r.untilDone(1)
			} else {
				<-hanging
			}
			r.stop()
		})
	}
}

func TestBudgetStopsPollingWhileKafkaIsSilent(t *testing.T) {
	for name, test := range map[string]struct{ size, perPoll, held int }{
		"bytes":     {size: 1000, perPoll: 10, held: 100},
		"records":   {size: 1, perPoll: 32, held: minRecordBudget},
		"oversized": {size: 300_000, perPoll: 1, held: 1},
	} {
		t.Run(name, func(t *testing.T) {
			r, k := inMemory(t, properties{"producer.override.buffer.memory": "100000"})
			r.reportSilenceAfter, r.source.perPoll = 100*time.Millisecond, test.perPoll
			k.stalled.Store(true)
			record := connect.Record{Topic: "t", Value: connect.Bytes(make([]byte, test.size))}
			r.source.feed("a", slices.Repeat([]connect.Record{record}, 3*test.held)...)
			r.start().until("the budget is full", func() bool { return r.Stats().ActiveRecords >= int64(test.held) })
			r.untilTrouble("neither confirmed nor refused")
			if s := r.Stats(); s.ActiveRecords != int64(test.held) || s.ActiveBytes != int64(test.held*test.size) {
				t.Errorf("stats: %+v", s)
			}
			k.unstall()
			r.untilDone(3 * test.held)
			r.untilHealthy(false)
			r.stop()
		})
	}
}

func TestDeadlineIsTheEarlierOfTimeoutAndLease(t *testing.T) {
	r, k := inMemory(t, properties{"producer.override.delivery.timeout.ms": hour})
	began := time.Now()
	received := began.Add(-time.Minute)
	r.source.feed("a",
		connect.Record{Topic: "t", Received: received, Deadline: began.Add(2 * time.Hour)},
		connect.Record{Topic: "t", Received: received, Deadline: began.Add(time.Minute)},
		connect.Record{Topic: "t"})
	r.start().untilDone(3)
	r.stop()
	wantEqual(t, "deadlines", []time.Time{k.log[0].Deadline, k.log[1].Deadline}, received.Add(time.Hour), began.Add(time.Minute))
	if polled := k.log[2].Deadline.Add(-time.Hour); polled.Before(began) || polled.After(time.Now()) {
		t.Errorf("the timeout counts from %v", polled)
	}
	if latency := r.Stats().Latency; latency.Count != 3 || latency.Seconds < 120 {
		t.Errorf("latency: %+v", latency)
	}
}

func TestTopicsAreReportedAgainAfterAReset(t *testing.T) {
	r, _ := inMemory(t, nil)
	r.source.feed("a", connect.Record{Topic: "t"}, connect.Record{Topic: "u"}, connect.Record{Topic: "t"})
	r.start().untilDone(3)
	r.ForgetTopics()
	r.source.feed("a", connect.Record{Topic: "t"})
	r.untilDone(4)
	r.stop()
	wantEqual(t, "topics", r.topics, "t", "u", "t")
}

func TestIntervalTransactionEndsEarlyWhenItMust(t *testing.T) {
	for name, test := range map[string]struct {
		budget  string
		lease   time.Duration
		trickle bool
	}{
		"quiet source": {budget: "1000000000"},
		"full budget":  {budget: "20", trickle: true},
		"lease":        {budget: "1000000000", lease: 200 * time.Millisecond, trickle: true},
	} {
		t.Run(name, func(t *testing.T) {
			r, k := inMemory(t, properties{
				"worker.exactly.once.source.support": "enabled", "transaction.boundary": "interval",
				"transaction.boundary.interval.ms": hour, "producer.override.transaction.timeout.ms": hour,
				"producer.override.buffer.memory": test.budget,
			})
			r.source.perPoll = 1
			records := numbered(0, 5)
			if test.lease > 0 {
				records[4].Deadline = time.Now().Add(test.lease)
			}
			r.source.feed("a", records...)
			r.start().until("a commit", func() bool {
				if test.trickle {
					r.source.feed("a", numbered(0, 1)...)
				}
				return r.source.doneCount() >= 5
			})
			r.stop()
			if !test.trickle && k.commits >= 5 {
				t.Errorf("five polls took %d transactions", k.commits)
			}
		})
	}
}

// Whatever fails and whenever the task is paused, every record arrives, offsets
// stay behind what is written, and exactly-once doubles and reorders nothing.
func TestRandomFaults(t *testing.T) {
	const perPartition = 150
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			mode := []properties{nil, nil, exactlyOnce}[seed%3]
			r, k := inMemory(t, mode)
			var mu sync.Mutex
			random, faults := rand.New(rand.NewPCG(seed, 0)), 5
			roll := func(sides int) int {
				mu.Lock()
				defer mu.Unlock()
				return random.IntN(sides)
			}
			r.source.leased, r.source.perPoll = seed%3 == 1, 1+roll(20)
			writeFaults := rand.New(rand.NewPCG(seed, 1)) // their own, so that timing cannot shift them
			k.nextResult = func() (connect.Result, bool) {
				if faults == 0 || writeFaults.IntN(40) > 0 {
					return connect.Written, true
				}
				faults--
				kind := writeFaults.IntN(3)
				return []connect.Result{connect.Unsent, connect.Unknown, connect.Unknown}[kind], kind == 2
			}
			r.offsets.beforeStore = func(partition string, next int64) error {
				written := k.values(partition)
				if missing := slices.IndexFunc(numbers(0, int(next)), func(v string) bool { return !slices.Contains(written, v) }); missing >= 0 && !r.source.leased {
					t.Errorf("offset %d of %s passes unwritten record %d", next, partition, missing)
				}
				return []error{errOutage, nil, nil, nil, nil, nil}[roll(6)]
			}
			r.start()
			for _, record := range numbered(0, perPartition) {
				for _, partition := range []string{"a", "b"} {
					record.Topic = partition
					r.source.feed(partition, record)
				}
				if roll(10) == 0 {
					r.SetPaused(roll(2) == 0)
					time.Sleep(time.Duration(roll(3)) * time.Millisecond)
				}
			}
			r.SetPaused(false)
			r.untilDone(2 * perPartition)
			r.untilHealthy(false)
			r.stop()
			for _, partition := range []string{"a", "b"} {
				got, want := k.values(partition), numbers(0, perPartition)
				if !r.exactlyOnce() {
					got, want = slices.Compact(slices.Sorted(slices.Values(got))), slices.Sorted(slices.Values(want))
				}
				wantEqual(t, partition, got, want...)
			}
			if faults == 5 {
				t.Error("no fault was injected")
			}
		})
	}
}

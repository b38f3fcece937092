package pubsub

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
)

var (
	plain      = pubsubfake.SubscriptionOptions{}
	shortLease = pubsubfake.SubscriptionOptions{MaxLease: 500 * time.Millisecond}
	replayable = pubsubfake.SubscriptionOptions{RetainAcked: true}
	oneSecond  = settings{connectorTimeoutKey: "500", expiryKey: "1"}
)

func TestAcksOnlyWhatIsDone(t *testing.T) {
	t.Parallel()
	f := newFixture(t, plain)
	f.sendNumbered(4, "")
	r := f.open()
	records := r.poll(4)
	f.await("renewed leases", func(s pubsubfake.Stats) bool { return s.Extended >= 4 })
	equal(t, "acks before Kafka's answer", f.stats().Acked, 0)
	equal(t, "outstanding", []int{r.metric(messagesMetric), r.metric(bytesMetric)}, []int{4, 8})

	for i, result := range []connect.Result{connect.Written, connect.Skipped, connect.Unsent, connect.Unknown} {
		r.settleAs(result, records[i:i+1])
	}
	f.await("two acks and two nacks", func(s pubsubfake.Stats) bool { return s.Acked == 2 && s.Nacked >= 2 })
	again := r.poll(2)
	equal(t, "failed messages come again", sorted(values(again)), sorted(values(records[2:])))
	r.settleAs(connect.Written, again)
	f.awaitEmpty()
	equal(t, "outstanding at the end", []int{r.metric(messagesMetric), r.metric(bytesMetric), r.metric(oldestMetric)}, []int{0, 0, 0})
}

func TestCrashBeforeKafkaConfirmsLosesNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, shortLease)
	sent := f.sendNumbered(5, "")
	r := f.open()
	r.poll(5)
	r.crash()
	equal(t, "acks", f.stats().Acked, 0)
	f.plugin = PullSource()
	equal(t, "after the restart", sorted(values(f.open().poll(5))), sent)
}

func TestCleanStopsUnderLoadRepeatNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, plain, settings{"parallel.pull.count": "2", "flow.control.max.outstanding.elements": "2000", "shutdown.inflight.ack.timeout.ms": "60000"})
	sent := f.sendNumbered(6000, "")
	var written []string
	for len(written) < len(sent) {
		f.plugin = PullSource() // a new process, with an empty window
		r := f.open()
		records := r.poll(1500)
		r.Pause()
		r.settleAs(connect.Written, records)
		r.close()
		written = append(written, values(records)...)
		equal(t, "backlog and leases after a stop", []int{f.stats().Backlog, f.stats().Outstanding}, []int{len(sent) - len(written), 0})
	}
	equal(t, "records", sorted(written), sorted(sent))
}

func TestLeaseIsKeptUntilTheAck(t *testing.T) {
	t.Parallel()
	f := newFixture(t, plain, settings{"max.ack.deadline.sec": "10"})
	f.sendNumbered(1, "")
	r := f.open()
	records := r.poll(1)
	r.pollNothingUntil("a renewal after the receipt's", func() bool { return f.stats().Extended >= 2 })
	if age := r.metric(oldestMetric); age < 1 {
		t.Errorf("the oldest message's age is %d s", age)
	}
	r.settleAs(connect.Written, records)
	f.awaitEmpty()
	equal(t, "deliveries", f.stats().Delivered, 1)
}

func TestCopyOfAMessageInFlight(t *testing.T) {
	t.Parallel()
	for _, result := range []connect.Result{connect.Written, connect.Unsent} {
		t.Run(result.String(), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, plain)
			f.sendNumbered(1, "")
			r := f.open()
			first := r.poll(1)
			f.await("the first lease", func(s pubsubfake.Stats) bool { return s.Extended == 1 })
			f.Redeliver("p", "s")
			r.pollNothingUntil("the copy's lease", func() bool { return f.stats().Extended >= 2 })
			equal(t, "acks and nacks in flight", []int{f.stats().Acked, f.stats().Nacked}, []int{0, 0})

			r.settleAs(result, first)
			if !result.Done() {
				f.await("the newest ID's nack", func(s pubsubfake.Stats) bool { return s.Nacked >= 1 })
				equal(t, "acks after a failure", f.stats().Acked, 0)
				r.settleAs(connect.Written, r.poll(1))
			}
			r.pollNothingUntil("the newest ID's ack", func() bool { return isEmpty(f.stats()) })
		})
	}
}

func TestOnlyItsOwnKeyWaitsBehindACopy(t *testing.T) {
	t.Parallel()
	f := newFixture(t, plain, settings{"id.attribute": "event"})
	for _, name := range []string{"a1", "a1", "a2", "b1"} {
		f.send(pubsubfake.Message{Data: []byte(name), Attributes: settings{"event": name}, OrderingKey: name[:1]})
	}
	r := f.open()
	first := r.poll(2)
	equal(t, "while a1 is in flight", values(first), []string{"a1", "b1"})
	r.settleAs(connect.Written, first)
	equal(t, "after it", values(r.poll(1)), []string{"a2"})
	equal(t, "suppressed", r.metric(suppressedMetric), 1)
}

func TestCopyThatReachesAnotherTask(t *testing.T) {
	t.Parallel()
	f := newFixture(t, plain)
	f.sendNumbered(1, "")
	one, other := f.open(), f.open()
	first := one.poll(1)
	one.Pause()
	f.await("a closed stream", func(s pubsubfake.Stats) bool { return s.Streams == 0 })
	f.Redeliver("p", "s")
	other.pollNothingUntil("the copy", other.reaches(receivedMetric, 1))
	one.settleAs(connect.Written, first)
	other.pollNothingUntil("its ack", func() bool { return isEmpty(f.stats()) })
	equal(t, "suppressed", other.metric(suppressedMetric), 1)
}

// deliverAndReplay writes three messages, stores an offset, closes the task and seeks back.
func deliverAndReplay(f *fixture) {
	f.sendNumbered(3, "")
	r := f.open()
	r.settleAs(connect.Written, r.poll(3))
	f.hasOffset.Store(true)
	r.Committed(f.t.Context(), nil)
	r.close()
	must(f.t, f.Replay("p", "s"))
}

func TestDeliveredMessagesAreSuppressedAcrossRestarts(t *testing.T) {
	t.Parallel()
	f := newFixture(t, replayable)
	deliverAndReplay(f)
	r := f.open()
	r.pollNothingUntil("acks of the copies", func() bool { return isEmpty(f.stats()) })
	equal(t, "suppressed and remembered", []int{r.metric(suppressedMetric), r.metric(windowMetric)}, []int{3, 3})
}

func TestWhatClearsTheWindow(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*fixture){
		"a reset here": func(f *fixture) {
			must(f.t, configured(f.t, f.plugin, f.settings).(connect.OffsetAlterer).AlterOffsets(f.t.Context(), f.env, nil))
		},
		"a reset on another worker": func(f *fixture) { f.hasOffset.Store(false) },
		"another connector":         func(f *fixture) { f.env.Connector = "other" },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, replayable)
			deliverAndReplay(f)
			change(f)
			equal(t, "the replay", sorted(values(f.open().poll(3))), []string{"m0", "m1", "m2"})
		})
	}
}

func TestIDAttributeCoversPublisherRetries(t *testing.T) {
	t.Parallel()
	f := newFixture(t, plain, settings{"id.attribute": "event"})
	long := string(bytes.Repeat([]byte("x"), 1000))
	for _, id := range []string{"1", "1", long + "a", long + "a", long + "b", "", ""} {
		f.send(pubsubfake.Message{Data: []byte("x"), Attributes: settings{"event": id}})
	}
	r := f.open()
	r.settleAs(connect.Written, r.poll(5))
	r.pollNothingUntil("all acks", func() bool { return isEmpty(f.stats()) })
}

func TestExpiryNacksAndALateSuccessStillCounts(t *testing.T) {
	t.Parallel()
	f := newFixture(t, plain, oneSecond)
	f.sendNumbered(2, "")
	r := f.open()
	late := r.poll(1)
	equal(t, "the record's deadline", late[0].Deadline.Sub(late[0].Received), time.Second)
	f.await("both nacks", func(s pubsubfake.Stats) bool { return s.Nacked >= 2 && s.Streams == 0 })
	if r.metric(expiriesMetric) == 0 {
		t.Error("no expiry was counted")
	}
	r.settleAs(connect.Written, late)
	var written []string
	r.pollUntil("all acks", func() bool { return isEmpty(f.stats()) }, func(records []connect.Record) {
		written = append(written, values(records)...)
		r.settleAs(connect.Written, records)
	})
	equal(t, "records", sorted(append(written, values(late)...)), []string{"m0", "m1"})
}

func TestCopyOfAnExpiredMessageIsNew(t *testing.T) {
	t.Parallel()
	f := newFixture(t, plain, oneSecond)
	f.sendNumbered(1, "")
	r := f.open()
	equal(t, "records", values(r.poll(2)), []string{"m0", "m0"})
}

func TestOrderSurvivesFailedSends(t *testing.T) {
	t.Parallel()
	f := newFixture(t, pubsubfake.SubscriptionOptions{Ordered: true}, settings{"parallel.pull.count": "2"})
	want := map[string][]string{"a": f.sendNumbered(300, "a"), "b": f.sendNumbered(300, "b")}
	got, r := map[string][]string{}, f.open()
	for _, good := range []int{70, 0, 130, 5} {
		records := r.poll(good + 20)
		r.settleAs(connect.Written, records[:good])
		r.settleAs(connect.Unsent, records[good:])
		for _, record := range records[:good] {
			got[string(record.Key.Raw)] = append(got[string(record.Key.Raw)], string(record.Value.Raw))
		}
	}
	r.pollUntil("all acks", func() bool { return isEmpty(f.stats()) }, func(records []connect.Record) {
		for _, record := range records {
			got[string(record.Key.Raw)] = append(got[string(record.Key.Raw)], string(record.Value.Raw))
		}
		r.settleAs(connect.Written, records)
	})
	equal(t, "each key's records", got, want)
}

func TestOrderAcrossPartitionsWhenOneFails(t *testing.T) {
	t.Parallel()
	f := newFixture(t, pubsubfake.SubscriptionOptions{Ordered: true}, settings{"key.attribute": "k"})
	for _, name := range []string{"x1", "y1", "x2", "y2", "x3"} {
		f.send(pubsubfake.Message{Data: []byte(name), Attributes: settings{"k": name[:1]}, OrderingKey: "one"})
	}
	r := f.open()
	first := r.poll(3)
	equal(t, "first attempt", values(first), []string{"x1", "y1", "x2"})
	for i, result := range []connect.Result{connect.Unsent, connect.Written, connect.Unsent} {
		r.settleAs(result, first[i:i+1])
	}
	equal(t, "second attempt", values(r.poll(4)), []string{"x1", "x2", "y2", "x3"})
}

func TestFlowControlHoldsUntilSettlement(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]settings{
		"messages": {"flow.control.max.outstanding.elements": "10"},
		"bytes":    {"flow.control.max.outstanding.bytes": "1000"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, pubsubfake.SubscriptionOptions{IgnoreFlowControl: true}, limit)
			f.send(slices.Repeat([]pubsubfake.Message{{Data: make([]byte, 100)}}, 30)...)
			r := f.open()
			held := r.poll(10)
			r.pollNothingUntil("messages that wait for room", r.reaches(receivedMetric, 20))
			equal(t, "outstanding", r.metric(messagesMetric), 10)
			r.settleAs(connect.Written, held)
			r.settleAs(connect.Written, r.poll(10))
			r.settleAs(connect.Written, r.poll(10))
			f.awaitEmpty()
		})
	}
}

func TestStreamsShareTheLimit(t *testing.T) {
	t.Parallel()
	f := newFixture(t, plain, settings{"flow.control.max.outstanding.elements": "3000", "parallel.pull.count": "3"})
	f.sendNumbered(5000, "")
	f.open().poll(3000)
	equal(t, "leased at the server", f.stats().MostOutstanding, 3000)
}

func TestFullSizeMessagePassesASmallerLimit(t *testing.T) {
	t.Parallel()
	f := newFixture(t, plain, settings{"flow.control.max.outstanding.bytes": "1000"})
	f.send(pubsubfake.Message{Data: make([]byte, 10<<20)})
	equal(t, "bytes", len(f.open().poll(1)[0].Value.Raw), 10<<20)
}

func TestPauseClosesTheStreamAndGivesBack(t *testing.T) {
	t.Parallel()
	f := newFixture(t, plain)
	sent := f.sendNumbered(50, "")
	r := f.open()
	polled := r.poll(10)
	r.Pause()
	f.await("only the polled ones leased", func(s pubsubfake.Stats) bool { return s.Streams == 0 && s.Outstanding == 10 })
	r.settleAs(connect.Written, polled)
	f.await("their acks", func(s pubsubfake.Stats) bool { return s.Acked == 10 })
	equal(t, "streams opened", f.stats().StreamsOpened, 1)
	r.Resume()
	equal(t, "records", sorted(values(append(polled, r.poll(40)...))), sorted(sent))
}

func TestExactlyOnceSubscription(t *testing.T) {
	t.Parallel()
	f := newFixture(t, pubsubfake.SubscriptionOptions{ExactlyOnce: true})
	f.sendNumbered(20, "")
	r := f.open()
	records := r.poll(20)
	f.Redeliver("p", "s")
	r.settleAs(connect.Written, records)
	r.pollNothingUntil("all acks", func() bool { return isEmpty(f.stats()) && r.metric(failedAcksMetric) >= 20 })
	equal(t, "trouble", r.troubleText(), "")
}

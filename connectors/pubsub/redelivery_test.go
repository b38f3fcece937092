package pubsub

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
)

var (
	ordered           = pubsubfake.SubscriptionOptions{Ordered: true}
	orderedReplayable = pubsubfake.SubscriptionOptions{Ordered: true, RetainAcked: true}
)

// drain writes whatever comes until the subscription is empty.
func (f *fixture) drain(r *running) (written []string) {
	f.t.Helper()
	r.pollUntil("an empty subscription", func() bool { return isEmpty(f.stats()) }, func(records []connect.Record) {
		written = append(written, values(records)...)
		r.settleAs(connect.Written, records)
	})
	return written
}

func TestAReplayedKeyEndsOnItsNewestMessage(t *testing.T) {
	t.Parallel()
	for name, more := range map[string]settings{
		"in one response":      nil,
		"one message at once":  {"flow.control.max.outstanding.elements": "1"},
		"with an ID attribute": {"id.attribute": "event"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, orderedReplayable, settings{"delivered.window.max.ids": "4"}, more)
			r := f.open()
			deliver := func(names ...string) {
				for _, name := range names {
					f.send(pubsubfake.Message{Data: []byte(name), Attributes: settings{"event": name}, OrderingKey: "key"})
				}
				equal(t, "first copies", f.drain(r), names)
			}
			// Another worker writes the middle one, so this window knows only its neighbours.
			deliver("m1")
			r.close()
			here := f.plugin
			f.plugin = PullSource()
			r = f.open()
			deliver("m2")
			r.close()
			f.plugin = here
			r = f.open()
			deliver("m3")

			must(t, f.Replay("p", "s"))
			equal(t, "the replay", f.drain(r), []string{"m2", "m3"})
			must(t, f.Replay("p", "s"))
			equal(t, "a replay that is all known", f.drain(r), nil)
		})
	}
}

func TestTheNewestMessageIsWrittenAgainAfterAFailedSend(t *testing.T) {
	t.Parallel()
	f := newFixture(t, orderedReplayable)
	here := f.plugin
	for _, f.plugin = range []connect.Plugin{PullSource(), here} {
		f.sendNumbered(1, "key")
		r := f.open()
		f.drain(r)
		r.close()
	}
	must(t, f.Replay("p", "s"))
	r := f.open()
	records := r.poll(1)
	r.settleAs(connect.Written, records)
	r.Pause() // gives back m1
	equal(t, "records", append(values(records), f.drain(r)...), []string{"m0", "m1"})
}

func TestAPublishersRetryDoesNotFollowANewerMessage(t *testing.T) {
	t.Parallel()
	f := newFixture(t, ordered, settings{"id.attribute": "event"})
	for _, name := range []string{"a1", "a2", "a1"} {
		f.send(pubsubfake.Message{Data: []byte(name), Attributes: settings{"event": name}, OrderingKey: "key"})
	}
	equal(t, "records", f.drain(f.open()), []string{"a1", "a2"})
}

func TestOrderingKeysOfAnUnorderedSubscriptionDoubleNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, replayable)
	f.sendNumbered(2, "key")
	r := f.open()
	records := r.poll(2)
	r.settleAs(connect.Unsent, records[:1])
	r.settleAs(connect.Written, records[1:])
	equal(t, "the failed one", f.drain(r), []string{"m0"})
	must(t, f.Replay("p", "s"))
	equal(t, "the replay", f.drain(r), nil)
}

func TestAReplayPastTheLedgersEdgeEndsOnTheNewestMessage(t *testing.T) {
	t.Parallel()
	for _, restart := range []bool{false, true} {
		t.Run(fmt.Sprint("restart ", restart), func(t *testing.T) {
			t.Parallel()
			f := newLedgerFixture(t, orderedReplayable, settings{"flow.control.max.outstanding.elements": "1"})
			for range 2 {
				f.hasOffset.Store(false) // the ledger forgets m0
				f.sendNumbered(1, "key")
				r := f.open()
				f.drain(r)
				r.close()
			}
			must(t, f.Replay("p", "s"))
			r := f.open()
			if restart {
				records, err := r.pollFor(patience, 8)
				must(t, err)
				f.commit(records)
				r.Pause()
				r.settleAs(connect.Written, records)
				r.close()
				r = f.open()
			}
			f.drain(r)
			r.close()
			must(t, f.Replay("p", "s"))
			f.drain(f.open())
			equal(t, "records", f.written, []string{"m0", "m1", "m0", "m1"})
		})
	}
}

func TestAnotherPublishTimeMakesNoNewMessage(t *testing.T) {
	t.Parallel()
	shifted := pubsubfake.Faults{ShiftPublishTime: time.Second}
	t.Run("window", func(t *testing.T) {
		t.Parallel()
		f := newFixture(t, ordered)
		f.sendNumbered(2, "key")
		f.SetFaults(pubsubfake.Faults{LoseAcks: 1})
		r := f.open()
		r.settleAs(connect.Written, r.poll(2))
		f.await("the lost acks", func(s pubsubfake.Stats) bool { return s.RefusedAcks == 2 })
		f.SetFaults(shifted)
		f.Redeliver("p", "s")
		equal(t, "second copies", f.drain(r), nil)
	})
	t.Run("ledger", func(t *testing.T) {
		t.Parallel()
		f := newLedgerFixture(t, ordered)
		sent := f.sendNumbered(2, "key")
		f.SetFaults(pubsubfake.Faults{RefuseAcks: codes.Internal})
		r := f.open()
		f.runUntil(r, "the records", func() bool { return len(f.written) == 2 })
		r.crash()
		f.await("the dead stream's end", func(s pubsubfake.Stats) bool { return s.Streams == 0 })
		f.SetFaults(shifted)
		f.Redeliver("p", "s")
		f.drain(f.open())
		equal(t, "records", f.written, sent)
	})
}

func TestAnIDThatARestartedEmulatorReusesIsANewMessage(t *testing.T) {
	t.Parallel()
	plugin := PullSource()
	for _, data := range []string{"before", "after"} {
		f := newFixture(t, plain)
		f.plugin = plugin
		equal(t, "IDs", f.send(pubsubfake.Message{Data: []byte(data)}), []string{"1"})
		r := f.open()
		equal(t, "records", f.drain(r), []string{data})
		r.close()
	}
}

func TestALedgerEntryWithOnlyIDsAndPublishTimesStillDeduplicates(t *testing.T) {
	t.Parallel()
	f := newLedgerFixture(t, orderedReplayable)
	sent := f.sendNumbered(2, "key")
	r := f.open()
	records, err := r.pollFor(patience, 8)
	must(t, err)
	if len(records) == 2 { // the second message was not queued yet
		more, err := r.pollFor(patience, 8)
		must(t, err)
		r.settleAs(connect.Written, more[:1])
		records = append(records, more[1])
	}
	records[0].Value = connect.Text(fmt.Sprintf(`{"version":1,"first":0,"clock":0,"ids":["1","2"],"published":[%d,%[1]d]}`, records[1].Time.UnixMicro()))
	f.commit(records)
	r.settleAs(connect.Written, records)
	r.close()

	must(t, f.Replay("p", "s"))
	sent = append(sent, f.sendNumbered(1, "key")...)
	f.drain(f.open())
	equal(t, "records", f.written, sent)
}

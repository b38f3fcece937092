package pubsub

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/conn"
	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
)

// sendKiB publishes different messages of 1 KiB, and returns their data.
func (f *fixture) sendKiB(n int, orderingKey string) (bodies []string) {
	messages := make([]pubsubfake.Message, n)
	for i := range messages {
		bodies = append(bodies, fmt.Sprintf("%-1024d", f.published))
		messages[i] = pubsubfake.Message{Data: []byte(bodies[i]), OrderingKey: orderingKey}
		f.published++
	}
	f.send(messages...)
	return bodies
}

func (f *fixture) shareMemory(bytes int64) *atomic.Int64 {
	share := new(atomic.Int64)
	share.Store(bytes)
	f.env.MemoryShare = share.Load
	return share
}

func TestStreamsFollowTheShareOfMemory(t *testing.T) {
	t.Parallel()
	onFakeClock(t, plain, nil, func(t *testing.T, f *fixture, _ *network) {
		share, r := f.shareMemory(1<<20), f.open()
		for i, step := range []struct{ shareKiB, messages, streams int }{
			{1024, 1024, 1}, {1500, 1024, 1}, {200, 128, 2}, {300, 128, 2}, {4096, 4096, 3},
		} {
			share.Store(int64(step.shareKiB) << 10)
			_, err := r.pollFor(10*time.Second, 1)
			mentions(t, err, "deadline")
			f.sendKiB(step.messages+50, "")
			held := r.poll(step.messages)
			time.Sleep(time.Second)
			s := f.stats()
			equal(t, fmt.Sprint("leased and streams opened in step ", i), []int{s.Outstanding, s.StreamsOpened}, []int{step.messages, step.streams})
			r.settleAs(connect.Written, held)
			r.settleAs(connect.Written, r.poll(50))
			f.awaitEmpty()
		}
		equal(t, "trouble and most deliveries of a message", []any{r.troubleText(), f.stats().MostAttempts}, []any{"", 1})
	})
}

func TestAStreamThatIsReplacedLosesNoMessageAndKeepsTheOrder(t *testing.T) {
	t.Parallel()
	onFakeClock(t, pubsubfake.SubscriptionOptions{Ordered: true}, nil, func(t *testing.T, f *fixture, _ *network) {
		share := f.shareMemory(4 << 20)
		var sent []string
		for _, key := range []string{"a", "b", "c", "d"} {
			sent = append(sent, f.sendKiB(900, key)...)
		}
		r := f.open()
		first := r.poll(1)
		share.Store(128 << 10)
		sent = append(sent, f.sendKiB(900, "e")...)
		time.Sleep(10 * time.Second) // the stream is replaced while it waits for room
		r.settleAs(connect.Written, first)
		byKey := map[string][]string{"a": values(first)}
		r.pollUntil("an empty subscription", func() bool { return isEmpty(f.stats()) }, func(records []connect.Record) {
			for _, record := range records {
				byKey[string(record.Key.Raw)] = append(byKey[string(record.Key.Raw)], string(record.Value.Raw))
			}
			r.settleAs(connect.Written, records)
		})
		if !slices.Equal(slices.Concat(byKey["a"], byKey["b"], byKey["c"], byKey["d"], byKey["e"]), sent) {
			t.Error("the records are not the messages, in each key's order")
		}
		equal(t, "streams opened and most deliveries of a message", []int{f.stats().StreamsOpened, f.stats().MostAttempts}, []int{2, 1})
	})
}

func TestTheQueueStaysWithinTheShareOfMemory(t *testing.T) {
	t.Parallel()
	onFakeClock(t, pubsubfake.SubscriptionOptions{IgnoreFlowControl: true}, nil, func(t *testing.T, f *fixture, _ *network) {
		f.shareMemory(200 << 10)
		f.sendKiB(2000, "")
		r := f.open()
		r.poll(300)
		time.Sleep(time.Second)
		equal(t, "polled and queued", r.metric(messagesMetric), 300+200)
	})
}

func TestOnlyWrittenDataIsOverwritten(t *testing.T) {
	t.Parallel()
	for _, result := range []connect.Result{connect.Written, connect.Skipped, connect.Unknown} {
		t.Run(result.String(), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, plain)
			f.send(pubsubfake.Message{Data: fmt.Appendf(nil, "%-1024s", "kept"), Attributes: settings{"name": "value"}})
			f.sendKiB(99, "")
			r := f.open()
			first := r.poll(100)
			r.settleAs(connect.Written, first[1:])
			r.settleAs(result, first[:1])
			for range 20 {
				sent := f.sendKiB(100, "")
				if got := f.drain(r); !slices.Equal(got[max(len(got)-len(sent), 0):], sent) {
					t.Fatal("the records are not the messages")
				}
			}
			header := first[0].Headers[0]
			equal(t, "the first message's attribute", header.Name+"="+string(header.Value.Raw), "name=value")
			r.checkLent(first[0].Token)
		})
	}
}

func TestTheDefaultByteLimitWidensForALongRoundTrip(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		given           settings
		pubsub, kafka   time.Duration
		mostOutstanding int
	}{
		"near":            {nil, time.Millisecond, 10 * time.Millisecond, 4096},
		"far Pub/Sub":     {nil, 100 * time.Millisecond, 0, 10000},
		"far Kafka":       {nil, 0, 100 * time.Millisecond, 10000},
		"set by the user": {settings{maxBytesKey: "4194304"}, 100 * time.Millisecond, 100 * time.Millisecond, 4096},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onFakeClock(t, plain, c.given, func(t *testing.T, f *fixture, n *network) {
				f.connect = func(s *conn.Settings) { s.DialOptions = n.withRoundTrip(c.pubsub) }
				r := f.open()
				for range 3 {
					f.sendKiB(4096, "")
					records := r.poll(4096)
					time.Sleep(c.kafka)
					r.settleAs(connect.Written, records)
					f.awaitEmpty()
				}
				f.sendKiB(11000, "")
				r.poll(c.mostOutstanding)
				time.Sleep(time.Second)
				equal(t, "leased, and most deliveries of a message", []int{f.stats().Outstanding, f.stats().MostAttempts}, []int{c.mostOutstanding, 1})
			})
		})
	}
}

package pubsub

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
)

func TestAcksOutlastAnOutageWithNoRedelivery(t *testing.T) {
	t.Parallel()
	f := newFixture(t, pubsubfake.SubscriptionOptions{ExactlyOnce: true})
	f.SetFaults(pubsubfake.Faults{RefuseAcks: codes.Unavailable})
	f.sendNumbered(1, "")
	r := f.open()
	r.settleAs(connect.Written, r.poll(1))
	r.pollNothingUntil("seconds of retries", func() bool { return f.stats().RefusedAcks >= 8 && strings.Contains(r.troubleText(), "cannot ack") })
	f.SetFaults(pubsubfake.Faults{})
	r.pollNothingUntil("recovery", func() bool { return isEmpty(f.stats()) && r.troubleText() == "" })
	equal(t, "deliveries and failed acks", []int{f.stats().Delivered, r.metric(failedAcksMetric)}, []int{1, 1})
}

var orderedExactlyOnce = pubsubfake.SubscriptionOptions{Ordered: true, ExactlyOnce: true}

func TestNoAckFollowsAFailedMessageOfItsKey(t *testing.T) {
	t.Parallel()
	f := newFixture(t, orderedExactlyOnce, settings{"key.attribute": "k"})
	for _, name := range []string{"w1", "x1", "y1"} {
		f.send(pubsubfake.Message{Data: []byte(name), Attributes: settings{"k": name[:1]}, OrderingKey: "one"})
	}
	r := f.open()
	records := r.poll(3)
	for i, result := range []connect.Result{connect.Written, connect.Unsent, connect.Written} {
		r.settleAs(result, records[i:i+1])
	}
	equal(t, "second attempt", f.drain(r), []string{"x1"})
	equal(t, "failed and unordered acks", []int{r.metric(failedAcksMetric), f.stats().UnorderedAcks}, []int{0, 0})
}

func TestTheAckOfADuplicateWaitsForItsKeysEarlierMessages(t *testing.T) {
	t.Parallel()
	f := newFixture(t, orderedExactlyOnce, settings{"id.attribute": "event"})
	send := func(names ...string) {
		var messages []pubsubfake.Message
		for _, name := range names {
			messages = append(messages, pubsubfake.Message{Data: []byte(name), Attributes: settings{"event": name}, OrderingKey: name[:1]})
		}
		f.send(messages...)
	}
	r := f.open()
	send("a1")
	f.drain(r)
	send("a2", "a1", "b1")
	records := r.poll(2)
	r.settleAs(connect.Written, records[1:])
	f.await("the other key's ack", func(s pubsubfake.Stats) bool { return s.Acked >= 2 })
	r.settleAs(connect.Written, records[:1])
	f.awaitEmpty()
	equal(t, "unordered acks and deliveries", []int{f.stats().UnorderedAcks, f.stats().Delivered}, []int{0, 4})
}

func TestOrderedAcksOutlastAnOutage(t *testing.T) {
	t.Parallel()
	f := newFixture(t, orderedExactlyOnce)
	f.SetFaults(pubsubfake.Faults{RefuseAcks: codes.Unavailable})
	f.sendNumbered(2, "key")
	r := f.open()
	records := r.poll(2)
	r.settleAs(connect.Written, records[:1])
	f.await("retries that have slowed down", func(s pubsubfake.Stats) bool { return s.RefusedAcks >= 5 })
	f.SetFaults(pubsubfake.Faults{})
	r.settleAs(connect.Written, records[1:])
	f.awaitEmpty()
	equal(t, "unordered acks and deliveries", []int{f.stats().UnorderedAcks, f.stats().Delivered}, []int{0, 2})
}

func TestAMessageWhoseLeaseIsRefusedIsNotWritten(t *testing.T) {
	t.Parallel()
	for name, faults := range map[string]pubsubfake.Faults{
		"for good": {LateExtensions: true},
		"for now":  {RefuseExtensions: codes.Unavailable},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, orderedExactlyOnce)
			f.SetFaults(faults)
			sent := f.sendNumbered(3, "key")
			r := f.open()
			r.pollNothingUntil("the cause", func() bool { return strings.Contains(r.troubleText(), "cannot lease") })
			f.SetFaults(pubsubfake.Faults{})
			equal(t, "records", f.drain(r), sent)
			equal(t, "trouble", r.troubleText(), "")
		})
	}
}

func TestExactlyOnceDeliveryLengthensTheDefaultLease(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		exactlyOnce bool
		given       settings
		want        time.Duration
	}{
		{false, nil, 30 * time.Second},
		{true, nil, time.Minute},
		{true, settings{"max.ack.deadline.sec": "20"}, 20 * time.Second},
	} {
		f := newFixture(t, pubsubfake.SubscriptionOptions{ExactlyOnce: c.exactlyOnce}, c.given)
		f.sendNumbered(1, "")
		f.open().poll(1)
		f.await("an extension", func(s pubsubfake.Stats) bool { return s.Extended > 0 })
		if got := f.stats().Extension; got != c.want {
			t.Fatalf("%+v: the lease is %v", c, got)
		}
		f.await("the same lease on the stream", func(s pubsubfake.Stats) bool { return s.StreamLease == c.want })
	}
}

func TestAcksFitBesideAHundredStreams(t *testing.T) {
	t.Parallel()
	f := newFixture(t, plain, settings{"parallel.pull.count": "100"})
	r := f.open()
	r.pollNothingUntil("all streams", func() bool { return f.stats().Streams == 100 })
	sent := f.sendNumbered(1, "")
	r.settleAs(connect.Written, r.poll(1))
	r.pollNothingUntil("an answer to the ack", func() bool { return isEmpty(f.stats()) || r.metric(failedAcksMetric) > 0 })
	equal(t, "acks", f.stats().Acked, len(sent))
}

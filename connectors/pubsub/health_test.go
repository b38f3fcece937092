package pubsub

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
)

func TestPassingFaultsShowAndHeal(t *testing.T) {
	t.Parallel()
	for _, code := range []codes.Code{codes.Unavailable, codes.ResourceExhausted, codes.Unknown, codes.Canceled} {
		t.Run(code.String(), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, plain)
			f.sendNumbered(1, "")
			r := f.open()
			held := r.poll(1)
			f.SetFaults(pubsubfake.Faults{Outage: code})
			r.pollNothingUntil("the cause", func() bool { return strings.Contains(r.troubleText(), code.String()) })
			f.SetFaults(pubsubfake.Faults{})
			f.sendNumbered(1, "")
			r.settleAs(connect.Written, append(held, r.poll(1)...))
			f.awaitEmpty()
			equal(t, "trouble and deliveries", []any{r.troubleText(), f.stats().Delivered}, []any{"", 2})
		})
	}
}

func TestSilentNetworkShowsAndClearsWithNoMessage(t *testing.T) {
	t.Parallel()
	f := newFixture(t, plain)
	network := f.throughProxy()
	network.Stall()
	r := f.open()
	r.pollNothingUntil("the cause", func() bool { return strings.Contains(r.troubleText(), "projects/p/subscriptions/s") })
	network.Heal()
	r.pollNothingUntil("recovery", func() bool { return r.troubleText() == "" })
	equal(t, "streams", f.stats().Streams, 1)
}

func TestOneStreamResetIsNoTrouble(t *testing.T) {
	t.Parallel()
	f := newFixture(t, plain)
	f.sendNumbered(1, "")
	r := f.open()
	r.poll(1)
	f.ResetStreams(codes.Unavailable)
	r.pollNothingUntil("a new stream", func() bool {
		equal(t, "trouble", r.troubleText(), "")
		return f.stats().StreamsOpened == 2
	})
}

func TestStreamsThatFailSlowlyAreTrouble(t *testing.T) {
	t.Parallel()
	f := newFixture(t, plain)
	r := f.open()
	// As behind a proxy that gives up on Pub/Sub only after some seconds.
	for n := 1; r.troubleText() == ""; n++ {
		if n > 4 {
			t.Fatal("four streams in a row failed with no answer, and there is no trouble")
		}
		r.pollNothingUntil("a stream", func() bool { return f.stats().StreamsOpened >= n })
		time.Sleep(quietStreamAge + 300*time.Millisecond)
		f.ResetStreams(codes.Unavailable)
		r.pollNothingUntil("the next stream", func() bool { return f.stats().StreamsOpened > n })
	}
	f.sendNumbered(1, "")
	r.poll(1)
	equal(t, "trouble after a message", r.troubleText(), "")
}

func TestLastingFaultsFailTheTask(t *testing.T) {
	t.Parallel()
	for hint, cause := range map[string]func(*fixture){
		"does not exist":           func(f *fixture) { f.DeleteSubscription("p", "s") },
		"roles/pubsub.subscriber":  func(f *fixture) { f.SetFaults(pubsubfake.Faults{Outage: codes.PermissionDenied}) },
		"credentials were refused": func(f *fixture) { f.SetFaults(pubsubfake.Faults{Outage: codes.Unauthenticated}) },
	} {
		f := newFixture(t, plain)
		cause(f)
		_, err := f.open().pollFor(patience, 1)
		mentions(t, err, hint, "projects/p/subscriptions/s")
		equal(t, "retriable", connect.IsRetriable(err), false)
	}
}

func TestNeedsNoAdminPermission(t *testing.T) {
	t.Parallel()
	f := newFixture(t, plain)
	f.SetFaults(pubsubfake.Faults{DenyAdmin: true})
	f.sendNumbered(1, "")
	r := f.open()
	r.settleAs(connect.Written, r.poll(1))
	f.awaitEmpty()
}

func TestRefusedAcksAreSeenAndTheBacklogDrains(t *testing.T) {
	t.Parallel()
	for _, code := range []codes.Code{codes.Unavailable, codes.PermissionDenied} {
		t.Run(code.String(), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, shortLease)
			f.SetFaults(pubsubfake.Faults{RefuseAcks: code})
			f.sendNumbered(5, "")
			r := f.open()
			r.settleAs(connect.Written, r.poll(5))
			r.pollNothingUntil("the cause", func() bool { return strings.Contains(r.troubleText(), "cannot ack") })
			eventually(t, "the count", r.reaches(failedAcksMetric, 5))
			f.SetFaults(pubsubfake.Faults{})
			r.pollNothingUntil("recovery", func() bool { return isEmpty(f.stats()) && r.troubleText() == "" })
		})
	}
}

func TestCloseEndsWithPubSubStalled(t *testing.T) {
	t.Parallel()
	f := newFixture(t, plain, settings{"shutdown.inflight.ack.timeout.ms": "100"})
	network := f.throughProxy()
	f.sendNumbered(3, "")
	r := f.open()
	records := r.poll(3)
	network.Stall()
	r.settleAs(connect.Written, records)
	r.close()
	equal(t, "the subscriber has ended", r.session.isDone(), true)
}

func TestARefusalAfterWorkShowsAndHeals(t *testing.T) {
	t.Parallel()
	for hint, cause := range map[string]func(*fixture){
		"does not exist":           func(f *fixture) { f.DeleteSubscription("p", "s") },
		"roles/pubsub.subscriber":  func(f *fixture) { f.SetFaults(pubsubfake.Faults{Outage: codes.PermissionDenied}) },
		"credentials were refused": func(f *fixture) { f.SetFaults(pubsubfake.Faults{Outage: codes.Unauthenticated}) },
	} {
		t.Run(hint, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, plain)
			f.sendNumbered(1, "")
			r := f.open()
			f.drain(r)
			cause(f)
			r.pollNothingUntil("the cause", func() bool { return strings.Contains(r.troubleText(), hint) })
			f.SetFaults(pubsubfake.Faults{})
			f.CreateSubscription("p", "t", "s", plain)
			sent := f.sendNumbered(1, "")
			equal(t, "records and trouble", []any{f.drain(r), r.troubleText()}, []any{sent, ""})
		})
	}
}

func TestWaitingForACopyInAnotherTaskShows(t *testing.T) {
	t.Parallel()
	f := newFixture(t, plain)
	f.sendNumbered(1, "")
	one, other := f.open(), f.open()
	first := one.poll(1)
	one.Pause()
	f.await("a closed stream", func(s pubsubfake.Stats) bool { return s.Streams == 0 })
	f.Redeliver("p", "s")
	other.pollNothingUntil("the cause", func() bool { return strings.Contains(other.troubleText(), "earlier copy") })
	one.settleAs(connect.Written, first)
	other.pollNothingUntil("recovery", func() bool { return isEmpty(f.stats()) && other.troubleText() == "" })
}

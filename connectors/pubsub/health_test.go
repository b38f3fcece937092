package pubsub

import (
	"context"
	"errors"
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

// took fails unless the time since start is within a range. It is for tests on a fake clock.
func took(t *testing.T, what string, start time.Time, least, most time.Duration) {
	t.Helper()
	if d := time.Since(start); d < least || d > most {
		t.Errorf("%s took %v, want %v to %v", what, d, least, most)
	}
}

// pollNothingFor is for tests on a fake clock.
func (r *running) pollNothingFor(d time.Duration) {
	r.t.Helper()
	if records, err := r.pollFor(d, 1); !errors.Is(err, context.DeadlineExceeded) {
		r.t.Fatalf("got %q and %v, want nothing for %v", values(records), err, d)
	}
}

func TestSilentNetworkShowsAndClearsWithNoMessage(t *testing.T) {
	onFakeClock(t, plain, nil, func(t *testing.T, f *fixture, n *network) {
		n.stall()
		r, start := f.open(), time.Now()
		r.pollNothingUntil("the cause", func() bool { return strings.Contains(r.troubleText(), "projects/p/subscriptions/s") })
		took(t, "the report", start, 3*time.Second, 3100*time.Millisecond)
		n.heal()
		start = time.Now()
		r.pollNothingUntil("recovery", func() bool { return r.troubleText() == "" })
		took(t, "recovery", start, 2*time.Second, 2100*time.Millisecond)
		equal(t, "streams", f.stats().Streams, 1)
	})
}

func TestOneStreamResetIsNoTrouble(t *testing.T) {
	onFakeClock(t, plain, nil, func(t *testing.T, f *fixture, _ *network) {
		f.sendNumbered(1, "")
		r := f.open()
		r.poll(1)
		f.ResetStreams(codes.Unavailable)
		r.pollNothingUntil("a new stream", func() bool {
			equal(t, "trouble", r.troubleText(), "")
			return f.stats().StreamsOpened == 2
		})
	})
}

func TestStreamsThatFailSlowlyAreTrouble(t *testing.T) {
	onFakeClock(t, plain, nil, func(t *testing.T, f *fixture, _ *network) {
		r := f.open()
		// As behind a proxy that gives up on Pub/Sub only after some seconds.
		for n := 1; r.troubleText() == ""; n++ {
			if n > 4 {
				t.Fatal("four streams in a row failed with no answer, and there is no trouble")
			}
			r.pollNothingUntil("a stream", func() bool { return f.stats().StreamsOpened >= n })
			r.pollNothingFor(5 * time.Second)
			f.ResetStreams(codes.Unavailable)
			r.pollNothingUntil("the next stream", func() bool { return f.stats().StreamsOpened > n })
		}
		f.sendNumbered(1, "")
		r.poll(1)
		equal(t, "trouble after a message", r.troubleText(), "")
	})
}

// refusals has each way for Pub/Sub to refuse a stream, by the hint that its error gives.
var refusals = map[string]func(*fixture){
	"does not exist":           func(f *fixture) { f.DeleteSubscription("p", "s") },
	"roles/pubsub.subscriber":  func(f *fixture) { f.SetFaults(pubsubfake.Faults{Outage: codes.PermissionDenied}) },
	"credentials were refused": func(f *fixture) { f.SetFaults(pubsubfake.Faults{Outage: codes.Unauthenticated}) },
}

func TestLastingFaultsFailTheTask(t *testing.T) {
	for hint, cause := range refusals {
		onFakeClock(t, plain, nil, func(t *testing.T, f *fixture, _ *network) {
			cause(f)
			start := time.Now()
			_, err := f.open().pollFor(patience, 1)
			mentions(t, err, hint, "projects/p/subscriptions/s")
			equal(t, "retriable", connect.IsRetriable(err), false)
			took(t, "failing", start, 2*time.Second, 4*time.Second)
		})
	}
}

func TestARefusalAfterWorkShowsAndHeals(t *testing.T) {
	for hint, cause := range refusals {
		onFakeClock(t, plain, nil, func(t *testing.T, f *fixture, _ *network) {
			f.sendNumbered(1, "")
			r := f.open()
			f.drain(r)
			cause(f)
			r.pollNothingUntil("the cause", func() bool { return strings.Contains(r.troubleText(), hint) })
			r.pollNothingFor(4 * time.Minute)
			f.SetFaults(pubsubfake.Faults{})
			f.CreateSubscription("p", "t", "s", plain)
			sent := f.sendNumbered(1, "")
			equal(t, "records and trouble", []any{f.drain(r), r.troubleText()}, []any{sent, ""})
		})
	}
}

func TestOnlyAMissingSubscriptionIsAwaitedWithoutEnd(t *testing.T) {
	for hint, cause := range refusals {
		onFakeClock(t, plain, nil, func(t *testing.T, f *fixture, _ *network) {
			f.hasOffset.Store(true) // an earlier task has pulled
			cause(f)
			r, start := f.open(), time.Now()
			if hint == "does not exist" {
				r.pollNothingFor(20 * time.Minute)
				equal(t, "the cause shows", strings.Contains(r.troubleText(), hint), true)
				return
			}
			_, err := r.pollFor(20*time.Minute, 1)
			mentions(t, err, hint)
			took(t, "failing", start, 5*time.Minute, 5*time.Minute+5*time.Second)
		})
	}
}

func TestCloseEndsWithPubSubStalled(t *testing.T) {
	onFakeClock(t, plain, settings{"shutdown.inflight.ack.timeout.ms": "100"}, func(t *testing.T, f *fixture, n *network) {
		f.sendNumbered(3, "")
		r := f.open()
		records := r.poll(3)
		n.stall()
		r.settleAs(connect.Written, records)
		start := time.Now()
		r.close()
		took(t, "Close", start, 100*time.Millisecond, 110*time.Millisecond)
		equal(t, "the subscriber has ended", r.Session().IsDone(), true)
	})
}

func TestWaitingForACopyInAnotherTaskShows(t *testing.T) {
	onFakeClock(t, plain, nil, func(t *testing.T, f *fixture, _ *network) {
		f.sendNumbered(1, "")
		one, other := f.open(), f.open()
		first := one.poll(1)
		one.Pause()
		f.await("a closed stream", func(s pubsubfake.Stats) bool { return s.Streams == 0 })
		f.Redeliver("p", "s")
		start := time.Now()
		other.pollNothingUntil("the cause", func() bool { return strings.Contains(other.troubleText(), "earlier copy") })
		took(t, "the report", start, 3*time.Second, 3100*time.Millisecond)
		one.settleAs(connect.Written, first)
		other.pollNothingUntil("recovery", func() bool { return isEmpty(f.stats()) && other.troubleText() == "" })
	})
}

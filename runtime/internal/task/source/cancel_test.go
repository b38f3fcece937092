package source

import (
	"context"
	"testing"

	"google.golang.org/grpc/status"
)

func TestTheErrorOfACancelledCallIsNoFailure(t *testing.T) {
	for _, call := range []string{"Open", "Poll", "PrepareTopic t t"} {
		t.Run(call, func(t *testing.T) {
			r, _ := inMemory(t, properties{"worker.task.shutdown.graceful.timeout.ms": "20"})
			r.source.hook = func(ctx context.Context, made string) error {
				if made != call {
					return nil
				}
				<-ctx.Done()
				return status.FromContextError(ctx.Err()).Err()
			}
			r.source.feed("a", numbered(0, 1)...)
			r.start().until("the call is made", func() bool { return len(r.source.callsOf(call)) == 1 })
			if call == "Poll" {
				r.SetPaused(true)
				r.untilHealthy(true)
				r.SetPaused(false)
				r.until("it polls again", func() bool { return len(r.source.callsOf(call)) == 2 })
			}
			r.stop()
		})
	}
}

func TestASlowCommittedCallDoesNotFailAPause(t *testing.T) {
	r, _ := inMemory(t, properties{"worker.offset.flush.interval.ms": hour, "worker.offset.flush.timeout.ms": "20"})
	release := make(chan struct{})
	r.source.hook = func(_ context.Context, call string) error {
		if call == "Committed" {
			<-release
		}
		return nil
	}
	r.source.feed("a", numbered(0, 1)...)
	r.start().untilDone(1)
	r.SetPaused(true)
	func() {
		defer close(release)
		r.untilHealthy(true)
	}()
	r.until("the call has returned", func() bool { return r.source.committedAt("a") == 1 })
	r.SetPaused(false)
	r.source.feed("a", numbered(1, 2)...)
	r.untilDone(2)
	r.stop()
}

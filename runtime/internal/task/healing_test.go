package task

import (
	"context"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/status"

	"github.com/penstock-connect/penstock/connect"
)

func TestTheErrorOfACancelledCallIsNoFailure(t *testing.T) {
	for _, call := range []string{"Open", "Poll", "PrepareTopic t t"} {
		t.Run(call, func(t *testing.T) {
			r, _ := inMemory(t, settings{"worker.task.shutdown.graceful.timeout.ms": "20"})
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
				r.untilWell(true)
				r.SetPaused(false)
				r.until("it polls again", func() bool { return len(r.source.callsOf(call)) == 2 })
			}
			r.stop()
		})
	}
}

func TestASlowCommittedCallDoesNotFailAPause(t *testing.T) {
	r, _ := inMemory(t, settings{"worker.offset.flush.interval.ms": hour, "worker.offset.flush.timeout.ms": "20"})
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
		r.untilWell(true)
	}()
	r.until("the call has returned", func() bool { return r.source.committedAt("a") == 1 })
	r.SetPaused(false)
	r.source.feed("a", numbered(1, 2)...)
	r.untilDone(2)
	r.stop()
}

func TestAReopenedSourceStartsWithNoNotices(t *testing.T) {
	r, k := inMemory(t, nil)
	shown := settings{}
	r.opts.OnNotice = func(subject, text string) { r.locked(func() { shown[subject] = text }) }
	r.start().untilWell(false)
	first := r.source.env
	first.Notice("topic", "it is missing")
	r.locked(func() { wantText(t, shown["topic"], "it is missing") })
	k.down.Store(true)
	r.source.feed("a", numbered(0, 1)...)
	r.untilTrouble("down")
	k.down.Store(false)
	r.untilDone(1)
	first.Notice("topic", "from the closed source")
	r.locked(func() { wantEqual(t, "notice", []string{shown["topic"]}, "") })
	r.stop()
}

// churn gives each record a source partition of its own.
type churn struct {
	firehose
	polled atomic.Int64
}

func (c *churn) Open(context.Context, connect.Env) (connect.SourceTask, error) { return c, nil }
func (*churn) Settle([]connect.Outcome)                                        {}

func (c *churn) Poll(ctx context.Context, dst []connect.Record) (int, error) {
	n, err := c.firehose.Poll(ctx, dst)
	for i := range n {
		index := c.polled.Add(1)
		dst[i] = connect.Record{Topic: "t", Position: connect.Position{Partition: &connect.Partition{
			Key:    partitionKey("a"),
			Offset: func(connect.Position) connect.Fields { return connect.Fields{{Name: "next", Value: index}} },
		}}}
	}
	return n, err
}

func TestEverNewSourcePartitionsTakeBoundedMemory(t *testing.T) {
	const partitions, bound = 100_000, 50_000
	r, _ := inMemory(t, settings{"worker.offset.flush.interval.ms": hour})
	source := &churn{firehose: firehose{unpolled: partitions}}
	r.spec.Source.Instance = source
	var stored atomic.Int64
	var healed atomic.Bool
	r.offsets.vet = func(string, int64) error {
		if !healed.Load() {
			return errOutage
		}
		stored.Add(1)
		return nil
	}
	r.start().untilTrouble("storing offsets")
	r.until("it has tried for a while", func() bool { return r.Stats().Retries >= 5 })
	if polled := source.polled.Load(); polled > bound {
		t.Errorf("%d partitions were polled while no offset could be stored", polled)
	}
	healed.Store(true)
	r.until("all is written", func() bool { return r.Stats().Written == partitions })
	keeper := r.open.Load().keeper
	r.stop()
	if kept := len(keeper.positions.places); kept > bound || stored.Load() != partitions {
		t.Errorf("%d partitions are still held, and %d offsets were stored", kept, stored.Load())
	}
}

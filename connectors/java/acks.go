package java

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/java/internal/codec"
	"github.com/penstock-connect/penstock/connectors/java/internal/jvm"
	"github.com/penstock-connect/penstock/internal/signal"
)

// maxUntold holds polling up for a plugin whose commitRecord is slower than its poll.
const maxUntold = 50_000

// What an ack says of a record.
const (
	ackSkipped = iota
	ackSameTopic
	ackNewTopic
)

// acks calls a Java task's commitRecord and commit, each on a thread of its own.
//
// A plugin may take either as leave to forget everything up to that record: Debezium
// moves its replication slot. So it hears only of the unbroken run of done records.
// After one that is not done it hears nothing more, and the worker reopens it.
type acks struct {
	task             *task
	records, commits *jvm.Lane
	cancel           context.CancelFunc
	running          sync.WaitGroup
	// due and commitDue wake the two goroutines, and room wakes a poll.
	due, commitDue, room signal.Wakeup
	// telling is held while records are told of, so that they stay in order.
	telling sync.Mutex

	mu     sync.Mutex
	untold []connect.Outcome
	broken bool
	// Records are numbered from 1. settled is the last of the unbroken run, durable the last
	// whose offset is stored, and committed the last before a call of commit.
	settled, durable, committed int64
}

func startAcks(ctx context.Context, t *task, interval time.Duration) (a *acks, err error) {
	a = &acks{task: t, due: signal.NewWakeup(), commitDue: signal.NewWakeup(), room: signal.NewWakeup(), committed: -1}
	if a.records, err = t.job.Join(ctx, "acks"); err != nil {
		return nil, err
	}
	if a.commits, err = t.job.Join(ctx, "commits"); err != nil {
		return nil, err
	}
	ctx, a.cancel = context.WithCancel(context.Background())
	a.running.Go(func() {
		for signal.Wait(ctx, a.due) {
			a.tell(ctx)
		}
	})
	a.running.Go(func() { a.keepCommitting(ctx, interval) })
	return a, nil
}

func (a *acks) add(outcomes []connect.Outcome) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.untold = slices.Grow(a.untold, len(outcomes))
	for _, outcome := range outcomes {
		if a.broken = a.broken || !outcome.Result.Done(); a.broken {
			break
		}
		if outcome.Token != (markerToken{}) {
			a.untold = append(a.untold, outcome)
			a.settled++
		}
	}
	a.due.Notify()
}

func (a *acks) stored(positions []connect.Position) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, at := range positions {
		a.durable = max(a.durable, at.Index)
	}
	a.commitDue.Notify()
}

// isStored reports whether the offset of that record is stored, and so of all before it.
func (a *acks) isStored(record int64) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return !a.broken && a.durable >= record
}

// awaitRoom returns false if ctx ends first.
func (a *acks) awaitRoom(ctx context.Context) bool {
	for {
		a.mu.Lock()
		full := len(a.untold) >= maxUntold
		a.mu.Unlock()
		if !full || !signal.Wait(ctx, a.room) {
			return ctx.Err() == nil
		}
	}
}

// tell calls commitRecord for the settled records. It reports whether all are told.
func (a *acks) tell(ctx context.Context) bool {
	a.telling.Lock()
	defer a.telling.Unlock()
	a.mu.Lock()
	outcomes := a.untold
	a.untold = nil
	a.mu.Unlock()
	if a.room.Notify(); len(outcomes) == 0 {
		return true
	}
	sent := false
	_, err := a.records.Call(ctx, "ack", func(w *codec.Writer) {
		sent = true
		writeAcks(w, outcomes)
	})
	if !sent { // the JVM pairs acks with records by their order
		a.mu.Lock()
		a.untold = append(outcomes, a.untold...)
		a.mu.Unlock()
	}
	if err != nil && ctx.Err() == nil {
		a.task.fail(err)
	}
	return err == nil
}

func writeAcks(w *codec.Writer, outcomes []connect.Outcome) {
	w.Count(len(outcomes))
	var topic string
	for _, outcome := range outcomes {
		switch {
		case outcome.Result != connect.Written:
			w.Tag(ackSkipped)
			continue
		case outcome.Topic == topic:
			w.Tag(ackSameTopic)
		default:
			topic = outcome.Topic
			w.Tag(ackNewTopic)
			w.Text(topic)
		}
		w.Number(int64(outcome.Partition))
		w.Number(outcome.Offset)
	}
}

// keepCommitting calls commit after offsets are stored, and as Java does, at each
// interval while there are none to store.
func (a *acks) keepCommitting(ctx context.Context, interval time.Duration) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.commitDue:
			a.commit(ctx, func() bool { return true })
		case <-time.After(interval):
			a.commit(ctx, func() bool { return a.durable == a.settled })
		}
	}
}

func (a *acks) commit(ctx context.Context, isDue func() bool) {
	a.mu.Lock()
	due, durable := !a.broken && isDue(), a.durable
	a.mu.Unlock()
	if !due || !a.tell(ctx) {
		return
	}
	_, err := a.commits.Call(ctx, "commit", func(*codec.Writer) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.committed = durable
	})
	if err != nil && ctx.Err() == nil && !jvm.IsDeath(err) {
		a.task.env.Log.Error("The task's commit failed", "cause", err) // Java only logs it too
	}
}

// finish tells the task what it has yet to hear, and ends the goroutines.
func (a *acks) finish(ctx context.Context) {
	a.cancel()
	a.running.Wait()
	if a.tell(ctx) && a.records.Wait(ctx) && a.commits.Wait(ctx) {
		a.commit(ctx, func() bool { return a.durable == a.settled && a.committed != a.durable })
	}
}

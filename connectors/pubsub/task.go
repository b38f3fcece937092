package pubsub

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/fault"
	"github.com/penstock-connect/penstock/internal/signal"
)

const watchInterval = 500 * time.Millisecond

// task holds messages from receipt to settlement.
//
// Any failure stops the session and gives back every message that was not
// polled, and pulling starts again only once all of that is done. So no
// message overtakes a failed one with the same ordering key.
type task struct {
	*engine
	log       *slog.Logger
	dialer    *dialer
	partition *connect.Partition
	tracker   *tracker
	ledger    *ledger // nil unless exactly-once
	faults    fault.Tracker[any]
	counts    counts
	// hasWorked says that this task or an earlier one has pulled from the subscription.
	hasWorked atomic.Bool

	wake      signal.Wakeup // tells Poll of a message or an error
	release   func()        // stops the watchdog and lets go of the tracker
	unpacking unpacking     // belongs to Poll

	// door is held by whoever waits for room, so that small messages do not starve a large one.
	door sync.Mutex

	mu             sync.Mutex
	roomFreed      sync.Cond // also told when the session stops
	session        *session
	queued, polled []*message // oldest first
	held, bytes    int64
	err            error
	// halted follows a transaction that failed or whose fate is unknown. Only
	// reading the ledger again can tell which messages are in Kafka.
	halted bool
}

func startTask(e *engine, env connect.Env, dial *dialer, hasOffset bool, shared *tracker, book *ledger, releaseTracker func()) *task {
	t := &task{
		engine: e, log: env.Log, dialer: dial, partition: e.partition(), tracker: shared, ledger: book,
		wake: signal.NewWakeup(),
	}
	t.faults.Report = func(f fault.Fault) { env.Trouble(f.Cause) }
	t.hasWorked.Store(hasOffset)
	t.roomFreed.L = &t.mu
	ctx, stopWatching := context.WithCancel(context.Background())
	t.release = sync.OnceFunc(func() {
		stopWatching()
		releaseTracker()
	})
	go t.watch(ctx)
	return t
}

func (t *task) wakePoll() { t.wake.Notify() }

func (t *task) nack(m *message) {
	t.counts.nacks.Add(1)
	m.leases.nack(m)
}

// Settle acks each message whose records are all done, and nacks the others.
func (t *task) Settle(outcomes []connect.Outcome) {
	now := time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, o := range outcomes {
		done := o.Result.Done()
		if !done {
			t.halted = t.ledger != nil
			t.interrupt(now)
		}
		switch token := o.Token.(type) {
		case *message:
			t.settle(token, 1, done, now)
		case *ledgerBatch:
			if done {
				t.tracker.locked(func() { t.ledger.committed(token) })
			}
		}
	}
}

// settle accounts for some of a polled message's records.
func (t *task) settle(m *message, records int, done bool, now time.Time) {
	m.failed = m.failed || !done
	if m.unsettled -= records; m.unsettled > 0 {
		return
	}
	t.finish(m, now)
	for len(t.polled) > 0 && t.polled[0].finished {
		pop(&t.polled)
	}
}

// finish tells the tracker before Pub/Sub, so that a redelivery finds the outcome.
func (t *task) finish(m *message, now time.Time) {
	t.tracker.release(m, !m.failed, now)
	switch {
	case m.expired:
	case m.failed:
		if t.overdue(m, now) {
			t.counts.expiries.Add(1)
		}
		t.nack(m)
	default:
		m.leases.ack(m)
	}
	m.finished = true
	m.dropContent()
	t.held, t.bytes = t.held-1, t.bytes-m.size
	t.roomFreed.Signal()
}

// interrupt stops the session and gives back what was not polled.
func (t *task) interrupt(now time.Time) {
	if t.session != nil {
		t.session.stop()
		t.roomFreed.Signal()
	}
	for _, m := range t.queued {
		m.failed = true
		t.finish(m, now)
	}
	t.queued = nil
}

func (t *task) fail(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err == nil {
		t.err = err
	}
	t.interrupt(time.Now())
	t.wakePoll()
}

func (t *task) watch(ctx context.Context) {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			t.expire(now)
			t.tracker.trim(now)
			t.clearOldFaults(now)
		}
	}
}

func (t *task) overdue(m *message, now time.Time) bool {
	return now.Sub(m.received) >= t.deadlines.expiry
}

// expire nacks the messages that have been held for too long. A polled one
// keeps its room until it settles, and may still turn out to be delivered.
func (t *task) expire(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	before := t.counts.expiries.Load()
	if len(t.queued) > 0 && t.overdue(t.queued[0], now) {
		t.interrupt(now)
	}
	for _, m := range t.polled {
		if m.finished || m.expired || !t.overdue(m, now) {
			continue
		}
		t.interrupt(now)
		m.expired = true
		// Under exactly-once its transaction may yet commit, so copies must go on waiting.
		if t.ledger == nil {
			t.tracker.release(m, false, now)
		}
		t.counts.expiries.Add(1)
		t.nack(m)
	}
	if n := t.counts.expiries.Load() - before; n > 0 {
		t.log.Warn("Nacked messages that Kafka did not confirm in time", "messages", n, "held", t.deadlines.expiry)
	}
}

// Pause closes the streams and gives back what was not polled.
func (t *task) Pause() {
	now := time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.interrupt(now)
	if u := t.unpacking; u.message != nil {
		t.settle(u.message, u.batch.left, false, now)
		t.unpacking = unpacking{}
	}
}

// Resume leaves it to the next Poll to start a session.
func (t *task) Resume() {}

// Committed lets a later task tell that the offset was reset.
func (t *task) Committed(context.Context, []connect.Position) {
	t.tracker.locked(func() { t.tracker.offsetStored = true })
}

// Close waits for the last acks and nacks to go out.
func (t *task) Close(ctx context.Context) error {
	defer t.release()
	t.Pause()
	t.mu.Lock()
	s := t.session
	t.mu.Unlock()
	if s != nil && !s.await(ctx, t.ackWait) {
		t.log.Warn("Pub/Sub did not take the last acks in time; it will redeliver those messages")
		s.sever()
		s.await(ctx, t.closeWait)
	}
	return nil
}

func pop[T any](queue *[]*T) *T {
	first := (*queue)[0]
	(*queue)[0], *queue = nil, (*queue)[1:]
	return first
}

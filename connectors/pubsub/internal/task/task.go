// Package task is the source task that all Pub/Sub classes run. A message goes
// from the subscriber through admit.go, which drops duplicates, into buffer.go.
// poll.go makes its records, and it is acked once Kafka has confirmed them.
package task

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/conn"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/dedup"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/message"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/subscriber"
	"github.com/penstock-connect/penstock/internal/fault"
)

const expiryCheckInterval = 500 * time.Millisecond

// Settings are what a class decides for its tasks.
type Settings struct {
	Pull subscriber.Settings
	// Topic is the Kafka topic to write to.
	Topic string
	// Partition is the source partition of every record.
	Partition *connect.Partition
	// Expiry is how long after receipt a message that Kafka has not confirmed is nacked.
	Expiry time.Duration
	// AckTimeout is how long Close waits for the last acks. It then aborts the
	// session, and waits CloseTimeout for that.
	AckTimeout, CloseTimeout time.Duration

	// Record fills in a record's key, value, headers, time and partition.
	Record func(*message.Content, *connect.Record)
	// Unpack, if set, returns the entries of a message that is a batch, else nil.
	// Its error is the record's fault, unless it wraps ErrNotTolerated.
	Unpack func(*message.Content) (*Batch, error)
}

// Task is a [connect.SourceTask] on one subscription.
//
// Any failed send stops the session and nacks every message that was not polled.
// Pulling starts again only once that session is done, so no message overtakes
// a failed one with the same ordering key.
type Task struct {
	settings   Settings
	log        *slog.Logger
	faults     fault.Tracker[any]
	subscriber *subscriber.Subscriber
	filter     *dedup.Filter
	buffer     *buffer
	suppressed atomic.Int64 // redeliveries that were acked with no record

	unpacking unpacking // belongs to Poll
	release   func()
}

// Start makes no call to Pub/Sub: the first Poll does. The task closes filter.
// hasOffset says that an earlier task has pulled from the subscription.
func Start(settings Settings, env connect.Env, dialer *conn.Dialer, filter *dedup.Filter, hasOffset bool) *Task {
	settings.Pull.ReadAhead = env.ReadAhead
	t := &Task{settings: settings, log: env.Log, filter: filter}
	t.faults.Report = func(f fault.Fault) { env.Trouble(f.Cause) }
	t.subscriber = subscriber.New(settings.Pull, dialer, env.Log, &t.faults, hasOffset)
	t.buffer = newBuffer(settings.Pull, settings.Expiry, filter)
	ctx, stopWatching := context.WithCancel(context.Background())
	t.release = sync.OnceFunc(func() {
		stopWatching()
		filter.Close()
		t.faults.Close()
	})
	go t.watch(ctx)
	return t
}

func (t *Task) watch(ctx context.Context) {
	ticker := time.NewTicker(expiryCheckInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			if n := t.buffer.expire(now); n > 0 {
				t.log.Warn("Nacked messages that Kafka did not confirm in time", "messages", n, "held", t.settings.Expiry)
			}
			t.filter.Trim(now)
			t.subscriber.ClearOldFaults(now)
		}
	}
}

func (t *Task) startSession() (*subscriber.Session, error) {
	return t.subscriber.Start(t.newAdmitter())
}

// Session returns the latest session, or nil before the first Poll.
func (t *Task) Session() *subscriber.Session { return t.buffer.latestSession() }

// Settle acks each message whose records are all done, and nacks the others.
func (t *Task) Settle(outcomes []connect.Outcome) { t.buffer.settle(outcomes) }

// Pause closes the streams and nacks what was not polled.
func (t *Task) Pause() {
	t.buffer.stop()
	if u := t.unpacking; u.item != nil {
		t.buffer.abandon(u.item, u.batch.Entries.Len())
		t.unpacking = unpacking{}
	}
}

// Resume leaves it to the next Poll to start a session.
func (t *Task) Resume() {}

// Committed lets a later task tell that the offset was reset.
func (t *Task) Committed(context.Context, []connect.Position) { t.filter.OffsetStored() }

// Close waits for the last acks and nacks to be sent.
func (t *Task) Close(ctx context.Context) error {
	defer t.release()
	t.Pause()
	if s := t.Session(); s != nil && !s.Await(ctx, t.settings.AckTimeout) {
		t.log.Warn("Pub/Sub did not take the last acks in time; it will redeliver those messages")
		s.Abort()
		s.Await(ctx, t.settings.CloseTimeout)
	}
	return nil
}

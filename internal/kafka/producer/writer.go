// Package producer writes records to Kafka in order and idempotently, with or
// without transactions. Start at [Writer]. Whether a batch is retried, split or
// failed is decided in send_state.go, and carried out in retry.go. What goes
// in a batch is chosen in batching.go, and build.go forwards, merges or encodes it.
package producer

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/fault"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/signal"
)

const occasionalIdle = 6 * time.Second

var errWriterClosed = connect.Retriable(errors.New("the writer was closed before Kafka confirmed the record"))

// Options says what a [Writer] is used for.
type Options struct {
	TransactionalID string
	// SkipRejected lets a partition go on after a record that [IsRejected].
	SkipRejected bool
	// LargeRecords leaves a record's size limit to its topic, unless the user
	// set max.request.size. A record above that key's default is sent alone.
	LargeRecords bool
	// Occasional closes a connection after a few idle seconds, whatever
	// connections.max.idle.ms allows, since a worker may have hundreds of such writers.
	Occasional bool
	// Trouble is told the cause while the writer retries, and nil once writes
	// go through again. It must not block, or call the Writer.
	Trouble func(error)
	// Throttled is told each pause that a broker imposes under a quota. It must
	// not block, or call the Writer.
	Throttled func(time.Duration)
	// CreateTopic is called when a topic with messages waiting does not exist,
	// at first use or because it was deleted. It is called again, after a
	// backoff, for as long as the topic is missing. An error that is not
	// retriable fails the topic's messages. If it is nil, messages wait for
	// someone else to create the topic: the Writer never asks a broker to.
	// Calls for different topics may run at once, and Close ends their ctx.
	CreateTopic func(ctx context.Context, topic string) error
}

// Writer writes messages in order, idempotently and with acks=all. It retries
// after a retriable error until each message's Deadline. It is safe for concurrent use.
//
// Write puts messages in their partition's queue. A sender, one for each broker,
// puts the next batch of each ready queue in one request, and keeps up to five
// requests in flight. [sendState] decides what follows each answer. A
// partition that lacks a leader, a producer id or a place in the transaction,
// or that must back off, is parked until the preparer has seen to it. Senders
// and the preparer are goroutines that end when there is no work.
type Writer struct {
	client   *cluster.Client
	settings Settings
	options  Options
	life     context.Context
	end      context.CancelFunc
	running  sync.WaitGroup // goroutines, and calls of Write that are not done

	maxRecordSize int
	roundTrip     atomic.Int64 // a time.Duration

	// mu guards the rest, and all topics, partitions and senders. It is never
	// held during a network call, and is released with unlock.
	mu            sync.Mutex
	topics        map[string]*topicWriter
	topicsCounted time.Time // when it last looked for unused ones
	senders       map[int32]*brokerSender
	outstanding   int         // calls of Write
	flushing      bool        // FlushNow was called since the last of them
	finished      []func()    // to call once mu is released
	stopped       error       // why no message is taken any more
	producer      *producerID // for partitions that have none
	decodedMemory int64       // what the batches that it decoded take
	txn           transaction
	preparer      preparer
	watch         watch
}

// writeCall is one call of Write, or the records of a batch that was decoded.
type writeCall struct {
	unsettled int
	done      func()
	abandoned error // set when its Send is cancelled
	decoded   *decodedBatch
}

// whyAbandoned returns nil unless the Send that c belongs to was cancelled.
func (c *writeCall) whyAbandoned() error {
	if c.decoded != nil {
		return c.decoded.whole.call.abandoned
	}
	return c.abandoned
}

// NewWriter returns a writer that connects on first use. It reaches brokers as
// c does; of p's connection settings it uses the client id and the timings.
func NewWriter(c *cluster.Client, p *Settings, o Options) *Writer {
	w := &Writer{client: c, settings: p.withDefaults(), options: o, topics: map[string]*topicWriter{}, senders: map[int32]*brokerSender{}}
	if w.maxRecordSize = w.settings.MaxRequestSize; o.LargeRecords && !p.maxRequestSizeSet {
		w.maxRecordSize = largestRequest
	}
	if o.Occasional {
		w.settings.Connection.MaxIdle = min(w.settings.Connection.MaxIdle, occasionalIdle)
	}
	w.life, w.end = context.WithCancel(context.Background())
	w.preparer.wakeup = signal.NewWakeup()
	w.preparer.topics = map[*topicWriter]struct{}{}
	if o.Trouble != nil {
		w.watch.faults.Report = func(f fault.Fault) { o.Trouble(f.Cause) }
	}
	if o.TransactionalID != "" {
		w.txn = transaction{coordinator: c.TransactionCoordinator(o.TransactionalID), number: 1}
	}
	return w
}

// Write queues msgs and never blocks on the network; the caller bounds what is
// outstanding. It fills in each Result and Err and then calls done, once, on
// any goroutine; done must not block. After that it leaves msgs alone.
//
// Once a message fails, later ones for its partition are Unsent for the rest of
// the Writer's life, so that there are no holes; in a transaction, all later
// ones are. Rejections under SkipRejected do not count. To recover, make a new
// Writer.
func (w *Writer) Write(msgs []Message, done func()) {
	w.enqueue(msgs, &writeCall{done: done})
}

// RoundTrip returns the shortest time in which a broker has answered, or 0 if none has.
func (w *Writer) RoundTrip() time.Duration { return time.Duration(w.roundTrip.Load()) }

// FlushNow stops all lingering until the next Write, for a caller that has no more to give for now.
func (w *Writer) FlushNow() {
	if w.settings.linger == 0 {
		return
	}
	w.mu.Lock()
	defer w.unlock()
	w.flushing = true
	w.wakeSenders()
}

// Send writes msgs and waits. ctx's deadline is their Deadline, and cancelling
// ctx fails them. It returns the first failure.
func (w *Writer) Send(ctx context.Context, msgs ...Message) error {
	if deadline, ok := ctx.Deadline(); ok {
		for i := range msgs {
			msgs[i].Deadline = earlier(msgs[i].Deadline, deadline)
		}
	}
	if ctx.Err() != nil {
		err := kafka.Interrupted(ctx, "Kafka")
		if errors.Is(err, context.DeadlineExceeded) {
			err = timedOut(err)
		}
		for i := range msgs {
			msgs[i].Result, msgs[i].Err = connect.Unsent, err
		}
		return err
	}
	done := make(chan struct{})
	call := &writeCall{done: func() { close(done) }}
	w.enqueue(msgs, call)
	select {
	case <-done:
	case <-ctx.Done():
		w.mu.Lock()
		if errors.Is(ctx.Err(), context.Canceled) {
			call.abandoned = connect.Retriable(kafka.Interrupted(ctx, "Kafka"))
		}
		w.expire(time.Now())
		w.unlock()
		<-done
	}
	for i := range msgs {
		if msgs[i].Err != nil {
			return msgs[i].Err
		}
	}
	return nil
}

// Close settles all that is outstanding as Unsent or Unknown, and returns once
// every done has been called. It does not wait for the network.
func (w *Writer) Close() {
	w.watch.faults.Close()
	w.mu.Lock()
	w.stop(errWriterClosed)
	w.end()
	if w.watch.timer != nil {
		w.watch.timer.Stop()
	}
	w.unlock()
	w.running.Wait()
}

func (w *Writer) enqueue(msgs []Message, call *writeCall) {
	now := time.Now()
	w.mu.Lock()
	defer w.unlock()
	if err := w.refusal(); err != nil || len(msgs) == 0 {
		for i := range msgs {
			msgs[i].Result, msgs[i].Err = connect.Unsent, err
		}
		w.finished = append(w.finished, call.done)
		return
	}
	call.unsettled = len(msgs)
	w.outstanding, w.flushing = w.outstanding+1, false
	w.running.Add(1)

	var t *topicWriter
	nowMillis := now.UnixMilli()
	for i := range msgs {
		m := &msgs[i]
		if t == nil || t.name != m.Topic {
			t = w.topic(m.Topic, now)
		}
		var e entry
		if m.Encoded != nil {
			e, m.Parts = encodedEntry(m, call), nil
		} else {
			e = recordEntry(m, call, nowMillis)
		}
		w.watch.expiry = earlier(w.watch.expiry, m.Deadline)
		w.route(t, e, now)
	}
	w.setAlarm(now)
}

func (w *Writer) refusal() error {
	if w.stopped == nil && w.transactional() && w.producer == nil {
		return errors.New("a transactional writer was used before InitTransactions")
	}
	return w.stopped
}

// settle gives a message its result.
func (w *Writer) settle(e entry, result connect.Result, err error) {
	e.msg.Result, e.msg.Err = result, err
	switch e.call.unsettled--; {
	case e.call.unsettled > 0:
	case e.call.decoded != nil:
		w.settleDecoded(e.call.decoded)
	default:
		w.outstanding--
		w.finished = append(w.finished, e.call.done, w.running.Done)
	}
}

// unlock releases mu and then tells callers what finished under it.
func (w *Writer) unlock() {
	finished := w.finished
	w.finished = nil
	w.mu.Unlock()
	for _, done := range finished {
		done()
	}
}

// stop fails every message, now and later. Those in a request are settled by
// their sender, as soon as it lets go of their bytes.
func (w *Writer) stop(cause error) {
	if w.stopped != nil {
		return
	}
	w.stopped = heldBack(cause)
	for _, t := range w.topics {
		w.failTopic(t, w.stopped)
	}
}

// earlier returns the earlier of two times, where zero means never.
func earlier(a, b time.Time) time.Time {
	if b.IsZero() || !a.IsZero() && a.Before(b) {
		return a
	}
	return b
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// sleep waits for a wakeup, for d to pass or for the Writer to close.
func (w *Writer) sleep(wakeup signal.Wakeup, timer *time.Timer, d time.Duration) {
	timer.Reset(d)
	select {
	case <-wakeup:
	case <-timer.C:
	case <-w.life.Done():
	}
}

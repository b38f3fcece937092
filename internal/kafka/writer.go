package kafka

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/signal"
)

var errWriterClosed = connect.Retriable(errors.New("the writer was closed before Kafka confirmed the record"))

// WriterOptions says what a [Writer] is used for.
type WriterOptions struct {
	TransactionalID string
	// SkipRejected lets a partition go on after a record that [IsRejected].
	SkipRejected bool
	// LargeRecords leaves a record's size limit to its topic, unless the user
	// set max.request.size. A record above that key's default is sent alone.
	LargeRecords bool
	// Trouble is told the cause while the writer retries, and nil once writes
	// go through again. It must not block.
	Trouble func(error)
	// CreateTopic is called when a topic with messages waiting does not exist,
	// at first use or because it was deleted. It is called again, after a
	// backoff, for as long as the topic is missing. An error that is not
	// retriable fails the topic's messages. If it is nil, messages wait for
	// someone else to create the topic.
	CreateTopic func(ctx context.Context, topic string) error
}

// Writer writes messages in order, idempotently and with acks=all, and retries
// passing faults until each message's Deadline. It is safe for concurrent use.
//
// Write puts messages in their partition's queue. A lane, one per broker, sends
// the head of each ready queue in one request and waits for the answer while
// the queues grow. A partition that lacks a leader, a producer id or a place in
// the transaction, or must back off, is parked until the preparer has seen to
// it. Lanes and the preparer are goroutines that end when there is no work.
type Writer struct {
	client   *Client
	settings ProducerSettings
	options  WriterOptions
	life     context.Context
	end      context.CancelFunc
	running  sync.WaitGroup // goroutines, and calls of Write that are not done

	maxRecordSize int

	mu          sync.Mutex
	topics      map[string]*outTopic
	lanes       map[int32]*lane
	outstanding int      // calls of Write
	hurried     bool     // since the last of them
	finished    []func() // to call once mu is released
	stopped     error    // why no message is taken any more
	producer    *producer
	txn         transaction
	preparer    preparer
	watch       watch
}

// write is one call of Write.
type write struct {
	unsettled int
	done      func()
	abandoned error // set when its Send is cancelled
}

// NewWriter returns a writer that connects on first use. It reaches brokers as
// c does; of p's connection settings it uses the client id and the timings.
func (c *Client) NewWriter(p *ProducerSettings, o WriterOptions) *Writer {
	w := &Writer{client: c, settings: p.filled(), options: o, topics: map[string]*outTopic{}, lanes: map[int32]*lane{}}
	if w.maxRecordSize = w.settings.MaxRequestSize; o.LargeRecords && !p.maxRequestSizeSet {
		w.maxRecordSize = largestRequest
	}
	w.life, w.end = context.WithCancel(context.Background())
	w.preparer.wake = make(chan struct{}, 1)
	w.preparer.topics = map[*outTopic]struct{}{}
	if o.TransactionalID != "" {
		w.txn = transaction{coordinator: c.coordinator(sarama.CoordinatorTransaction, o.TransactionalID), number: 1}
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
	w.enqueue(msgs, &write{done: done})
}

// Hurry stops all lingering until the next Write, for a caller that has no more to give for now.
func (w *Writer) Hurry() {
	if w.settings.linger == 0 {
		return
	}
	w.mu.Lock()
	defer w.unlock()
	w.hurried = true
	for _, l := range w.lanes {
		signal.Ring(l.wake)
	}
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
		err := interrupted(ctx, "Kafka")
		if errors.Is(err, context.DeadlineExceeded) {
			err = timedOut(err)
		}
		for i := range msgs {
			msgs[i].Result, msgs[i].Err = connect.Unsent, err
		}
		return err
	}
	done := make(chan struct{})
	call := &write{done: func() { close(done) }}
	w.enqueue(msgs, call)
	select {
	case <-done:
	case <-ctx.Done():
		w.mu.Lock()
		if errors.Is(ctx.Err(), context.Canceled) {
			call.abandoned = connect.Retriable(interrupted(ctx, "Kafka"))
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
	w.mu.Lock()
	w.stop(errWriterClosed)
	w.end()
	if w.watch.timer != nil {
		w.watch.timer.Stop()
	}
	w.unlock()
	w.running.Wait()
}

func (w *Writer) enqueue(msgs []Message, call *write) {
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
	w.outstanding, w.hurried = w.outstanding+1, false
	w.running.Add(1)

	var t *outTopic
	nowMillis := now.UnixMilli()
	for i := range msgs {
		m := &msgs[i]
		if t == nil || t.name != m.Topic {
			t = w.topic(m.Topic, now)
		}
		e := entry{msg: m, call: call, size: m.encodedSize(), millis: nowMillis}
		if !m.Time.IsZero() {
			e.millis = m.Time.UnixMilli()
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
	if e.call.unsettled--; e.call.unsettled == 0 {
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
// their lane, as soon as it lets go of their bytes.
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

// sleep waits for a signal, for d to pass or for the writer to close, with mu
// released.
func (w *Writer) sleep(wake chan struct{}, timer *time.Timer, d time.Duration) {
	w.unlock()
	timer.Reset(d)
	select {
	case <-wake:
	case <-timer.C:
	case <-w.life.Done():
	}
	w.mu.Lock()
}

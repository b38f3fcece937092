package source

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/plugin"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

const (
	// commitIfIdleFor ends an interval early. A source with flow control polls
	// nothing more until its earlier records are settled.
	commitIfIdleFor = 200 * time.Millisecond
	abortTimeout    = 2 * time.Second
	// largeTransaction is so many bytes that a quota may hold them up for long.
	largeTransaction = 64 << 10
)

// transactionCommitter commits whole polls together with their offsets, under
// exactly-once. A producer has one transaction at a time, so the settler's
// goroutine does the writing, while the poller polls ahead for the next.
type transactionCommitter struct {
	settings        transactionSettings
	deliveryTimeout deliveryTimeout
	offsets         OffsetStore
	window          *window
	throttle        *task.Throttle
	queue           *inflightQueue
	output          *currentWriter
	settler         *settler
	failures        *writeFailures
	life            *task.Lifetime
	report          *task.Reporter
	precommitter    connect.Precommitter // nil if the source has no records of its own
	topics          *topicPreparer

	// offsetsTaken says that Kafka has taken offsets from the current writer.
	offsetsTaken bool
	positions    positions
	batches      []*batch // of the open transaction
	awaited      int      // how many of those have their results
	// err fails this transaction and all after it.
	err      error
	errTopic string
}

// run commits and settles batches until the queue is closed.
func (c *transactionCommitter) run() {
	if c.settings.ownBoundaries {
		c.runOwnBoundaries()
		return
	}
	for b := c.queue.Pop(nil); b != nil; b = c.queue.Pop(nil) {
		var waited time.Duration
		if c.err == nil {
			waited = c.awaitThrottleEnd(b)
		}
		if c.err != nil {
			b.failAll(connect.Unsent, c.err)
			c.settler.settle(b)
			continue
		}
		size := c.writeUntilBoundary(b)
		c.report.Status.Await(task.AwaitingKafka)
		began := time.Now()
		c.commit(size.Bytes >= largeTransaction || c.throttle.IsRecent())
		c.window.observe(size.Bytes, waited+time.Since(began), waited > 0 || c.throttle.IsRecent())
		c.settleAll()
		c.report.Status.Clear(task.AwaitingKafka)
	}
}

func (c *transactionCommitter) settleAll() {
	for _, b := range c.batches {
		c.settler.settle(b)
	}
	clear(c.batches)
	c.batches, c.awaited = c.batches[:0], 0
}

// awaitThrottleEnd keeps a known throttle out of the next transaction's timeout,
// and returns how long it waited.
func (c *transactionCommitter) awaitThrottleEnd(first *batch) time.Duration {
	end := c.throttle.End()
	if time.Until(end) <= 0 {
		return 0
	}
	wait := max(time.Until(halfwayToDeadline(first, end)), 0)
	c.report.Status.Await(task.AwaitingKafka)
	defer c.report.Status.Clear(task.AwaitingKafka)
	if signal.Sleep(c.life.Draining(), wait); c.life.Draining().Err() != nil {
		c.markFailed("", connect.Retriable(errors.New("the task stopped while Kafka was throttling it")))
	}
	return wait
}

// writeUntilBoundary decides how large a transaction gets. With no interval, it
// takes the polls that are already waiting.
func (c *transactionCommitter) writeUntilBoundary(first *batch) (size task.Size) {
	until := time.Now().Add(min(c.settings.interval, c.settings.timeout/2))
	limit := c.queue.Budget().Half() // the rest is for polling ahead
	for b := first; b != nil; b = c.nextBefore(until) {
		if c.settings.interval > 0 {
			until = halfwayToDeadline(b, until)
		}
		if !b.incomplete {
			c.positions.advance(b, true)
		}
		c.batches = append(c.batches, b)
		c.output.write(b)
		if size = size.Plus(b.size()); b.incomplete || size.Reaches(limit) {
			break
		}
	}
	return size
}

// halfwayToDeadline brings until forward, so that b's records keep half of
// their time for the commit.
func halfwayToDeadline(b *batch, until time.Time) time.Time {
	for i := range b.msgs {
		if due := b.msgs[i].Deadline; !due.IsZero() {
			if half := b.polled.Add(due.Sub(b.polled) / 2); half.Before(until) {
				until = half
			}
		}
	}
	return until
}

func (c *transactionCommitter) nextBefore(until time.Time) *batch {
	wait := min(time.Until(until), commitIfIdleFor)
	if wait <= 0 {
		b, _ := c.queue.TryPop()
		return b
	}
	timer := time.NewTimer(wait)
	defer timer.Stop()
	return c.queue.Pop(timer.C)
}

// commit adds the offsets to the transaction and commits it. If that fails, so
// does every record in it.
//
// Tasks that start wait for every open transaction in their offsets topic. So if
// the records may be slow, the offsets are sent only once those are confirmed.
func (c *transactionCommitter) commit(recordsMayBeSlow bool) {
	changes, err := offsetsOf(c.positions.take())
	var offsets []producer.Message
	if err == nil && len(changes) > 0 {
		offsets, err = c.offsets.Messages(changes)
	}
	if err != nil {
		c.markFailed("", fmt.Errorf("storing offsets: %w", err))
	}
	switch {
	case c.precommitter != nil && c.offsetsTaken: // the offsets can share its records' requests
		c.awaitRecords()
		c.writeBookkeeping(offsets)
	case recordsMayBeSlow:
		c.awaitRecords()
		if c.err == nil {
			c.writeOffsets(offsets, c.output.writer.FlushNow)
		}
	default:
		c.writeOffsets(offsets, c.awaitRecords)
	}
	if c.precommitter != nil && !c.offsetsTaken {
		c.offsetsTaken = len(offsets) > 0
		c.writeBookkeeping(nil)
	}

	result := connect.Unsent
	if c.err == nil {
		if err := task.WithTimeout(c.life.Draining(), c.settings.timeout, c.output.writer.Commit); err != nil {
			result = connect.Unknown
			c.markFailed("", fmt.Errorf("committing a transaction: %w", err))
		}
	}
	if c.report.Counters.CountCommit(c.err); c.err != nil {
		c.abort(result)
	} else if len(changes) > 0 {
		c.offsets.Committed(changes)
	}
}

func (c *transactionCommitter) abort(result connect.Result) {
	c.failures.report(c.errTopic, c.err)
	if result == connect.Unsent && !errors.Is(c.err, kafka.ErrFenced) {
		// This only saves readers a wait: the next producer's start aborts too.
		_ = task.WithTimeout(c.life.Draining(), abortTimeout, c.output.writer.Abort)
	}
	for _, b := range c.batches {
		b.failAll(result, c.err)
	}
}

func (c *transactionCommitter) awaitRecords() {
	c.output.writer.FlushNow()
	for ; c.awaited < len(c.batches); c.awaited++ {
		c.settler.awaitResults(c.batches[c.awaited], c.markFailed)
	}
}

// writeBookkeeping adds the source's own records to a transaction whose polled
// records are acknowledged. A refusal only reopens the source, which may then do
// without them. It also fails the offsets that go along, whichever was at fault, so a
// session's first offsets go alone.
func (c *transactionCommitter) writeBookkeeping(offsets []producer.Message) {
	if c.err != nil {
		return
	}
	msgs, err := c.askPrecommitter()
	if err != nil {
		c.markFailed("", err)
		return
	}
	if len(msgs) == 0 {
		c.writeOffsets(offsets, c.output.writer.FlushNow)
		return
	}
	msgs = append(msgs, offsets...)
	c.write(msgs, c.output.writer.FlushNow)
	for i := range msgs {
		if m := &msgs[i]; m.Result != connect.Written {
			err := fmt.Errorf("adding the connector's own records and offsets to a transaction: %w", m.Err)
			if !errors.Is(err, kafka.ErrFenced) {
				err = connect.Retriable(err)
			}
			c.markFailed("", err)
		}
	}
}

func (c *transactionCommitter) askPrecommitter() ([]producer.Message, error) {
	polls := make([][]connect.Outcome, len(c.batches))
	for i, b := range c.batches {
		polls[i] = b.outcomes
	}
	ctx, cancel := context.WithTimeout(c.life.Draining(), c.settings.timeout/4)
	defer cancel()
	var records []connect.Record
	if err := plugin.Guard("BeforeCommit", func() error { records = c.precommitter.BeforeCommit(ctx, polls); return nil }); err != nil {
		return nil, err
	}
	return bookkeepingMessages(records, c.topics)
}

// write gives msgs to the writer, calls meanwhile, and waits for their results.
func (c *transactionCommitter) write(msgs []producer.Message, meanwhile func()) {
	written := signal.NewWakeup()
	if len(msgs) == 0 {
		written.Notify()
	} else {
		deadline := c.offsetsDeadline()
		for i := range msgs {
			msgs[i].Deadline = deadline
		}
		c.output.writer.Write(msgs, written.Notify)
	}
	meanwhile()
	<-written
}

func (c *transactionCommitter) writeOffsets(offsets []producer.Message, meanwhile func()) {
	c.write(offsets, meanwhile)
	for i := range offsets {
		if m := &offsets[i]; m.Result != connect.Written {
			c.markFailed(m.Topic, fmt.Errorf("storing offsets in topic %q: %w", m.Topic, m.Err))
		}
	}
}

// offsetsDeadline keeps offsets from holding records past their delivery
// timeout. Without one, they wait for as long as the records do.
func (c *transactionCommitter) offsetsDeadline() time.Time {
	oldest := c.batches[0]
	for i := range oldest.records {
		if r := &oldest.records[i]; !r.PositionOnly {
			return c.deliveryTimeout.deadline(r, oldest.polled)
		}
	}
	return c.deliveryTimeout.deadline(new(connect.Record), oldest.polled)
}

// markFailed keeps the transaction from committing, and keeps its most severe error.
func (c *transactionCommitter) markFailed(topic string, cause error) {
	// The broker fences a producer whose transaction it timed out, just as if it
	// had a successor. The owner check before the source reopens tells them apart.
	if errors.Is(cause, producer.ErrTransactionExpired) {
		cause = connect.Retriable(cause)
	}
	if severity(cause) > severity(c.err) {
		c.err, c.errTopic = cause, topic
	}
}

// severity puts a record's own error above that of the records it held back.
func severity(err error) int {
	switch {
	case err == nil:
		return 0
	case connect.IsRetriable(err):
		return 1
	case errors.As(err, new(*task.RecordError)):
		return 3
	default:
		return 2
	}
}

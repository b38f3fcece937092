package producer

import (
	"cmp"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
	"github.com/penstock-connect/penstock/internal/signal"
)

// recover does what [sendState.recover] decides after p.failure. Every retry of
// a batch starts here.
func (w *Writer) recover(p *partitionWriter, now time.Time) {
	r, producer := p.failure, p.send.producer
	var next action
	p.send, next = p.send.recover(w.transactional())
	if p.send.producer == nil && w.producer == producer {
		w.producer = nil // or schedule would give it back to p
	}
	switch {
	case p.failAfter != nil:
	case next == retryAtOnce:
		w.park(p)
	case next == retryLater:
		w.retryLater(p, r.err, now)
	case next == sendFewer:
		p.waitingSince = now
	case next == sendSmaller:
		p.topic.batchLimit, p.waitingSince = min(p.topic.batchLimit, r.size/2), now
	case next == sendPlain:
		p.topic.refusesCodecs, p.waitingSince = true, now
	case next == rejectFirst && p.queue.entries()[0].encoded:
		p.queue.entries()[0].decode, p.waitingSince = true, now
		if t := p.topic; r.forwarded && isTooLarge(kafka.CodeOf(r.err)) {
			t.refusedSize = min(cmp.Or(t.refusedSize, r.size), r.size)
		}
	case next == rejectFirst:
		w.rejectFirst(p, r.err, now)
	case next == failUncertain:
		w.fail(p, 0, connect.Retriable(fmt.Errorf("%v refused a batch that it may hold already: %w", p, r.err)))
	default:
		w.fail(p, 0, w.explainFencing(fmt.Errorf("write to %v: %w", p, kafka.ExplainWriteError(r.err)), now))
	}
}

func (w *Writer) retryLater(p *partitionWriter, cause error, now time.Time) {
	p.retry.note(fmt.Errorf("write to %v: %w", p, cause), &w.settings.Connection, now)
	p.topic.stale = true
	w.park(p)
}

func (w *Writer) rejectFirst(p *partitionWriter, cause error, now time.Time) {
	err := rejection{fmt.Errorf("%v refused a record: %w", p, cause)}
	if isTooLarge(kafka.CodeOf(cause)) {
		err = rejection{fmt.Errorf("a record of %d bytes is larger than topic %q takes: raise the topic's max.message.bytes: %w",
			recordbatch.HeaderSize+p.queue.entries()[0].size, p.topic.name, cause)}
	}
	w.settle(p.queue.entries()[0], p.send.failedResult(0), err)
	p.queue.dropFirst(1)
	p.send, p.waitingSince = p.send.withoutFirst(1), now
	if !w.options.SkipRejected {
		w.fail(p, 0, err)
	}
}

// retryState is the state of a run of failures.
type retryState struct {
	cause    error
	failures int
	since    time.Time
	due      time.Time
}

func (r *retryState) note(cause error, s *kafka.Settings, now time.Time) {
	if r.failures == 0 {
		r.since = now
	}
	r.failures++
	delay := s.RetryDelay(r.failures)
	if isStillCommitting(cause) {
		delay = signal.Backoff{First: time.Millisecond, Longest: delay}.Delay(r.failures)
	}
	r.cause, r.due = cause, now.Add(delay)
}

// isStillCommitting reports whether the coordinator is finishing the last
// transaction. That follows most commits, and takes milliseconds.
func isStillCommitting(err error) bool { return kafka.CodeOf(err) == sarama.ErrConcurrentTransactions }

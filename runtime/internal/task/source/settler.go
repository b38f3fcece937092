package source

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/runtime/internal/plugin"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

// settler waits for Kafka's answers, and tells the source each record's outcome
// in the order of the polls. One goroutine runs it.
type settler struct {
	source       connect.SourceTask
	queue        *inflightQueue
	window       *window
	throttle     *task.Throttle
	committer    *offsetCommitter
	output       *currentWriter
	tolerance    *task.Tolerance
	activeTopics *activeTopics
	life         *task.Lifetime
	report       *task.Reporter
	exactlyOnce  bool
}

// failureFunc is told why a record for a topic was not written.
type failureFunc func(topic string, cause error)

// run settles batches under at-least-once, until the queue is closed.
func (s *settler) run(onFailure failureFunc) {
	for b := s.queue.Pop(nil); b != nil; b = s.queue.Pop(nil) {
		s.report.Status.Await(task.AwaitingKafka)
		s.awaitResults(b, onFailure)
		s.window.observe(b.ahead, time.Since(b.polled), s.throttle.IsRecent())
		s.settle(b)
		s.report.Status.Clear(task.AwaitingKafka)
	}
}

// awaitResults waits for the writer and fills in b's outcomes. It calls onFailure
// for the writer's first retriable error, and for its first other error.
func (s *settler) awaitResults(b *batch, onFailure failureFunc) {
	<-b.written
	s.setOutcomes(b, onFailure)
}

func (s *settler) setOutcomes(b *batch, onFailure failureFunc) {
	s.handleRejected(b, onFailure)
	var retriableReported, fatalReported bool
	for i, e := range b.entries {
		outcome := &b.outcomes[i]
		switch e.disposition {
		case task.PositionOnly:
			outcome.Result = connect.Written
		case task.Filtered, task.Dropped:
			outcome.Result = connect.Skipped
		case task.Withheld:
			outcome.Result = connect.Unsent
		case task.Sent, task.DeadLettered:
			m := &b.msgs[e.message]
			if len(m.Parts) > 0 {
				s.settleParts(b, i, onFailure)
				continue
			}
			if m.Result == connect.Written {
				if e.disposition == task.Sent {
					outcome.Result, outcome.Topic, outcome.Partition, outcome.Offset = connect.Written, m.Topic, m.Partition, m.Offset
				} else {
					outcome.Result = connect.Skipped
				}
				continue
			}
			cause := s.setFailed(outcome, m, e.disposition)
			reported := &fatalReported
			if connect.IsRetriable(m.Err) {
				reported = &retriableReported
			}
			if !*reported {
				*reported = true
				onFailure(m.Topic, s.describe(cause, m, e.disposition))
			}
		}
	}
}

// setFailed fills in the outcome of a message that was not written, and returns its error.
func (*settler) setFailed(outcome *connect.Outcome, m *producer.Message, d task.Disposition) error {
	if outcome.Result = m.Result; d == task.DeadLettered {
		outcome.Err = fmt.Errorf("%w; nor could it be written to the dead-letter topic %q: %w", outcome.Err, m.Topic, m.Err)
	} else {
		outcome.Err = m.Err
	}
	return outcome.Err
}

func (s *settler) describe(cause error, m *producer.Message, d task.Disposition) error {
	switch {
	case d == task.DeadLettered:
		return cause
	case s.exactlyOnce && errors.Is(cause, kafka.ErrDenied):
		// The denial names its topic, which need not be m's.
		return fmt.Errorf("writing a transaction: %w", cause)
	default:
		return fmt.Errorf("writing to topic %q: %w", m.Topic, cause)
	}
}

// handleRejected applies errors.tolerance to the records that Kafka refused for
// their own fault, and waits for their dead letters.
func (s *settler) handleRejected(b *batch, onFailure failureFunc) {
	var letters []producer.Message
	var indexes []int32 // in b.msgs, of each letter
	for i := range b.entries {
		e := &b.entries[i]
		if e.disposition != task.Sent {
			continue
		}
		m := &b.msgs[e.message]
		if m.Result == connect.Written || len(m.Parts) > 0 || !producer.IsRejected(m.Err) {
			continue
		}
		disposition, err := s.tolerance.Handle(&b.records[i], m, task.NewWriteError(m.Topic, m.Err))
		if disposition == task.Withheld {
			onFailure(m.Topic, err)
			break // the task fails, and the other records keep the writer's results
		}
		if e.disposition, b.outcomes[i].Err = disposition, err; disposition == task.DeadLettered {
			letters, indexes = append(letters, *m), append(indexes, e.message)
		}
	}
	if len(letters) == 0 {
		return
	}
	s.output.writer.Write(letters, b.onWritten)
	s.output.writer.FlushNow()
	<-b.written
	for i, index := range indexes {
		b.msgs[index] = letters[i]
	}
}

// settle tells the source b's outcomes, passes its positions to the offset
// committer, and frees b.
func (s *settler) settle(b *batch) {
	s.reportOutcomes(b)
	show(s.report.Tap, b)
	s.life.FailOn(plugin.Guard("Settle", func() error { s.source.Settle(b.outcomes); return nil }))
	s.committer.add(b)
	if !b.released {
		s.queue.Release(b.size())
	}
	b.recycle()
}

// reportOutcomes counts b's outcomes, logs what was skipped and reports new topics.
func (s *settler) reportOutcomes(b *batch) {
	s.activeTopics.startBatch()
	for i, e := range b.entries {
		if !b.outcomes[i].Result.Done() || b.records[i].Bookkeeping {
			continue
		}
		switch e.disposition {
		case task.Sent:
			s.activeTopics.add(b.msgs[e.message].Topic)
		case task.Dropped, task.DeadLettered:
			s.tolerance.LogSkipped(s.tolerance.Excerpt(&b.records[i]), e.disposition, b.outcomes[i].Err)
		}
	}
	b.skipped = slices.DeleteFunc(b.skipped, func(part skippedPart) bool { return !b.outcomes[part.entry].Result.Done() })
	for _, part := range b.skipped {
		s.tolerance.LogSkipped(part.shown, part.disposition, part.cause)
	}
	var wrote bool
	s.report.Counters.Update(func(stats *task.Stats) {
		before := stats.Written
		countOutcomes(stats, b, time.Now())
		wrote = stats.Written > before
	})
	if wrote {
		s.report.Status.WriteSucceeded()
	}
}

func countOutcomes(s *task.Stats, b *batch, now time.Time) {
	s.ActiveBytes -= b.bytes
	// Records in a row often share their time, and are then observed together.
	var from time.Time
	var run uint64
	observe := func() { s.Latency.Observe(max(now.Sub(cmp.Or(from, b.polled)), 0), run) }
	skipped := b.skipped // in the order of their entries
	for i, e := range b.entries {
		r := &b.records[i]
		n := recordsIn(r)
		s.ActiveRecords -= n
		for ; len(skipped) > 0 && skipped[0].entry == i; skipped = skipped[1:] {
			if n--; skipped[0].disposition == task.Dropped {
				s.Dropped++
			} else {
				s.DeadLetters++
			}
		}
		switch {
		case r.PositionOnly || r.Bookkeeping:
		case !b.outcomes[i].Result.Done():
			s.Undelivered += n
		case e.disposition == task.Filtered:
			s.Filtered++
		case e.disposition == task.Dropped:
			s.Dropped++
		case e.disposition == task.DeadLettered:
			s.DeadLetters++
		default:
			s.Written += n
			s.BytesWritten += int64(messageSize(&b.msgs[e.message]))
			if r.Received != from { //nolint:staticcheck // the same time in another zone only ends the run early
				observe()
				from, run = r.Received, 0
			}
			run += uint64(n)
		}
	}
	observe()
}

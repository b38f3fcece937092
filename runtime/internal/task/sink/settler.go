package sink

import (
	"cmp"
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

// commitEvery is how many records bring a commit forward. With those in flight, it keeps
// what a crash repeats within what the Pub/Sub source remembers by default.
const commitEvery = 10_000

var errNoResult = errors.New("the sink did not say that it wrote the record")

// settler finishes batches in the order they were read.
type settler struct {
	queue     *task.InflightQueue[batch]
	progress  *progress
	tolerance *task.Tolerance
	letters   *deadLetters
	life      *task.Lifetime
	report    *task.Reporter
	// endDelivery is called when a record must be offered again.
	endDelivery func(cause error)
	// commitNow is nil for a sink whose commits cost it work.
	commitNow signal.Wakeup
	// inFlight ends when the sink is told to give its records up, and waiting when it is abandoned.
	inFlight, waiting context.Context

	// recovering says that the status has an earlier delivery's error, and this one has had none.
	recovering bool
}

func (s *settler) run() {
	s.recovering = s.report.Status.Has(task.Putting)
	uncommitted := 0
	for b := s.queue.Pop(nil); b != nil && s.awaitSink(b); b = s.queue.Pop(nil) {
		s.settle(b)
		s.show(b)
		s.progress.advance(b)
		if uncommitted += len(b.entries); uncommitted >= commitEvery {
			uncommitted = 0
			s.commitNow.Notify()
		}
		if s.recovering && !s.progress.isRetrying() {
			s.recovering = false
			s.report.Status.Clear(task.Putting)
		}
		size := b.size
		if !plugin.Crashed(b.putErr) { // or it may still use the records
			b.recycle()
		}
		s.queue.Release(size)
	}
}

func (s *settler) retry(cause error) {
	s.recovering = false
	s.endDelivery(cause)
}

func (s *settler) awaitSink(b *batch) bool {
	select {
	case <-b.done:
		return true
	default:
	}
	s.report.Status.Await(task.AwaitingSink)
	defer s.report.Status.Clear(task.AwaitingSink)
	return signal.Wait(s.waiting, b.done)
}

// tally counts what became of a batch's records.
type tally struct{ written, bytes, filtered, dropped, undelivered int64 }

// letter is a dead letter's record.
type letter struct {
	entry *entry
	from  kafka.TopicPartition
}

// settle decides which entries are finished.
func (s *settler) settle(b *batch) {
	var count tally
	var letters []letter
	var messages []producer.Message
	if b.putErr != nil && !connect.IsRetriable(b.putErr) {
		s.notWritten(b.putErr)
	}
	if plugin.Crashed(b.putErr) {
		b.records = make([]connect.SinkRecord, len(b.records)) // its results cannot be trusted
	}
	entries, records := b.entries, b.records
	for _, run := range b.runs {
		for i := range entries[:run.entries] {
			e := &entries[i]
			if e.isPut {
				s.takeResult(run.TopicPartition, e, &records[0], b.putErr != nil, &count)
				records = records[1:]
			}
			if e.failure == nil {
				continue
			}
			switch disposition, message := s.tolerance.HandleConsumed(run.TopicPartition, &e.consumed, e.failure); disposition {
			case task.Dropped:
				e.finished = true
				count.dropped++
				s.tolerance.LogSkipped(s.tolerance.ExcerptConsumed(&e.consumed), disposition, e.failure)
			case task.DeadLettered:
				letters, messages = append(letters, letter{e, run.TopicPartition}), append(messages, message)
			default:
				s.life.FailOn(e.failure)
			}
		}
		entries = entries[run.entries:]
	}
	if connect.IsRetriable(b.putErr) && count.undelivered > 0 {
		s.notWritten(b.putErr)
	}
	confirmed := s.writeLetters(letters, messages)
	s.report.Counters.Update(func(stats *task.Stats) {
		stats.Written += count.written
		stats.BytesWritten += count.bytes
		stats.Filtered += count.filtered
		stats.Dropped += count.dropped
		stats.Undelivered += count.undelivered
		stats.DeadLetters += confirmed
		stats.Sink.LettersSent += int64(len(letters))
		stats.Sink.LettersFailed += int64(len(letters)) - confirmed
		stats.ActiveRecords = max(stats.ActiveRecords-int64(len(b.entries)), 0)
		stats.ActiveBytes = max(stats.ActiveBytes-b.size.Bytes, 0)
		stats.Latency.Observe(time.Since(b.readAt), uint64(count.written))
	})
}

func (s *settler) takeResult(from kafka.TopicPartition, e *entry, r *connect.SinkRecord, putFailed bool, count *tally) {
	switch r.Result {
	case connect.Written:
		e.finished = true
		count.written++
		count.bytes += sizeOf(&e.consumed)
		return
	case connect.Skipped:
		e.finished = true
		count.filtered++
		return
	case connect.Refused:
		// An outage never diverts a record, whatever the sink calls it.
		cancelled := s.inFlight.Err() != nil && errors.Is(r.Err, s.inFlight.Err())
		if !connect.IsRetriable(r.Err) && !cancelled {
			e.failure = task.NewPutError(from.Topic, cmp.Or(r.Err, errors.New("it gave no reason")))
			return
		}
	}
	// The first record's cause will do, unless a later one fails the task.
	if count.undelivered++; !putFailed && (count.undelivered == 1 || r.Err != nil && !connect.IsRetriable(r.Err)) {
		s.notWritten(fmt.Errorf("offset %d of %v: %w", e.consumed.Offset, from, cmp.Or(r.Err, connect.Retriable(errNoResult))))
	}
}

// notWritten has records offered again, or fails the task.
func (s *settler) notWritten(cause error) {
	switch {
	case errors.Is(cause, errBusy), plugin.Interrupted(s.inFlight, cause): // the delivery is ending anyway
	case connect.IsRetriable(cause):
		s.retry(fmt.Errorf("the sink has not written a record, which will be offered again: %w", cause))
	default:
		s.life.FailOn(fmt.Errorf("the sink failed: %w", cause))
	}
}

// writeLetters finishes each record whose dead letter Kafka confirms, and counts them.
func (s *settler) writeLetters(letters []letter, messages []producer.Message) (confirmed int64) {
	if len(letters) == 0 {
		return 0
	}
	s.letters.write(s.inFlight, messages)
	for i, l := range letters {
		m := &messages[i]
		if l.entry.finished = m.Result == connect.Written; l.entry.finished {
			confirmed++
			s.tolerance.LogSkipped(s.tolerance.ExcerptConsumed(&l.entry.consumed), task.DeadLettered, l.entry.failure)
			continue
		}
		err := fmt.Errorf("writing offset %d of %v to the dead-letter topic %q: %w", l.entry.consumed.Offset, l.from, m.Topic, m.Err)
		switch {
		case s.inFlight.Err() != nil:
		case connect.IsRetriable(err):
			s.retry(err)
		default:
			s.life.FailOn(fmt.Errorf("%w; it is a dead letter because %v", err, l.entry.failure)) //nolint:errorlint // only the first is the cause
		}
	}
	return confirmed
}

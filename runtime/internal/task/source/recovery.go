package source

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

// writeFailure is a retriable error that left records unwritten.
type writeFailure struct {
	cause error
	topic string // "" if there is no topic to wait for
	since time.Time
}

// writeFailures passes a write failure from the poller or the settler to Run's
// goroutine, which recovers from it.
type writeFailures struct {
	life   *task.Lifetime
	status *task.StatusTracker
	wakeup signal.Wakeup
	first  atomic.Pointer[writeFailure]
}

// report says why a record was not written. A retriable error stops the polling,
// and any other fails the task.
func (f *writeFailures) report(topic string, cause error) {
	switch {
	case f.life.Draining().Err() != nil: // the task itself gave the record up
	case !connect.IsRetriable(cause):
		f.life.FailOn(cause)
	case f.first.Load() == nil:
		since := f.status.Earliest(task.Converting, task.Preparing, task.Writing, task.AwaitingKafka)
		f.first.CompareAndSwap(nil, &writeFailure{cause, topic, since})
		f.status.WriteFailed()
		f.wakeup.Notify()
	}
}

// pending returns the failure to recover from, or nil.
func (f *writeFailures) pending() *writeFailure { return f.first.Load() }

func (f *writeFailures) clear() { f.first.Store(nil) }

// outage spans write failures with no record written in between. If a cluster
// seems to be back and is not, the backoff keeps growing and the status keeps
// showing the error. Run's goroutine owns it.
type outage struct {
	last    *writeFailure
	since   time.Time
	written int64 // the task's count of written records, at the last failure
	backoff signal.Backoff
}

// recoverFrom waits until Kafka takes records again. The poller is stopped and
// the source paused. It returns errReopen if the source has to go back.
func (s *session) recoverFrom(failure *writeFailure) error {
	running, status, current := s.life.Running(), s.report.Status, s.parts.outage
	shownAs := task.FailedAgain
	if written := s.report.Counters.Stats().Written; current.last == nil || written != current.written {
		*current, shownAs = outage{since: failure.since, written: written}, task.Recovering
		status.Clear(task.FailedAgain)
	}
	current.last = failure
	s.report.Warn("records were not written, and go back to the source; polling stops for now", failure.cause)
	status.SetSince(shownAs, failure.cause, current.since)
	status.Clear(task.Converting) // left by a retry that was given up
	if !s.queue.AwaitEmpty(running) {
		return task.ErrStopped
	}
	current.written = s.report.Counters.Stats().Written
	s.output.close()
	if !s.report.BackOff(running, &current.backoff) {
		return task.ErrStopped
	}
	if failure.topic != "" {
		if err := s.retry(task.Recovering, func(ctx context.Context) error { return s.topics.checkWritable(ctx, failure.topic) }); err != nil {
			return err
		}
	}
	if s.settings.exactlyOnce() || s.committer.isBlocked() {
		// What was written must be committed first, or it would be written again.
		if err := s.report.Retry(running, task.CommittingOffsets, func() error { return s.committer.commitOnce(running) }); err != nil {
			return err
		}
		return errReopen
	}
	s.output.open()
	s.failures.clear()
	status.Recovered()
	return nil
}

// fence makes the session's writer the only one with the task's transactional ID.
// After any delay it first asks whether it still owns the task, so that a zombie
// never fences its successor.
func (s *session) fence(delayed bool) error {
	err := s.retry(task.Preparing, func(ctx context.Context) error {
		if delayed {
			if err := s.parts.checkOwner(ctx); err != nil {
				return err
			}
		}
		delayed = true
		if err := s.output.writer.InitTransactions(ctx); err != nil {
			return fmt.Errorf("starting transactions as %q: %w", s.settings.transactions.id, err)
		}
		return nil
	})
	if err == nil {
		err = s.retry(task.Preparing, s.parts.checkOwner)
	}
	if last := s.parts.outage.last; err != nil && last != nil && errors.Is(last.cause, kafka.ErrFenced) {
		return fmt.Errorf("%w: %w", kafka.ErrFenced, err)
	}
	return err
}

package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/runtime/internal/plugin"
)

// session is the life of one opened source.
type session struct {
	*Task
	// serving ends when the task is told to stop, or fails.
	serving     context.Context
	stopServing context.CancelFunc
	// draining outlives it, for as long as polled records may still be written.
	draining     context.Context
	stopDraining context.CancelFunc

	source       connect.SourceTask
	sourcePaused bool
	// writer changes only while the pump is stopped and the ledger is empty.
	writer     writer
	muteWriter func()
	gate       *pollGate
	topics     *topicPreparer
	notices    *notices
	ledger     *ledger
	keeper     *keeper
	pump       *pump
	settled    chan struct{} // closed when the settler has returned

	failure atomic.Pointer[error] // the first error that needs a person
	setback atomic.Pointer[setback]
}

var (
	errStopped    = errors.New("the task was stopped")
	errUnanswered = errors.New("the connector has not returned from a call")
)

func newSession(ctx context.Context, t *Task) *session {
	s := &session{Task: t, ledger: newLedger(budgetOf(t.spec.Producer.BufferMemory, t.exactlyOnce())), settled: make(chan struct{})}
	s.serving, s.stopServing = context.WithCancel(ctx)
	s.draining, s.stopDraining = context.WithCancel(context.WithoutCancel(ctx))
	s.gate, s.notices = newPollGate(), &notices{publish: t.opts.OnNotice}
	s.topics = newTopicPreparer(t.spec, t.opts.InternalTopics, t.kafka, s.gate, t.defaults.CreatesTopics, s.ledger.budget)
	s.keeper, s.pump = newKeeper(s), newPump(s)
	s.openWriter()
	return s
}

func (s *session) release() {
	s.stopServing()
	s.stopDraining()
	s.keeper.cancel()
	s.closeWriter()
	s.board.report(sourceSays, nil)
	s.notices.close()
}

// failOn fails the task unless err is nil. Once it is stopping, the error is
// only logged: the next run meets the same fault if it is still there.
func (s *session) failOn(err error) {
	switch {
	case err == nil || s.failure.Load() != nil:
	case s.serving.Err() == nil:
		s.failure.CompareAndSwap(nil, new(err))
		s.stopServing()
	default:
		s.warn("error while stopping", err)
	}
}

// explain returns why the session ends, given the error that a step gave up with.
func (s *session) explain(err error) error {
	if failure := s.failure.Load(); failure != nil {
		return *failure
	}
	if s.serving.Err() != nil {
		return errStopped
	}
	return err
}

func (s *session) openWriter() {
	muted := new(atomic.Bool)
	s.muteWriter = func() { muted.Store(true) }
	s.writer = s.kafka.newWriter(kafka.WriterOptions{
		TransactionalID: s.opts.TransactionalID,
		SkipRejected:    s.spec.Errors.Tolerate,
		LargeRecords:    s.defaults.LargeRecords,
		CreateTopic:     s.topics.createMissing,
		Trouble: func(cause error) {
			if !muted.Load() {
				s.board.report(writing, cause)
			}
		},
	})
}

func (s *session) closeWriter() {
	s.muteWriter()
	s.writer.Close()
	s.board.report(writing, nil)
}

// begin fences earlier runs, opens the source and starts the session's goroutines.
func (s *session) begin(reopened bool) error {
	if s.exactlyOnce() {
		if err := s.fence(reopened); err != nil {
			return err
		}
	}
	if err := s.ensureDeadLetterTopic(); err != nil {
		return err
	}
	attempt := patiently(s.serving, s.openSource)
	err := s.retry(s.serving, opening, func() error {
		if !s.awaitResume() {
			return errStopped
		}
		return attempt()
	})
	if err != nil {
		return fmt.Errorf("opening the source: %w", err)
	}
	s.showRecovery()
	s.open.Store(s)
	go s.keeper.run()
	go func() {
		defer close(s.settled)
		if s.exactlyOnce() {
			s.transact()
		} else {
			s.settleInOrder()
		}
	}()
	return nil
}

// awaitResume reports whether the task is to run, once it is not paused.
func (s *session) awaitResume() bool {
	for s.board.isPauseWanted() {
		s.board.report(opening, nil)
		s.board.report(recovering, nil)
		s.board.report(relapsed, nil)
		if !waitFor(s.serving, s.nudge) {
			return false
		}
	}
	return s.serving.Err() == nil
}

func (s *session) openSource(ctx context.Context) error {
	env := connect.Env{
		Connector: s.spec.Name, Task: s.opts.ID, Log: s.log, Offsets: s.opts.Offsets,
		Destination: s.spec.Destination, InternalTopics: s.opts.InternalTopics, ExactlyOnce: s.exactlyOnce(),
		Topics: s.topics, OnNotice: s.notices.set,
		Trouble: func(cause error) {
			if s.draining.Err() == nil {
				s.board.report(sourceSays, cause)
			}
		},
	}
	// Whoever comes second to claim an opened source has to close it.
	var claimed atomic.Bool
	var source connect.SourceTask
	err := s.callSource(s.serving, "Open", func() (err error) {
		if source, err = s.spec.Source.Instance.Open(ctx, env); err != nil {
			return err
		}
		if source == nil {
			return errors.New("the connector returned neither a task nor an error")
		}
		if claimed.Swap(true) {
			return s.closeSource(source, time.Now())
		}
		return nil
	})
	if claimed.Swap(true) {
		s.source = source
		s.topics.source, _ = source.(connect.TopicPreparer)
		return nil
	}
	return err
}

// callSource calls the plugin from Run's goroutine.
func (s *session) callSource(ctx context.Context, what string, call func() error) error {
	s.board.report(unanswered, errUnanswered)
	defer s.board.report(unanswered, nil)
	return plugin.Call(ctx, what, call)
}

// finish settles what was polled, stores offsets and closes the source. It
// returns why, or a panic that keeps the source from being reopened.
func (s *session) finish(why error) error {
	s.stopServing()
	limits := s.spec.Worker
	closeBy := time.Now().Add(limits.ShutdownTimeout).Add(limits.FlushTimeout)
	s.drain()
	if err := s.keeper.flushOnce(context.Background()); err != nil {
		s.warn("the last offsets were not stored, so some records may be written again", err)
	}
	s.keeper.stop()
	s.open.Store(nil)
	if err := s.closeSource(s.source, closeBy); errors.Is(why, errReopen) {
		return cmp.Or(err, why)
	}
	return why
}

func (s *session) drain() {
	ctx, cancel := context.WithTimeout(context.Background(), s.spec.Worker.ShutdownTimeout)
	defer cancel()
	if waitFor(ctx, s.pump.stopped) {
		s.pauseSource(ctx, true)
		s.ledger.awaitEmpty(ctx)
	}
	s.stopDraining()
	if !plugin.AwaitReturn(s.pump.stopped) {
		s.log.Warn("abandoning a call to the connector that ignores its context")
	}
	s.ledger.close()
	s.closeWriter()
	if !plugin.AwaitReturn(s.settled) {
		s.log.Warn("abandoning a call to the connector's Settle, which must not block")
	}
}

// closeSource returns an error only if the source may still be running.
func (s *session) closeSource(source connect.SourceTask, by time.Time) error {
	ctx, cancel := context.WithTimeout(context.Background(), max(time.Until(by), plugin.CancelGrace))
	defer cancel()
	err := plugin.Call(ctx, "Close", func() error { return source.Close(ctx) })
	if err != nil {
		s.warn("the source did not close cleanly", err)
	}
	if plugin.Crashed(err) {
		return err
	}
	return nil
}

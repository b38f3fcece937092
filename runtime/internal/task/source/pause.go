package source

import (
	"context"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

// run polls until the session has to end. The source is paused while the user
// wants that, and while the task recovers from a write failure.
func (s *session) run() error {
	for s.pollUntilInterrupted() {
		s.setSourcePaused(s.life.Running(), true)
		if err := s.awaitReadyToPoll(); err != nil {
			return err
		}
		s.setSourcePaused(s.life.Running(), false)
	}
	return task.ErrStopped
}

// pollUntilInterrupted returns true once the poller has stopped for a pause or a
// write failure, and false if the session is over.
func (s *session) pollUntilInterrupted() bool {
	running, status := s.life.Running(), s.report.Status
	if running.Err() != nil || s.failures.pending() != nil || !status.StartWorking() {
		return running.Err() == nil
	}
	ctx, cancel := context.WithCancel(running)
	defer cancel()
	s.poller.start(ctx)
	for !status.IsPauseWanted() && s.failures.pending() == nil {
		if !signal.Wait(running, s.parts.wakeup) {
			return false
		}
	}
	cancel()
	status.Await(task.AwaitingPlugin)
	defer status.Clear(task.AwaitingPlugin)
	return signal.Wait(running, s.poller.stopped()) && running.Err() == nil
}

// setSourcePaused keeps calls of Pause and Resume alternating. The poller is stopped.
func (s *session) setSourcePaused(ctx context.Context, pause bool) {
	pauser, ok := s.source.(connect.Pauser)
	if !ok || s.sourcePaused == pause {
		return
	}
	name, call := "Resume", pauser.Resume
	if s.sourcePaused = pause; pause {
		name, call = "Pause", pauser.Pause
	}
	s.life.FailOn(s.report.CallPlugin(ctx, name, func() error {
		return s.gate.betweenPolls(ctx, name, func() error { call(); return nil })
	}))
}

// awaitReadyToPoll returns nil once there is neither a pause nor a write failure.
func (s *session) awaitReadyToPoll() error {
	// An outage of a converter does not keep earlier records' offsets from Kafka.
	if failure := s.failures.pending(); failure == nil || task.IsConversionOutage(failure.cause) {
		s.commitBeforePause()
	}
	s.report.Status.StopWorking()
	for s.life.Running().Err() == nil {
		switch failure := s.failures.pending(); {
		case failure != nil:
			if err := s.recoverFrom(failure); err != nil {
				return err
			}
		case s.report.Status.IsPauseWanted():
			signal.Wait(s.life.Running(), s.parts.wakeup)
		default:
			return nil
		}
	}
	return task.ErrStopped
}

// commitBeforePause commits offsets before the task shows as paused. If Kafka is
// too slow for that, they are committed later as usual.
func (s *session) commitBeforePause() {
	ctx, cancel := context.WithTimeout(s.life.Running(), s.settings.shutdownTimeout)
	defer cancel()
	s.queue.AwaitEmpty(ctx)
	if err := s.committer.commitOnce(s.life.Running()); !connect.IsRetriable(err) {
		s.life.FailOn(err)
	}
}

// awaitResume keeps a paused task from opening its source. It returns false if
// the session stops first.
func (s *session) awaitResume() bool {
	status := s.report.Status
	for status.IsPauseWanted() {
		status.Clear(task.Opening)
		status.Clear(task.Recovering)
		status.Clear(task.FailedAgain)
		if !signal.Wait(s.life.Running(), s.parts.wakeup) {
			return false
		}
	}
	return s.life.Running().Err() == nil
}

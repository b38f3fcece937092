package task

import (
	"context"

	"github.com/penstock-connect/penstock/connect"
)

// serve pumps until the session has to end, holding the source during pauses
// and setbacks.
func (s *session) serve() error {
	for s.pumpUntilHeld() {
		s.pauseSource(s.serving, true)
		if err := s.hold(); err != nil {
			return err
		}
		s.pauseSource(s.serving, false)
	}
	return errStopped
}

// pauseSource keeps calls of Pause and Resume alternating. The pump is stopped.
func (s *session) pauseSource(ctx context.Context, pause bool) {
	pauser, ok := s.source.(connect.Pauser)
	if !ok || s.sourcePaused == pause {
		return
	}
	what, call := "Resume", pauser.Resume
	if s.sourcePaused = pause; pause {
		what, call = "Pause", pauser.Pause
	}
	s.failOn(s.callSource(ctx, what, func() error {
		return s.gate.betweenPolls(ctx, what, func() error { call(); return nil })
	}))
}

func (s *session) mustHold() bool { return s.board.isPauseWanted() || s.setback.Load() != nil }

// pumpUntilHeld returns true once the pump has stopped for a pause or a
// setback, and false if the session is over.
func (s *session) pumpUntilHeld() bool {
	if s.serving.Err() != nil || s.setback.Load() != nil || !s.board.startPumping() {
		return s.serving.Err() == nil
	}
	ctx, cancel := context.WithCancel(s.serving)
	defer cancel()
	s.pump.start(ctx)
	for !s.mustHold() {
		if !waitFor(s.serving, s.nudge) {
			return false
		}
	}
	cancel()
	s.board.report(unanswered, errUnanswered)
	defer s.board.report(unanswered, nil)
	return waitFor(s.serving, s.pump.stopped) && s.serving.Err() == nil
}

// hold returns nil when polling may go on.
func (s *session) hold() error {
	if s.setback.Load() == nil {
		s.flushForPause()
	}
	s.board.stopPumping()
	for s.serving.Err() == nil {
		switch setback := s.setback.Load(); {
		case setback != nil:
			if err := s.overcome(setback); err != nil {
				return err
			}
		case s.board.isPauseWanted():
			waitFor(s.serving, s.nudge)
		default:
			return nil
		}
	}
	return errStopped
}

// flushForPause lets a task that shows as paused have its offsets stored,
// unless Kafka is too slow for that; then they follow as usual.
func (s *session) flushForPause() {
	ctx, cancel := context.WithTimeout(s.serving, s.spec.Worker.ShutdownTimeout)
	defer cancel()
	s.ledger.awaitEmpty(ctx)
	if err := s.keeper.flushOnce(s.serving); !connect.IsRetriable(err) {
		s.failOn(err)
	}
}

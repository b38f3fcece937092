package task

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/signal"
)

// setback is a passing fault that left records unwritten.
type setback struct {
	cause error
	topic string // "" if no one topic is to blame
	since time.Time
}

// outage spans setbacks with no record written in between, so that a cluster
// which seems to be back, and is not, is neither hammered nor shown as well.
type outage struct {
	last    *setback
	since   time.Time
	written int64
	delay   signal.Backoff
}

// undelivered takes note of why a record was not written: a passing fault
// holds the task, and any other fails it.
func (s *session) undelivered(topic string, cause error) {
	switch {
	case s.draining.Err() != nil: // the task itself gave the record up
	case !connect.IsRetriable(cause):
		s.failOn(cause)
	case s.setback.Load() == nil:
		s.setback.CompareAndSwap(nil, &setback{cause, topic, s.board.earliest(preparing, writing, unconfirmed)})
		s.board.endProbation(false)
		s.nudge.ring()
	}
}

// overcome waits until Kafka takes records again. The pump is stopped and the
// source paused. It returns errReopen if the source has to go back.
func (s *session) overcome(sb *setback) error {
	shownAs := relapsed
	if written := s.Stats().Written; s.outage.last == nil || written != s.outage.written {
		s.outage, shownAs = outage{since: sb.since, written: written}, recovering
		s.board.report(relapsed, nil)
	}
	s.outage.last = sb
	s.warn("records were not written; polling stops until Kafka is back", sb.cause)
	s.board.reportSince(shownAs, sb.cause, s.outage.since)
	if !s.ledger.awaitEmpty(s.serving) {
		return errStopped
	}
	s.outage.written = s.Stats().Written
	s.closeWriter()
	if !s.backOff(s.serving, &s.outage.delay) {
		return errStopped
	}
	if err := s.awaitWritable(sb.topic); err != nil {
		return err
	}
	if s.exactlyOnce() || s.keeper.blocked() {
		// What was written must be stored first, or it would be written again.
		if err := s.retry(s.serving, storing, func() error { return s.keeper.flushOnce(s.serving) }); err != nil {
			return err
		}
		return errReopen
	}
	s.openWriter()
	s.setback.Store(nil)
	s.showRecovery()
	return nil
}

// showRecovery clears the outage from the status. After a relapse it takes a
// written record to do that.
func (s *session) showRecovery() {
	s.board.report(recovering, nil)
	s.board.startProbation()
}

func (s *session) awaitWritable(topic string) error {
	if topic == "" {
		return nil
	}
	return s.retry(s.serving, recovering, patiently(s.serving, func(ctx context.Context) error {
		return s.topics.checkWritable(ctx, topic)
	}))
}

// fence makes s.writer the only one with the task's transactional
// ID. After any delay it first asks whether it still owns the task, so that a
// zombie never fences its successor.
func (s *session) fence(delayed bool) error {
	checkOwner := s.opts.AfterFencing
	if checkOwner == nil {
		checkOwner = func(context.Context) error { return nil }
	}
	err := s.retry(s.serving, preparing, patiently(s.serving, func(ctx context.Context) error {
		if delayed {
			if err := checkOwner(ctx); err != nil {
				return err
			}
		}
		delayed = true
		if err := s.writer.InitTransactions(ctx); err != nil {
			return fmt.Errorf("starting transactions as %q: %w", s.opts.TransactionalID, err)
		}
		return nil
	}))
	if err == nil {
		err = s.retry(s.serving, preparing, patiently(s.serving, checkOwner))
	}
	if last := s.outage.last; err != nil && last != nil && errors.Is(last.cause, kafka.ErrFenced) {
		return fmt.Errorf("%w: %w", kafka.ErrFenced, err)
	}
	return err
}

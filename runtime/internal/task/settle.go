package task

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/runtime/internal/plugin"
)

var errUnconfirmed = errors.New("polled records have been neither confirmed nor refused by Kafka")

// settleInOrder is the settler under at-least-once.
func (s *session) settleInOrder() {
	for b := s.ledger.pop(nil); b != nil; b = s.ledger.pop(nil) {
		s.board.report(unconfirmed, errUnconfirmed)
		s.judge(b, s.undelivered)
		s.settle(b)
		s.board.report(unconfirmed, nil)
	}
}

// judge waits for the writer and fills in b's outcomes. It calls undelivered
// for the first passing fault that the writer met, and the first lasting one.
func (s *session) judge(b *batch, undelivered func(topic string, cause error)) {
	<-b.written
	s.divertRejected(b, undelivered)
	var passingTold, lastingTold bool
	for i, e := range b.entries {
		outcome := &b.outcomes[i]
		switch e.fate {
		case positionOnly:
			outcome.Result = connect.Written
		case filtered, dropped:
			outcome.Result = connect.Skipped
		case withheld:
			outcome.Result = connect.Unsent
		case sent, deadLettered:
			m := &b.msgs[e.message]
			outcome.Result = m.Result
			if m.Result == connect.Written {
				if e.fate == deadLettered {
					outcome.Result = connect.Skipped
				}
				continue
			}
			if e.fate == deadLettered {
				outcome.Err = fmt.Errorf("%w; nor could it be written to the dead-letter topic %q: %w", outcome.Err, m.Topic, m.Err)
			} else {
				outcome.Err = m.Err
			}
			told := &lastingTold
			if connect.IsRetriable(m.Err) {
				told = &passingTold
			}
			if !*told {
				*told = true
				undelivered(m.Topic, s.writeError(m, e.fate, outcome.Err))
			}
		}
	}
}

func (s *session) writeError(m *kafka.Message, f fate, cause error) error {
	if f == deadLettered {
		return cause
	}
	if s.exactlyOnce() && errors.Is(cause, kafka.ErrDenied) {
		// The denial names its topic, which need not be m's.
		return fmt.Errorf("writing a transaction: %w", cause)
	}
	return fmt.Errorf("writing to topic %q: %w", m.Topic, cause)
}

// divertRejected deals with the records that Kafka refused for their own fault,
// and waits for their dead letters.
func (s *session) divertRejected(b *batch, undelivered func(topic string, cause error)) {
	var letters []kafka.Message
	var places []int32
	for i := range b.entries {
		e := &b.entries[i]
		if e.fate != sent {
			continue
		}
		m := &b.msgs[e.message]
		if m.Result == connect.Written || !kafka.IsRejected(m.Err) {
			continue
		}
		fate, err := s.divert(&b.records[i], m, &recordFault{stage: stageProduce, topic: m.Topic, cause: m.Err})
		if fate == withheld {
			undelivered(m.Topic, err)
			break // the task fails, and the rest keep the writer's word
		}
		if e.fate, b.outcomes[i].Err = fate, err; fate == deadLettered {
			letters, places = append(letters, *m), append(places, e.message)
		}
	}
	if len(letters) == 0 {
		return
	}
	s.writer.Write(letters, b.onWritten)
	s.writer.Hurry()
	<-b.written
	for i, place := range places {
		b.msgs[place] = letters[i]
	}
}

// settle tells the source b's outcomes, moves positions, and frees b.
func (s *session) settle(b *batch) {
	s.tally(b)
	s.failOn(plugin.Guard("Settle", func() error { s.source.Settle(b.outcomes); return nil }))
	s.keeper.fold(b)
	s.ledger.release(b)
	b.recycle()
}

// tally counts b's outcomes, logs what was skipped and announces topics.
func (s *session) tally(b *batch) {
	if s.forget.Swap(false) {
		s.active.clear()
	}
	for i, e := range b.entries {
		if !b.outcomes[i].Result.Done() || b.records[i].Bookkeeping {
			continue
		}
		if e.fate == dropped || e.fate == deadLettered {
			s.logSkipped(&b.records[i], e.fate, b.outcomes[i].Err)
		} else if e.fate == sent && !s.active.isLast(b.msgs[e.message].Topic) {
			s.announce(b.msgs[e.message].Topic)
		}
	}
	var wrote bool
	s.count(func(stats *Stats) {
		before := stats.Written
		stats.add(b, time.Now())
		wrote = stats.Written > before
	})
	if wrote {
		s.board.endProbation(true)
	}
}

func (s *Stats) add(b *batch, now time.Time) {
	s.ActiveRecords -= int64(len(b.records))
	s.ActiveBytes -= b.bytes
	// Neighbours often share their time, and are then observed together.
	var from time.Time
	var run uint64
	observe := func() { s.Latency.observe(max(now.Sub(cmp.Or(from, b.polled)), 0), run) }
	for i, e := range b.entries {
		switch r := &b.records[i]; {
		case r.PositionOnly || r.Bookkeeping:
		case !b.outcomes[i].Result.Done():
			s.Undelivered++
		case e.fate == filtered:
			s.Filtered++
		case e.fate == dropped:
			s.Dropped++
		case e.fate == deadLettered:
			s.DeadLetters++
		default:
			s.Written++
			s.BytesWritten += int64(messageSize(&b.msgs[e.message]))
			if r.Received != from { //nolint:staticcheck // an unequal spelling only ends the run early
				observe()
				from, run = r.Received, 0
			}
			run++
		}
	}
	observe()
}

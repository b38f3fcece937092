package task

import (
	"errors"
	"fmt"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
)

const (
	// quietAfter ends an interval early. A source with flow control polls
	// nothing more until what it gave is settled.
	quietAfter   = 200 * time.Millisecond
	abortTimeout = 2 * time.Second
)

// transaction is a run of whole polls that commit together with their offsets.
// A producer has one at a time, so the settler does the writing, while the pump
// polls ahead for the next.
type transaction struct {
	*session
	timeout   time.Duration // after which the broker aborts one
	positions positions

	batches []*batch
	// fault spoils this transaction and all after it.
	fault      error
	faultTopic string
}

// transact is the settler under exactly-once.
func (s *session) transact() {
	tx := &transaction{session: s, timeout: s.spec.Producer.TransactionTimeout}
	for b := s.ledger.pop(nil); b != nil; b = s.ledger.pop(nil) {
		if tx.fault != nil {
			b.void(connect.Unsent, tx.fault)
			s.settle(b)
			continue
		}
		tx.gather(b)
		s.board.report(unconfirmed, errUnconfirmed)
		tx.end()
		for _, b := range tx.batches {
			s.settle(b)
		}
		s.board.report(unconfirmed, nil)
		clear(tx.batches)
		tx.batches = tx.batches[:0]
	}
}

// gather writes polls until a boundary. At poll boundaries it takes those that
// are already waiting. It leaves half the budget for polling ahead.
func (tx *transaction) gather(first *batch) {
	until := time.Now().Add(min(tx.spec.Source.TransactionInterval, tx.timeout/2))
	share := tx.ledger.budget.half()
	var taken load
	for b := first; b != nil; b = tx.nextBefore(until) {
		if tx.spec.Source.TransactionInterval > 0 {
			until = halfwayToDeadline(b, until)
		}
		if !b.cut {
			tx.positions.fold(b, true)
		}
		tx.batches = append(tx.batches, b)
		tx.write(b)
		if taken.add(b, 1); b.cut || taken.reaches(share) {
			return
		}
	}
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

func (tx *transaction) nextBefore(until time.Time) *batch {
	wait := min(time.Until(until), quietAfter)
	if wait <= 0 {
		b, _ := tx.ledger.tryPop()
		return b
	}
	timer := time.NewTimer(wait)
	defer timer.Stop()
	return tx.ledger.pop(timer.C)
}

// end commits, or else takes back every outcome.
func (tx *transaction) end() {
	changes, err := render(tx.positions.take())
	var offsets []kafka.Message
	if err == nil && len(changes) > 0 {
		offsets, err = tx.opts.Offsets.Messages(changes)
	}
	if err != nil {
		tx.spoil("", fmt.Errorf("storing offsets: %w", err))
	}
	tx.writeAndJudge(offsets)

	result := connect.Unsent
	if tx.fault == nil {
		if err := within(tx.draining, tx.timeout, tx.writer.Commit); err != nil {
			result = connect.Unknown
			tx.spoil("", fmt.Errorf("committing a transaction: %w", err))
		}
	}
	if tx.countCommit(tx.fault); tx.fault != nil {
		tx.giveUp(result)
	} else if len(changes) > 0 {
		tx.opts.Offsets.Committed(changes)
	}
}

func (tx *transaction) giveUp(result connect.Result) {
	tx.undelivered(tx.faultTopic, tx.fault)
	if result == connect.Unsent && !errors.Is(tx.fault, kafka.ErrFenced) {
		// This only spares readers a wait: the next producer's start aborts too.
		_ = within(tx.draining, abortTimeout, tx.writer.Abort)
	}
	for _, b := range tx.batches {
		b.void(result, tx.fault)
	}
}

// writeAndJudge adds the offsets and waits until nothing is outstanding.
func (tx *transaction) writeAndJudge(offsets []kafka.Message) {
	written := newBell()
	if len(offsets) == 0 {
		written.ring()
	} else {
		for i := range offsets {
			offsets[i].Deadline = tx.offsetsDeadline()
		}
		tx.writer.Write(offsets, written.ring)
	}
	tx.writer.Hurry()
	for _, b := range tx.batches {
		tx.judge(b, tx.spoil)
	}
	<-written
	for i := range offsets {
		if m := &offsets[i]; m.Result != connect.Written {
			tx.spoil(m.Topic, fmt.Errorf("storing offsets in topic %q: %w", m.Topic, m.Err))
		}
	}
}

// offsetsDeadline keeps offsets from holding records past their delivery
// timeout. Without one, they wait for as long as the records do.
func (tx *transaction) offsetsDeadline() time.Time {
	oldest := tx.batches[0]
	for i := range oldest.records {
		if r := &oldest.records[i]; !r.PositionOnly {
			return tx.deadline(r, oldest.polled)
		}
	}
	return tx.deadline(new(connect.Record), oldest.polled)
}

// spoil dooms the transaction, and keeps the most telling of its faults.
func (tx *transaction) spoil(topic string, cause error) {
	// The broker fences a producer whose transaction it timed out, just as if it
	// had a successor. The owner check before the source reopens tells them apart.
	if errors.Is(cause, kafka.ErrTransactionExpired) {
		cause = connect.Retriable(cause)
	}
	if gravity(cause) > gravity(tx.fault) {
		tx.fault, tx.faultTopic = cause, topic
	}
}

// gravity puts a record's own fault above that of the records it held back.
func gravity(err error) int {
	switch {
	case err == nil:
		return 0
	case connect.IsRetriable(err):
		return 1
	case errors.As(err, new(*recordFault)):
		return 3
	default:
		return 2
	}
}

// void gives all of b's records one outcome.
func (b *batch) void(result connect.Result, cause error) {
	for i := range b.outcomes {
		b.outcomes[i].Result, b.outcomes[i].Err = result, cause
	}
}

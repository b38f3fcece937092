package producer

import (
	"fmt"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
)

// phase says who acts next on a partition.
type phase uint8

const (
	idle     phase = iota // nobody: there is nothing to send
	parked                // the preparer
	ready                 // its sender, when its turn comes
	inFlight              // the broker: its batch is in a request
)

// partitionWriter is a Writer's state for one partition.
type partitionWriter struct {
	topic       *topicWriter
	id          int32
	leader      int32
	leaderEpoch int32
	phase       phase
	sender      *brokerSender // while ready or in flight

	queue        queue
	send         sendState
	waitingSince time.Time // when the queue began, or last moved
	transaction  int       // the number of the last transaction that it was added to
	retry        retryState

	failed    error // why it takes no more messages
	failAfter error // fails the queue once the request in flight has ended
}

func (p *partitionWriter) String() string {
	return kafka.TopicPartition{Topic: p.topic.name, Partition: p.id}.String()
}

func (p *partitionWriter) full() bool {
	return p.queue.bytes+recordbatch.HeaderSize >= p.topic.batchLimit
}

// nextBatch returns the state in which p would send now, and the batch's size.
func (p *partitionWriter) nextBatch() (_ sendState, bytes int) {
	entries := p.queue.entries()
	fit := len(entries)
	if p.send.batch == 0 && p.full() {
		room := p.topic.batchLimit - recordbatch.HeaderSize - entries[0].size // one record always goes
		for fit = 1; fit < len(entries) && entries[fit].size <= room; fit++ {
			room -= entries[fit].size
		}
	}
	send := p.send.withBatch(fit)
	return send, p.batchBytes(send.batch)
}

// batchBytes is the size of a batch of the first messages, before compression.
func (p *partitionWriter) batchBytes(records int) int {
	if records == p.queue.len() {
		return recordbatch.HeaderSize + p.queue.bytes
	}
	bytes := recordbatch.HeaderSize
	for _, e := range p.queue.entries()[:records] {
		bytes += e.size
	}
	return bytes
}

// schedule passes an idle partition to its leader's sender, or else to the preparer.
func (w *Writer) schedule(p *partitionWriter) {
	if p.queue.len() == 0 {
		return
	}
	if p.send.producer == nil {
		p.send = p.send.withProducer(w.producer)
	}
	if p.leader < 0 || p.send.producer == nil || p.transaction != w.txn.number {
		w.park(p)
		return
	}
	w.senderTo(p.leader).add(p)
}

// applyResult does what [sendState.next] decides after a request. Every retry
// of a batch starts here.
func (w *Writer) applyResult(p *partitionWriter, r produceResult, now time.Time) {
	p.phase, p.sender = idle, nil
	before := p.send
	after, next := before.next(r.outcome(p.retry.cause), w.transactional())
	p.send = after
	if after.producer == nil && w.producer == before.producer {
		w.producer = nil // or schedule would give it back to p
	}
	switch {
	case next == confirmBatch:
		w.confirm(p, before.batch, r.offset, now)
	case p.failAfter != nil:
	case next == retryAtOnce:
		w.park(p)
	case next == retryLater:
		w.retryLater(p, r.err, now)
	case next == sendFewer:
		p.waitingSince = now
	case next == sendSmaller:
		p.topic.batchLimit, p.waitingSince = min(p.topic.batchLimit, p.batchBytes(before.batch)/2), now
	case next == rejectFirst:
		w.rejectFirst(p, r.err, now)
	case next == failUncertain:
		w.fail(p, 0, connect.Retriable(fmt.Errorf("%v refused a batch that it may hold already: %w", p, r.err)))
	default:
		w.fail(p, 0, w.explainFencing(fmt.Errorf("write to %v: %w", p, kafka.ExplainWriteError(r.err)), now))
	}
	if p.failAfter != nil {
		w.fail(p, 0, p.failAfter)
	}
	if p.phase == idle {
		w.schedule(p)
	}
}

// confirm settles the first messages as written, starting at offset unless that is -1.
func (w *Writer) confirm(p *partitionWriter, records int, offset int64, now time.Time) {
	for _, e := range p.queue.entries()[:records] {
		e.msg.Partition, e.msg.Offset = p.id, offset
		if offset >= 0 {
			offset++
		}
		w.settle(e, connect.Written, nil)
	}
	p.queue.dropFirst(records)
	p.send, p.retry, p.waitingSince = p.send.withoutFirst(records), retryState{}, now
	w.watch.wrote = true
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
			p.batchBytes(1), p.topic.name, cause)}
	}
	w.settle(p.queue.entries()[0], p.send.failedResult(0), err)
	p.queue.dropFirst(1)
	p.send, p.waitingSince = p.send.withoutFirst(1), now
	if !w.options.SkipRejected {
		w.fail(p, 0, err)
	}
}

// fail fails the messages from index i on, and closes the partition to new ones.
func (w *Writer) fail(p *partitionWriter, i int, cause error) {
	cause = heldBack(cause)
	if p.failed == nil {
		p.failed = cause
	}
	switch {
	case p.phase != inFlight || i >= p.send.batch:
		after, kept := p.send.failFrom(i)
		for j, e := range p.queue.entries()[kept:] {
			w.settle(e, p.send.failedResult(kept+j), cause)
		}
		p.queue.dropFrom(kept)
		p.send = after
	case p.failAfter == nil:
		// The sender may still be reading these messages.
		p.failAfter = cause
		p.sender.interrupt()
	}
	w.failTransaction(cause)
}

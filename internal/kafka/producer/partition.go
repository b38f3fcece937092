package producer

import (
	"slices"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
)

// phase says who acts next on a partition.
type phase uint8

const (
	idle     phase = iota // nobody: there is nothing to send
	parked                // the preparer
	ready                 // its sender, when its turn comes; earlier batches may be in flight
	building              // its sender, which is putting a batch in a request
	inFlight              // the broker: nothing more can be sent until it answers
)

// rememberedFor is how long after its last answer a broker is trusted to know
// the producer. It forgets one by the age of its records, which in a copy can be
// great at once.
const rememberedFor = time.Second

// partitionWriter is a Writer's state for one partition.
type partitionWriter struct {
	topic       *topicWriter
	id          int32
	leader      int32
	leaderEpoch int32
	phase       phase
	sender      *brokerSender // unless idle or parked
	lastBroker  int32         // that it was scheduled for

	queue        queue
	send         sendState
	waitingSince time.Time // when the queue began, or last moved
	transaction  int       // the number of the last transaction that it was added to
	retry        retryState
	failure      produceResult // of the first batch that failed, until all are answered

	failed    error // why it takes no more messages
	failAfter error // fails the queue once the requests in flight have ended
}

func (p *partitionWriter) String() string {
	return kafka.TopicPartition{Topic: p.topic.name, Partition: p.id}.String()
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
	if p.leader != p.lastBroker {
		p.lastBroker, p.send.known = p.leader, false
	}
	w.senderTo(p.leader).add(p)
}

// applyResult takes the result of p's oldest batch in flight.
func (w *Writer) applyResult(p *partitionWriter, r produceResult, now time.Time) {
	var confirmed int
	if p.send, confirmed = p.send.answer(r.outcome(p.retry.cause)); confirmed > 0 {
		w.confirm(p, confirmed, r.offset, now)
	} else if p.send.failed == 1 {
		p.failure = r
	}
	if p.phase == ready && (p.send.failed > 0 || p.failAfter != nil) {
		p.phase = inFlight
		p.sender.ready = slices.DeleteFunc(p.sender.ready, func(other *partitionWriter) bool { return other == p })
	}
	if p.phase == inFlight {
		w.proceed(p, now)
	}
}

// proceed finds the next step for a partition whose phase is inFlight, whether or
// not any batch still is. All its batches in flight are on one connection.
func (w *Writer) proceed(p *partitionWriter, now time.Time) {
	if p.send.inFlight() > 0 {
		if p.leader == p.sender.broker && w.hasNextBatch(p) {
			p.sender.add(p)
		}
		return
	}
	p.phase, p.sender = idle, nil
	if p.send.failed > 0 {
		w.recover(p, now)
	}
	if cause := p.failAfter; cause != nil {
		w.fail(p, 0, cause)
	}
	if p.phase == idle {
		w.schedule(p)
	}
}

// confirm settles the first messages as written, starting at offset unless that is -1.
func (w *Writer) confirm(p *partitionWriter, messages int, offset int64, now time.Time) {
	for _, e := range p.queue.entries()[:messages] {
		e.msg.Partition, e.msg.Offset = p.id, offset
		if offset >= 0 {
			offset += int64(e.records)
		}
		w.settle(e, connect.Written, nil)
	}
	p.queue.dropFirst(messages)
	p.retry, p.waitingSince = retryState{}, now
	w.watch.wrote = true
}

// fail fails the messages from index i on, and closes the partition to new ones.
func (w *Writer) fail(p *partitionWriter, i int, cause error) {
	cause = heldBack(cause)
	if p.failed == nil {
		p.failed = cause
	}
	switch {
	case !p.send.isSent(i):
		after, kept := p.send.failFrom(i)
		for j, e := range p.queue.entries()[kept:] {
			w.settle(e, p.send.failedResult(kept+j), cause)
		}
		p.queue.dropFrom(kept)
		p.send = after
	case p.failAfter == nil:
		// The sender may still be reading these messages, and the broker may confirm them.
		p.failAfter = cause
		p.sender.interrupt()
	}
	w.failTransaction(cause)
}

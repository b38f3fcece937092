package kafka

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/connect"
)

// entry is a message in a queue.
type entry struct {
	msg    *Message
	call   *write
	size   int
	millis int64
}

// spareQueues lets busy partitions pass their arrays on, so that memory follows
// what is outstanding and not the number of partitions.
var spareQueues = sync.Pool{New: func() any { return new(entryQueue) }}

type entryQueue struct {
	entries []entry
	head    int
}

type partitionState uint8

const (
	resting  partitionState = iota // nothing to send
	parked                         // waits for the preparer
	ready                          // waits in its lane
	inFlight                       // its batch is in its lane's request
)

// outPartition is a Writer's queue for one partition.
type outPartition struct {
	topic       *outTopic
	id          int32
	leader      int32
	leaderEpoch int32
	state       partitionState
	lane        *lane // while ready or in flight

	queue        *entryQueue // nil when empty
	bytes        int
	waitingSince time.Time // when the queue began, or last moved

	producer *producer
	sequence int32 // of the first message in the queue
	joined   int   // the number of the last transaction that it was added to

	// The first batch messages have been sent as one batch. They are sent
	// again exactly so, which is how the broker knows a duplicate.
	batch, batchBytes int
	doubtful          int // this many of the first messages may be in Kafka
	mostRecords       int // limits batches while looking for a bad record; 0: no limit

	failed error // why it takes no more messages
	doom   error // fails the queue once the request in flight has ended
	retry
}

func (p *outPartition) String() string { return TopicPartition{p.topic.name, p.id}.String() }

func (p *outPartition) entries() []entry {
	if p.queue == nil {
		return nil
	}
	return p.queue.entries[p.queue.head:]
}

func (p *outPartition) len() int { return len(p.entries()) }

func (p *outPartition) full() bool { return p.bytes+batchOverhead >= p.topic.batchLimit }

func (p *outPartition) push(e entry) {
	if p.queue == nil {
		p.queue, _ = spareQueues.Get().(*entryQueue)
	}
	p.queue.entries = append(p.queue.entries, e)
	p.bytes += e.size
}

// settleRange settles and removes the messages from index from up to to, which
// are at one end of the queue.
func (w *Writer) settleRange(p *outPartition, from, to int, err error) {
	if from >= to {
		return
	}
	entries, q := p.entries(), p.queue
	for i := from; i < to; i++ {
		result := connect.Written
		if err != nil {
			if result = connect.Unsent; i < p.doubtful {
				result = connect.Unknown
			}
		}
		p.bytes -= entries[i].size
		w.settle(entries[i], result, err)
	}
	clear(entries[from:to])
	if from == 0 {
		q.head += to
		p.doubtful = max(p.doubtful-to, 0)
	} else {
		q.entries = q.entries[:q.head+from]
		p.doubtful = min(p.doubtful, from)
	}
	if left := p.len(); left <= q.head {
		copy(q.entries, q.entries[q.head:])
		clear(q.entries[q.head:])
		q.entries, q.head = q.entries[:left], 0
	}
	if len(q.entries) == 0 {
		p.queue = nil
		spareQueues.Put(q)
	}
}

// fail fails the messages from index i on and closes the partition to new ones.
// A batch that has been sent fails as a whole.
func (w *Writer) fail(p *outPartition, i int, cause error) {
	cause = heldBack(cause)
	if p.failed == nil {
		p.failed = cause
	}
	switch {
	case i >= p.batch:
		w.settleRange(p, i, p.len(), cause)
	case p.state != inFlight:
		p.batch = 0
		w.settleRange(p, 0, p.len(), cause)
	case p.doom == nil:
		p.doom = cause
		p.lane.interrupt()
	}
	w.spoilTransaction(cause)
}

// schedule sends a resting partition to its lane, or else to the preparer.
func (w *Writer) schedule(p *outPartition) {
	if p.len() == 0 {
		return
	}
	if p.producer == nil {
		p.producer, p.sequence = w.producer, 0
	}
	if p.leader < 0 || p.producer == nil || p.joined != w.txn.number {
		w.park(p)
		return
	}
	w.laneTo(p.leader).add(p)
}

// nextBatch returns the size of the batch that p would send now.
func (p *outPartition) nextBatch() (records, bytes int) {
	if p.batch > 0 {
		return p.batch, p.batchBytes
	}
	if !p.full() && p.mostRecords == 0 {
		return p.len(), p.bytes + batchOverhead
	}
	bytes = batchOverhead
	for _, e := range p.entries() {
		if records > 0 && (bytes+e.size > p.topic.batchLimit || records == p.mostRecords) {
			break
		}
		records, bytes = records+1, bytes+e.size
	}
	return records, bytes
}

// conclude acts on the outcome of p's batch. left says whether its bytes may
// have left this process.
func (w *Writer) conclude(p *outPartition, err error, left bool, now time.Time) {
	p.state, p.lane = resting, nil
	code := codeOf(err)
	if code == sarama.ErrDuplicateSequenceNumber {
		err = nil
	}
	if err != nil && left && !refusedOutright(code) {
		p.doubtful = max(p.doubtful, p.batch)
	}
	switch {
	case err == nil:
		w.confirm(p, now)
	case p.doom != nil:
	case errors.Is(err, context.Canceled):
		w.park(p) // interrupted for another partition's sake, or because the leader moved
	case blamesRecord(code):
		w.split(p, err, now)
	case !w.transactional() && lostTrack(code):
		w.changeProducer(p)
		w.retryLater(p, err, now)
	case connect.IsRetriable(err) && !lostTrack(code) && code != sarama.ErrTransactionAbortable:
		w.retryLater(p, err, now)
	default:
		w.fail(p, 0, w.explainFencing(fmt.Errorf("write to %v: %w", p, explainTopicFault(err)), now))
	}
	if p.doom != nil {
		w.fail(p, 0, p.doom)
	}
	if p.state == resting {
		w.schedule(p)
	}
}

func (w *Writer) confirm(p *outPartition, now time.Time) {
	w.settleRange(p, 0, p.batch, nil)
	p.sequence = int32((int64(p.sequence) + int64(p.batch)) & math.MaxInt32)
	if p.mostRecords *= 2; p.mostRecords > p.topic.batchLimit {
		p.mostRecords = 0
	}
	p.batch, p.retry, p.waitingSince = 0, retry{}, now
	w.watch.wrote = true
}

func (w *Writer) retryLater(p *outPartition, cause error, now time.Time) {
	p.note(fmt.Errorf("write to %v: %w", p, cause), &w.settings.Settings, now)
	p.topic.stale = true
	w.park(p)
}

// split handles a batch that was refused for what it holds: it halves the batch
// until the record at fault is alone.
func (w *Writer) split(p *outPartition, cause error, now time.Time) {
	records, bytes := p.batch, p.batchBytes
	p.batch, p.waitingSince = 0, now
	if p.doubtful > 0 {
		// An earlier try may have used these sequence numbers. Other records
		// under the same numbers would be taken for duplicates, and be lost.
		if w.transactional() {
			w.fail(p, 0, connect.Retriable(fmt.Errorf("%v refused a batch that it may hold already: %w", p, cause)))
			return
		}
		w.changeProducer(p)
	}
	tooLarge := codeOf(cause) == sarama.ErrMessageSizeTooLarge || codeOf(cause) == sarama.ErrMessageSetSizeTooLarge
	switch {
	case records > 1 && tooLarge:
		p.topic.batchLimit = min(p.topic.batchLimit, bytes/2)
		return
	case records > 1:
		p.mostRecords = records / 2
		return
	case tooLarge:
		cause = fmt.Errorf("a record of %d bytes is larger than topic %q takes: raise the topic's max.message.bytes: %w", bytes, p.topic.name, cause)
	default:
		cause = fmt.Errorf("%v refused a record: %w", p, cause)
	}
	w.settleRange(p, 0, 1, rejection{cause})
	if !w.options.SkipRejected {
		w.fail(p, 0, rejection{cause})
	}
}

// changeProducer makes p number its messages afresh, under a new producer id.
// That is safe, since all its earlier batches are confirmed.
func (w *Writer) changeProducer(p *outPartition) {
	if w.producer == p.producer {
		w.producer = nil
	}
	p.producer = nil
}

func blamesRecord(code sarama.KError) bool {
	return code == sarama.ErrMessageSizeTooLarge || code == sarama.ErrMessageSetSizeTooLarge ||
		code == sarama.ErrInvalidRecord || code == sarama.ErrInvalidTimestamp
}

// lostTrack reports whether the broker has forgotten the producer, as it does
// after a long quiet or when retention has removed its last batch.
func lostTrack(code sarama.KError) bool {
	return code == sarama.ErrUnknownProducerID || code == sarama.ErrOutOfOrderSequenceNumber ||
		code == sarama.ErrInvalidProducerIDMapping || code == sarama.ErrInvalidProducerEpoch
}

// refusedOutright reports whether the broker gives code only before it appends.
func refusedOutright(code sarama.KError) bool {
	sentinel := codeError{code: code}.sentinel()
	return blamesRecord(code) || lostTrack(code) || code == sarama.ErrNotEnoughReplicas ||
		errors.Is(sentinel, ErrDenied) || errors.Is(sentinel, ErrFenced)
}

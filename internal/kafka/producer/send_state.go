package producer

import (
	"math"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
)

// maxInFlight is how many of a producer's batches a broker remembers for each
// partition, and so how many it can recognize as duplicates.
const maxInFlight = 5

// producerID is an identity under which batches are numbered.
type producerID struct {
	id    int64
	epoch int16
}

// sealedBatch is a run of messages that has its sequence numbers. A retry sends
// exactly these again, which is how the broker recognizes a duplicate.
type sealedBatch struct {
	messages int
	records  int // more than messages, if some are encoded batches
	bytes    int // as the queue counts them
	codec    recordbatch.Codec
}

// sendState is what one partition has sent of its queue. It is a value, and its
// methods are pure functions that decide what follows each produce request.
// They keep two rules:
//
//   - No holes. A broker takes a batch only after the one before, provided that it
//     knows the producer. So a batch is sent alone until one has been confirmed.
//   - A message is Unsent only if Kafka cannot hold it. Otherwise it is Unknown.
//
// Answers come in the order of the requests. After a failure nothing is sent or
// confirmed until all are in, and then the first failure alone decides.
type sendState struct {
	producer *producerID // nil until the partition is given one
	sequence int32       // of the first record in the queue

	// batches cover the front of the queue. Of the sealed ones the first were sent,
	// and of those the first may have failed.
	batches              [maxInFlight]sealedBatch
	sealed, sent, failed int
	failure              outcomeKind // of the first that failed
	// known says that the leader has just confirmed a batch of this producer.
	known bool

	// maybeWritten is how many of the first messages Kafka may hold, unconfirmed.
	maybeWritten int
	// maxMessages limits batches during the search for an invalid record. 0 is no limit.
	maxMessages int
}

// outcome is how a produce request ended for one partition.
type outcome struct {
	kind outcomeKind
	// maybeAppended is false if the batch was never sent in full, or if the
	// broker refused it before appending.
	maybeAppended bool
}

type outcomeKind uint8

const (
	batchWritten    outcomeKind = iota
	requestCanceled             // by the writer, for another partition's sake or because the leader moved
	retriableError
	batchTooLarge
	invalidRecord
	codecRefused    // and the user did not ask for that codec
	unknownProducer // the broker no longer knows the producer's last sequence number
	fatalError
)

// action is what the writer must do after a failure.
type action uint8

const (
	retryAtOnce   action = iota // send the same batches again
	retryLater                  // the same, after a backoff and with fresh metadata
	sendFewer                   // seal new batches, within maxMessages
	sendSmaller                 // seal new batches of at most half the bytes
	sendPlain                   // seal new batches, without compression
	rejectFirst                 // remove the first message, which is at fault, or decode it if it is a batch
	failQueue                   // fail every message with the outcome's error
	failUncertain               // fail every message, with an error that a new Writer can retry
)

// maxMessagesLifted is the limit on messages at which the limit is dropped.
const maxMessagesLifted = 1 << 16

func (s sendState) inFlight() int { return s.sent - s.failed }

// maySend reports whether another batch may follow those in flight.
func (s sendState) maySend() bool {
	return s.sent == 0 || s.known && s.maxMessages == 0 && s.sent < maxInFlight
}

// sumOfFirst adds up the first n batches.
func (s sendState) sumOfFirst(n int) (sum sealedBatch) {
	for _, b := range s.batches[:n] {
		sum.messages, sum.records, sum.bytes = sum.messages+b.messages, sum.records+b.records, sum.bytes+b.bytes
	}
	return sum
}

// toResend returns the next batch, if it is sealed already.
func (s sendState) toResend() (sealedBatch, bool) {
	if s.sent < s.sealed {
		return s.batches[s.sent], true
	}
	return sealedBatch{}, false
}

// send records that b is sent next, and returns its first sequence number.
func (s sendState) send(b sealedBatch) (_ sendState, sequence int32) {
	sequence = s.sequenceAfter(s.sumOfFirst(s.sent).records)
	s.batches[s.sent] = b
	s.sent++
	s.sealed = max(s.sealed, s.sent)
	return s, sequence
}

// takeBack undoes the last send, whose batch never left. One that an earlier
// request carried stays sealed.
func (s sendState) takeBack(resent bool) sendState {
	if s.sent--; !resent {
		s.sealed = s.sent
	}
	return s
}

func (s sendState) sequenceAfter(records int) int32 {
	return int32((int64(s.sequence) + int64(records)) & math.MaxInt32)
}

// answer takes the outcome of the oldest batch in flight. It returns how many of
// the first messages are now Written, which the caller must remove.
func (s sendState) answer(o outcome) (_ sendState, confirmed int) {
	if s.failed == 0 && o.kind == batchWritten {
		first := s.batches[0]
		copy(s.batches[:], s.batches[1:])
		s.sequence, s.sealed, s.sent, s.known = s.sequenceAfter(first.records), s.sealed-1, s.sent-1, true
		if s.maxMessages *= 2; s.maxMessages >= maxMessagesLifted {
			s.maxMessages = 0
		}
		return s.withoutFirst(first.messages), first.messages
	}
	if s.failed == 0 {
		s.failure, s.known = o.kind, false
	}
	s.failed++
	if o.maybeAppended || o.kind == batchWritten {
		s.maybeWritten = max(s.maybeWritten, s.sumOfFirst(s.failed).messages)
	}
	return s, 0
}

// recover returns the state and the action that follow a failure, once nothing is
// in flight. If the new state has no producer, its old one must never be used
// again here.
func (s sendState) recover(transactional bool) (sendState, action) {
	s.sent, s.failed, s.known = 0, 0, false
	switch {
	case s.failure == requestCanceled:
		return s, retryAtOnce
	case s.failure == retriableError:
		return s, retryLater
	case s.failure == batchTooLarge, s.failure == invalidRecord, s.failure == codecRefused:
		return s.unseal(transactional)
	case s.failure == unknownProducer && !transactional:
		// Numbering afresh leaves no hole, since all earlier batches are confirmed.
		s.producer = nil
		return s, retryLater
	default:
		return s, failQueue
	}
}

// unseal follows a batch that was refused for what it holds. It halves the batch
// until the message at fault is alone.
func (s sendState) unseal(transactional bool) (sendState, action) {
	if s.maybeWritten > 0 {
		// An earlier try may have used these sequence numbers. Other records
		// under the same numbers would be taken for duplicates, and be lost.
		if transactional {
			return s, failUncertain
		}
		s.producer = nil
	}
	messages := s.batches[0].messages
	switch s.sealed = 0; {
	case s.failure == codecRefused:
		return s, sendPlain
	case messages == 1:
		return s, rejectFirst
	case s.failure == batchTooLarge:
		return s, sendSmaller
	default:
		s.maxMessages = messages / 2
		return s, sendFewer
	}
}

// withProducer starts the numbering under p, which must be new to the partition.
func (s sendState) withProducer(p *producerID) sendState {
	s.producer, s.sequence, s.known = p, 0, false
	return s
}

// failedResult is the result of the queue's i-th message, if it fails now.
func (s sendState) failedResult(i int) connect.Result {
	if i < s.maybeWritten {
		return connect.Unknown
	}
	return connect.Unsent
}

// withoutFirst follows the removal of the first n messages.
func (s sendState) withoutFirst(n int) sendState {
	s.maybeWritten = max(s.maybeWritten-n, 0)
	return s
}

// withFirstReplaced follows the decoding of the first message into n others.
// Nothing may be sealed.
func (s sendState) withFirstReplaced(n int) sendState {
	if s.maybeWritten > 0 {
		s.maybeWritten += n - 1
	}
	return s
}

// isSent reports whether the i-th message is in a batch that awaits an answer or recover.
func (s sendState) isSent(i int) bool { return i < s.sumOfFirst(s.sent).messages }

// failFrom gives up on the messages from the i-th on, which must not be sent, and
// returns how many stay in the queue. A sealed batch fails as a whole.
func (s sendState) failFrom(i int) (_ sendState, kept int) {
	for s.sealed > 0 && i < s.sumOfFirst(s.sealed).messages {
		s.sealed--
		i = min(i, s.sumOfFirst(s.sealed).messages)
	}
	s.maybeWritten = min(s.maybeWritten, i)
	return s, i
}

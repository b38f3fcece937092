package producer

import (
	"math"

	"github.com/penstock-connect/penstock/connect"
)

// producerID is an identity under which batches are numbered.
type producerID struct {
	id    int64
	epoch int16
}

// sendState is what one partition has sent of its queue. It is a value, and its
// methods are pure functions that decide what follows each produce request.
// They keep two rules:
//
//   - No holes. A message is sent only once all before it are written or rejected.
//   - A message is Unsent only if Kafka cannot hold it. Otherwise it is Unknown.
type sendState struct {
	producer *producerID // nil until the partition is given one
	sequence int32       // of the first message in the queue

	// This many of the first messages were sent as one batch. A retry sends
	// exactly that batch again, which is how the broker recognizes a duplicate.
	batch int
	// maybeWritten is how many of the first messages Kafka may hold, unconfirmed.
	maybeWritten int
	// maxRecords limits batches during the search for an invalid record. 0 is no limit.
	maxRecords int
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
	unknownProducer // the broker no longer knows the producer's last sequence number
	fatalError
)

// action is what the writer must do after an outcome.
type action uint8

const (
	confirmBatch  action = iota // remove the batch from the queue as Written
	retryAtOnce                 // send the same batch again
	retryLater                  // the same, after a backoff and with fresh metadata
	sendFewer                   // send a new batch, within maxRecords
	sendSmaller                 // send a new batch of at most half the bytes
	rejectFirst                 // remove the first message, which is at fault
	failQueue                   // fail every message with the outcome's error
	failUncertain               // fail every message, with an error that a new Writer can retry
)

// maxRecordsLifted is the limit on records at which the limit is dropped.
const maxRecordsLifted = 1 << 16

// next returns the state and the action that follow the outcome of s's batch.
// If the new state has no producer, its old one must never be used again here.
func (s sendState) next(o outcome, transactional bool) (sendState, action) {
	if o.kind == batchWritten {
		s.sequence = int32((int64(s.sequence) + int64(s.batch)) & math.MaxInt32)
		if s.batch, s.maxRecords = 0, 2*s.maxRecords; s.maxRecords >= maxRecordsLifted {
			s.maxRecords = 0
		}
		return s, confirmBatch
	}
	if o.maybeAppended {
		s.maybeWritten = max(s.maybeWritten, s.batch)
	}
	switch {
	case o.kind == requestCanceled:
		return s, retryAtOnce
	case o.kind == retriableError:
		return s, retryLater
	case o.kind == batchTooLarge, o.kind == invalidRecord:
		return s.split(o.kind, transactional)
	case o.kind == unknownProducer && !transactional:
		// Numbering afresh leaves no hole, since all earlier batches are confirmed.
		s.producer = nil
		return s, retryLater
	default:
		return s, failQueue
	}
}

// split follows a batch that was refused for what it holds. It halves the batch
// until the record at fault is alone.
func (s sendState) split(kind outcomeKind, transactional bool) (sendState, action) {
	if s.maybeWritten > 0 {
		// An earlier try may have used these sequence numbers. Other records
		// under the same numbers would be taken for duplicates, and be lost.
		if transactional {
			return s, failUncertain
		}
		s.producer = nil
	}
	records := s.batch
	switch s.batch = 0; {
	case records == 1:
		return s, rejectFirst
	case kind == batchTooLarge:
		return s, sendSmaller
	default:
		s.maxRecords = records / 2
		return s, sendFewer
	}
}

// withProducer starts the numbering under p, which must be new to the partition.
func (s sendState) withProducer(p *producerID) sendState {
	s.producer, s.sequence = p, 0
	return s
}

// withBatch records that a batch is being sent. available is how many messages
// fit in one.
func (s sendState) withBatch(available int) sendState {
	if s.batch == 0 {
		if s.batch = available; s.maxRecords > 0 {
			s.batch = min(available, s.maxRecords)
		}
	}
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

// failFrom gives up on the messages from the i-th on, and returns how many stay
// in the queue. A batch that has been sent fails as a whole.
func (s sendState) failFrom(i int) (_ sendState, kept int) {
	if i < s.batch {
		i, s.batch = 0, 0
	}
	s.maybeWritten = min(s.maybeWritten, i)
	return s, i
}

package producer

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
	"github.com/penstock-connect/penstock/internal/kafka/transport"
)

const (
	produceVersion = 9
	// Brokers with an older Produce, before Kafka 2.4, call an invalid record corrupt.
	invalidRecordVersion = 8
)

var spareRequests = sync.Pool{New: func() any { return &produceRequest{written: make(chan error, 1)} }}

// produceRequest is one request, from its messages to each batch's result. It
// is filled under the Writer's lock, and built and sent without it.
type produceRequest struct {
	batches []produceBatch
	entries []entry // of all the batches, in order; copied, since queues move
	limit   int     // on bytes, which the first batch may pass
	bytes   int

	began   time.Time
	pending transport.Pending
	written chan error // gets the result of the write
}

// produceResult is what became of one batch.
type produceResult struct {
	err     error
	offset  int64 // of its first record, or -1
	sent    bool  // the whole request may have reached the broker
	version int16 // of the broker's answer

	size          int // of the batch; before compression, unless it was forwarded
	forwarded     bool
	codecOptional bool // it was compressed only because its source was
}

func newRequest(limit int) *produceRequest {
	r, _ := spareRequests.Get().(*produceRequest)
	r.limit, r.bytes = limit, 0
	return r
}

func (r *produceRequest) recycle() {
	clear(r.batches)
	r.batches = r.batches[:0]
	spareRequests.Put(r)
}

// build builds batches until the request is full, which is early if they grew by
// a change of codec.
func (r *produceRequest) build(builder *recordbatch.Builder, settings *Settings) {
	entries := r.entries
	for i := range r.batches {
		b := &r.batches[i]
		own := entries[:b.sealed.messages]
		entries = entries[len(own):]
		if b.build(builder, own, settings); r.bytes > 0 && r.bytes+len(b.bytes) > r.limit {
			b.bytes = nil
			break
		}
		r.bytes += len(b.bytes)
	}
	clear(r.entries)
	r.entries = r.entries[:0]
}

func (r *produceRequest) encode(settings *Settings, transactionalID string) *kmsg.ProduceRequest {
	const allReplicas = -1
	request := &kmsg.ProduceRequest{Version: produceVersion, Acks: allReplicas, TimeoutMillis: int32(settings.Connection.RequestTimeout.Milliseconds())}
	if transactionalID != "" {
		request.TransactionID = &transactionalID
	}
	topicAt := map[string]int{}
	for i := range r.batches {
		b := &r.batches[i]
		at, listed := topicAt[b.name.Topic]
		if !listed {
			at, topicAt[b.name.Topic] = len(request.Topics), len(request.Topics)
			request.Topics = append(request.Topics, kmsg.ProduceRequestTopic{Topic: b.name.Topic})
		}
		topic := &request.Topics[at]
		topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: b.name.Partition, Records: b.bytes})
		b.bytes = nil // the builder is reused before the answer comes
		b.result = produceResult{offset: -1, size: b.size, forwarded: b.forwarded, codecOptional: b.sealed.codec != recordbatch.None && !settings.codecNamed}
	}
	return request
}

// readResults gives each batch its result. An error concerns them all.
func (r *produceRequest) readResults(response *kmsg.ProduceResponse, sent bool, err error) {
	byName := make(map[kafka.TopicPartition]*produceResult, len(r.batches))
	for i := range r.batches {
		result := &r.batches[i].result
		result.err, result.sent, result.version = cmp.Or(err, kafka.ErrIncomplete), sent, response.Version
		byName[r.batches[i].name] = result
	}
	if err != nil {
		return
	}
	for _, topic := range response.Topics {
		for i := range topic.Partitions {
			answer := &topic.Partitions[i]
			if result := byName[kafka.TopicPartition{Topic: topic.Topic, Partition: answer.Partition}]; result != nil {
				result.read(answer)
			}
		}
	}
}

func (r *produceResult) read(answer *kmsg.ProduceResponseTopicPartition) {
	detail := answer.ErrorMessage
	if len(answer.ErrorRecords) > 0 {
		detail = answer.ErrorRecords[0].ErrorMessage
	}
	if r.err = kafka.FromCode(sarama.KError(answer.ErrorCode), detail); r.err == nil {
		r.offset = max(answer.BaseOffset, -1)
	}
}

// outcome classifies the result. previous is the error of the try before, if any.
func (r produceResult) outcome(previous error) outcome {
	code := kafka.CodeOf(r.err)
	o := outcome{maybeAppended: r.sent && !refusedBeforeAppend(code)}
	switch {
	case r.err == nil, code == sarama.ErrDuplicateSequenceNumber:
		o.kind = batchWritten
	case errors.Is(r.err, context.Canceled):
		o.kind = requestCanceled
	case isTooLarge(code):
		o.kind = batchTooLarge
	case isInvalidRecord(code):
		o.kind = invalidRecord
	case code == sarama.ErrInvalidMessage && r.version < invalidRecordVersion && kafka.CodeOf(previous) == code:
		o.kind = invalidRecord // damage on the way does not happen twice in a row
	case r.codecOptional && (code == sarama.ErrUnsupportedCompressionType || code == sarama.ErrUnsupportedForMessageFormat):
		o.kind = codecRefused
	case isUnknownProducer(code):
		o.kind = unknownProducer
	case connect.IsRetriable(r.err) && code != sarama.ErrTransactionAbortable:
		o.kind = retriableError
	default:
		o.kind = fatalError
	}
	return o
}

func isTooLarge(code sarama.KError) bool {
	return code == sarama.ErrMessageSizeTooLarge || code == sarama.ErrMessageSetSizeTooLarge
}

func isInvalidRecord(code sarama.KError) bool {
	return code == sarama.ErrInvalidRecord || code == sarama.ErrInvalidTimestamp
}

// isUnknownProducer reports whether the broker has forgotten the producer, as it
// does after a long idle time or when retention has removed its last batch.
func isUnknownProducer(code sarama.KError) bool {
	return code == sarama.ErrUnknownProducerID || code == sarama.ErrOutOfOrderSequenceNumber ||
		code == sarama.ErrInvalidProducerIDMapping || code == sarama.ErrInvalidProducerEpoch
}

// refusedBeforeAppend reports whether the broker gives code only before it appends.
func refusedBeforeAppend(code sarama.KError) bool {
	switch err := kafka.FromCode(code, nil); {
	case isTooLarge(code), isInvalidRecord(code), isUnknownProducer(code), errors.Is(err, kafka.ErrDenied), errors.Is(err, kafka.ErrFenced):
		return true
	default:
		return code == sarama.ErrNotEnoughReplicas || code == sarama.ErrInvalidMessage ||
			code == sarama.ErrUnsupportedForMessageFormat || code == sarama.ErrUnsupportedCompressionType
	}
}

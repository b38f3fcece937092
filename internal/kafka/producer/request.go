package producer

import (
	"context"
	"errors"
	"fmt"
	"sync"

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

var spareRequests = sync.Pool{New: func() any { return new(produceRequest) }}

// produceRequest is one request, from its messages to each batch's result. It
// is filled under the Writer's lock and sent without it, and reuses its buffers.
type produceRequest struct {
	batches []produceBatch
	entries []entry // of all the batches, in order; copied, since queues move
	builder recordbatch.Builder
}

type produceBatch struct {
	partition *partitionWriter // only for use under the Writer's lock
	name      kafka.TopicPartition
	producer  recordbatch.Producer
	records   int
	result    produceResult
}

// produceResult is what became of one batch.
type produceResult struct {
	err     error
	offset  int64 // of its first record, or -1
	sent    bool  // the whole request may have reached the broker
	version int16 // of the broker's answer
}

func (r *produceRequest) add(p *partitionWriter, transactional bool) {
	producer := recordbatch.Producer{ID: p.send.producer.id, Epoch: p.send.producer.epoch, Sequence: p.send.sequence, Transactional: transactional}
	name := kafka.TopicPartition{Topic: p.topic.name, Partition: p.id}
	r.batches = append(r.batches, produceBatch{partition: p, name: name, producer: producer, records: p.send.batch})
	r.entries = append(r.entries, p.queue.entries()[:p.send.batch]...)
}

// recycle lets go of the callers' messages and offers the buffers for reuse.
func (r *produceRequest) recycle() {
	clear(r.batches)
	clear(r.entries)
	r.batches, r.entries = r.batches[:0], r.entries[:0]
	r.builder.Reset()
	spareRequests.Put(r)
}

// send sends the request and gives each batch its result. An error concerns
// them all.
func (r *produceRequest) send(ctx context.Context, cn *transport.Conn, settings *Settings, transactionalID string) (err error) {
	result := produceResult{offset: -1}
	request, err := r.encode(settings, transactionalID)
	var pending transport.Pending
	if err == nil {
		pending, err = cn.Send(ctx, request)
	}
	var response kmsg.ProduceResponse
	if result.sent = err == nil; result.sent { // a broker ignores a request that was cut short
		_, err = cn.Receive(ctx, pending, &response)
	}
	result.err, result.version = err, response.Version
	if err == nil {
		result.err = kafka.ErrIncomplete
	}
	byName := make(map[kafka.TopicPartition]*produceResult, len(r.batches))
	for i := range r.batches {
		b := &r.batches[i]
		b.result, byName[b.name] = result, &b.result
	}
	if err != nil {
		return err
	}
	for _, topic := range response.Topics {
		for i := range topic.Partitions {
			answer := &topic.Partitions[i]
			if result := byName[kafka.TopicPartition{Topic: topic.Topic, Partition: answer.Partition}]; result != nil {
				result.read(answer)
			}
		}
	}
	return nil
}

func (r *produceRequest) encode(settings *Settings, transactionalID string) (*kmsg.ProduceRequest, error) {
	const allReplicas = -1
	request := &kmsg.ProduceRequest{Version: produceVersion, Acks: allReplicas, TimeoutMillis: int32(settings.Connection.RequestTimeout.Milliseconds())}
	if transactionalID != "" {
		request.TransactionID = &transactionalID
	}
	topicAt, entries := map[string]int{}, r.entries
	for _, b := range r.batches {
		r.builder.Begin(settings.batchCompression())
		for _, e := range entries[:b.records] {
			r.builder.Add(e.millis, e.msg.Key, e.msg.Value, e.msg.Headers)
		}
		entries = entries[b.records:]
		encoded, err := r.builder.End()
		if err != nil {
			return nil, fmt.Errorf("compress a batch for %v: %w", b.name, err)
		}
		recordbatch.Stamp(encoded, b.producer)

		at, listed := topicAt[b.name.Topic]
		if !listed {
			at, topicAt[b.name.Topic] = len(request.Topics), len(request.Topics)
			request.Topics = append(request.Topics, kmsg.ProduceRequestTopic{Topic: b.name.Topic})
		}
		topic := &request.Topics[at]
		topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: b.name.Partition, Records: encoded})
	}
	return request, nil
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

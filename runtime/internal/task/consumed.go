package task

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
)

// Java's dead letters name these classes, and tools that read them expect both.
const (
	sinkTaskClass  = "org.apache.kafka.connect.sink.SinkTask"
	exceptionClass = "org.apache.kafka.connect.errors.DataException"
)

// NewPutError returns the error of a record that a sink refused.
func NewPutError(topic string, cause error) *RecordError {
	return &RecordError{stage: stagePut, topic: topic, class: sinkTaskClass, cause: cause}
}

// HandleConsumed is [Tolerance.Handle] for a sink's record. The dead letter holds the
// record as it was consumed.
func (t *Tolerance) HandleConsumed(from kafka.TopicPartition, r *recordbatch.Record, failure *RecordError) (Disposition, producer.Message) {
	t.report.Counters.Update(func(s *Stats) { s.Failures++ })
	failure.consumed, failure.origin = true, fmt.Sprintf("offset %d in partition %d", r.Offset, from.Partition)
	switch {
	case !t.policy.Tolerate:
		return Withheld, producer.Message{}
	case t.policy.DeadLetterTopic == "":
		return Dropped, producer.Message{}
	}
	letter := producer.Message{Topic: t.policy.DeadLetterTopic, Partition: -1, Key: r.Key, Value: r.Value, Headers: slices.Clip(r.Headers)}
	if r.Timestamp >= 0 {
		letter.Time = time.UnixMilli(r.Timestamp)
	}
	message := t.report.Redact(failure.cause.Error())
	for _, header := range [][2]string{
		{"topic", from.Topic}, {"partition", strconv.Itoa(int(from.Partition))}, {"offset", strconv.FormatInt(r.Offset, 10)},
		{"connector.name", t.connector}, {"task.id", strconv.Itoa(t.taskID)}, {"stage", failure.stage.name}, {"class.name", failure.class},
		{"exception.class.name", exceptionClass}, {"exception.message", message}, {"exception.stacktrace", exceptionClass + ": " + message},
	} {
		t.addContext(&letter, header[0], header[1])
	}
	return DeadLettered, letter
}

// ExcerptConsumed is [Tolerance.Excerpt] for a sink's record.
func (t *Tolerance) ExcerptConsumed(r *recordbatch.Record) Excerpt {
	return t.Excerpt(&connect.Record{Key: connect.Bytes(r.Key), Value: connect.Bytes(r.Value)})
}

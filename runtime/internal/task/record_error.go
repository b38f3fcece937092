package task

import (
	"fmt"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/runtime/internal/plugin"
)

// stage is where a record failed, by Java's name and in words.
type stage struct{ name, failure string }

var (
	stagePoll          = stage{"TASK_POLL", "could not be decoded by the connector"}
	stageTransform     = stage{"TRANSFORMATION", "could not be transformed"}
	stageHeader        = stage{"HEADER_CONVERTER", "could not be converted by header.converter"}
	stageKey           = stage{"KEY_CONVERTER", "could not be converted by key.converter"}
	stageValue         = stage{"VALUE_CONVERTER", "could not be converted by value.converter"}
	stageKeyDecoder    = stage{"KEY_DECODER", "could not be read by key.decoder"}
	stageValueDecoder  = stage{"VALUE_DECODER", "could not be read by value.decoder"}
	stageHeaderDecoder = stage{"HEADER_DECODER", "could not be read by header.decoder"}
	stageProduce       = stage{"KAFKA_PRODUCE", "cannot be written"}
	stagePut           = stage{"TASK_PUT", "was refused by the sink"}
)

func decoderStage(part connect.Part) stage {
	switch part {
	case connect.PartKey:
		return stageKeyDecoder
	case connect.PartValue:
		return stageValueDecoder
	}
	return stageHeaderDecoder
}

// RecordError says that a record is itself at fault. It is the only kind of
// error for which a record may be skipped. It wraps nothing, so that it is never
// taken for a retriable one.
type RecordError struct {
	stage        stage
	topic, class string
	cause        error
	// These say where the record came from, as JSON and in words.
	partition, offset, origin string
	// consumed says that the record was read from topic, by a sink.
	consumed bool
}

// NewWriteError returns the error of a record that Kafka cannot take.
func NewWriteError(topic string, cause error) *RecordError {
	return &RecordError{stage: stageProduce, topic: topic, cause: cause}
}

func (e *RecordError) Error() string {
	from := ""
	if e.origin != "" {
		from = " (from " + e.origin + ")"
	}
	if e.consumed {
		return fmt.Sprintf("the record at %s of topic %.300q %s: %v", e.origin, e.topic, e.stage.failure, e.cause)
	}
	return fmt.Sprintf("the record for topic %.300q%s %s: %v", e.topic, from, e.stage.failure, e.cause)
}

func (e *RecordError) setOrigin(at connect.Position) error {
	if at.Partition == nil {
		return nil
	}
	return plugin.Guard("Partition.Offset or Describe", func() error {
		e.partition, e.offset = renderFields(at.Partition.Key), renderFields(at.Partition.Offset(at))
		if e.origin = "source partition " + e.partition + ", offset " + e.offset; at.Partition.Describe != nil {
			e.origin = at.Partition.Describe(at)
		}
		return nil
	})
}

func renderFields(fields connect.Fields) string {
	out := []byte{'{'}
	for i, field := range fields {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(java.AppendJSONString(out, field.Name), ':')
		switch value := field.Value.(type) {
		case nil:
			out = append(out, "null"...)
		case string:
			out = java.AppendJSONString(out, value)
		default:
			out = fmt.Append(out, value)
		}
	}
	return string(append(out, '}'))
}

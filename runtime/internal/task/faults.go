package task

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/runtime/convert"
	"github.com/penstock-connect/penstock/runtime/internal/plugin"
)

// stage is where a record failed, by Java's name and in words.
type stage struct{ name, failure string }

var (
	stagePoll      = stage{"TASK_POLL", "could not be decoded by the connector"}
	stageTransform = stage{"TRANSFORMATION", "could not be transformed"}
	stageHeader    = stage{"HEADER_CONVERTER", "could not be converted by header.converter"}
	stageKey       = stage{"KEY_CONVERTER", "could not be converted by key.converter"}
	stageValue     = stage{"VALUE_CONVERTER", "could not be converted by value.converter"}
	stageProduce   = stage{"KAFKA_PRODUCE", "cannot be written"}
)

// maxShown bounds a piece of a record, or of an error, in a log or a header.
const maxShown = 1024

// recordFault is the record's own fault: the only kind that may be skipped.
type recordFault struct {
	stage        stage
	topic, class string
	cause        error
	// These say where the record came from, as JSON and in words.
	partition, offset, origin string
}

func (f *recordFault) Error() string {
	from := ""
	if f.origin != "" {
		from = " (from " + f.origin + ")"
	}
	return fmt.Sprintf("the record for topic %.300q%s %s: %v", f.topic, from, f.stage.failure, f.cause)
}

func (f *recordFault) locate(at connect.Position) error {
	if at.Partition == nil {
		return nil
	}
	return plugin.Guard("Partition.Offset or Describe", func() error {
		f.partition, f.offset = renderFields(at.Partition.Key), renderFields(at.Partition.Offset(at))
		if f.origin = "source partition " + f.partition + ", offset " + f.offset; at.Partition.Describe != nil {
			f.origin = at.Partition.Describe(at)
		}
		return nil
	})
}

// divert decides the fate of a record that met err. If that is deadLettered, m
// has become the dead letter. The error says what went wrong.
func (s *session) divert(r *connect.Record, m *kafka.Message, err error) (fate, error) {
	fault, ok := errors.AsType[*recordFault](err)
	if !ok {
		return withheld, err
	}
	s.count(func(s *Stats) { s.Failures++ })
	if err := fault.locate(r.Position); err != nil {
		return withheld, err
	}
	switch policy := s.spec.Errors; {
	case !policy.Tolerate || r.Bookkeeping:
		return withheld, fault
	case policy.DeadLetterTopic == "":
		return dropped, fault
	}
	*m = s.deadLetter(r, fault, m)
	return deadLettered, fault
}

// deadLetter holds r as it was polled. It has no timestamp or partition of its
// own, since those may be what is wrong with r.
func (s *session) deadLetter(r *connect.Record, fault *recordFault, failed *kafka.Message) kafka.Message {
	letter := kafka.Message{
		Topic: s.spec.Errors.DeadLetterTopic, Partition: -1, Deadline: failed.Deadline,
		Key: originalBytes(r.Key), Value: originalBytes(r.Value),
	}
	for _, h := range r.Headers {
		letter.Headers = append(letter.Headers, kafka.Header{Name: h.Name, Value: originalBytes(h.Value)})
	}
	add := func(name, value string) {
		if s.spec.Errors.ContextHeaders && value != "" {
			letter.Headers = append(letter.Headers, kafka.Header{Name: "__connect.errors." + name, Value: []byte(clip(value))})
		}
	}
	add("topic", fault.topic)
	if r.HasPartition {
		add("partition", strconv.Itoa(int(r.Partition)))
	}
	if !r.Time.IsZero() {
		add("timestamp", strconv.FormatInt(r.Time.UnixMilli(), 10))
	}
	add("source.record", fault.origin)
	add("source.partition", fault.partition)
	add("source.offset", fault.offset)
	add("connector.name", s.spec.Name)
	add("task.id", strconv.Itoa(s.opts.ID))
	add("stage", fault.stage.name)
	add("class.name", fault.class)
	add("exception.message", s.spec.Redact(fault.cause.Error()))
	return letter
}

// originalBytes returns bytes and text as they are, and other values as JSON,
// or failing that in any readable form.
func originalBytes(d connect.Data) []byte {
	if bytes, err := convert.PassThrough().Encode(context.Background(), new(connect.Conversion), d); err == nil {
		return bytes
	}
	json := convert.JSON()
	connect.Parse(json.Declare, map[string]string{"schemas.enable": "false", "replace.null.with.default": "false"}, nil)
	if bytes, err := json.Encode(context.Background(), new(connect.Conversion), d); err == nil {
		return bytes
	}
	return fmt.Appendf(nil, "%+v", d.Value)
}

func (s *session) logSkipped(r *connect.Record, f fate, cause error) {
	message, args := "dropped a record, as errors.tolerance=all asks", []any(nil)
	if f == deadLettered {
		message, args = "wrote a record to the dead-letter topic", []any{"topic", s.spec.Errors.DeadLetterTopic}
	}
	if s.spec.Errors.LogContents {
		show := func(d connect.Data) string { return clip(s.spec.Redact(string(originalBytes(d)))) }
		args = append(args, "key", show(r.Key), "value", show(r.Value))
	}
	s.warn(message, cause, args...)
}

func clip(text string) string {
	if len(text) <= maxShown {
		return text
	}
	return strings.ToValidUTF8(text[:maxShown], "") + "..."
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

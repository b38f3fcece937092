package task

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/runtime/convert"
	"github.com/penstock-connect/penstock/runtime/internal/spec"
)

// maxShown bounds a piece of a record, or of an error, in a log or a header.
const maxShown = 1024

// Disposition is what a task set out to do with a record.
type Disposition uint8

// Only Sent and DeadLettered records have a message.
const (
	Sent         Disposition = iota // its message is the record
	DeadLettered                    // its message is a dead letter
	Filtered                        // by a transform
	Dropped                         // under errors.tolerance=all
	PositionOnly                    // there is nothing to write
	Withheld                        // it goes back to where it came from
)

// Tolerance applies errors.tolerance and the settings that go with it. It is safe
// for concurrent use.
type Tolerance struct {
	policy    spec.ErrorPolicy
	connector string
	taskID    int
	report    *Reporter
}

// NewTolerance returns one task's Tolerance.
func NewTolerance(policy spec.ErrorPolicy, connector string, taskID int, report *Reporter) *Tolerance {
	return &Tolerance{policy: policy, connector: connector, taskID: taskID, report: report}
}

// Handle decides whether a record that met err is Withheld, Dropped or
// DeadLettered. In the last case, m has become the dead letter. The error says
// what went wrong.
func (t *Tolerance) Handle(r *connect.Record, m *producer.Message, err error) (Disposition, error) {
	failure, ok := errors.AsType[*RecordError](err)
	if !ok {
		return Withheld, err
	}
	if r.Encoded != nil { // only single records may be skipped
		return Withheld, fmt.Errorf("a whole batch for topic %.300q %s: %s", failure.topic, failure.stage.failure, failure.cause.Error())
	}
	t.report.Counters.Update(func(s *Stats) { s.Failures++ })
	if err := failure.setOrigin(r.Position); err != nil {
		return Withheld, err
	}
	switch {
	case !t.policy.Tolerate || r.Bookkeeping:
		return Withheld, failure
	case t.policy.DeadLetterTopic == "":
		return Dropped, failure
	}
	*m = t.deadLetter(r, failure, m)
	return DeadLettered, failure
}

// Excerpt is what the log may show of a record.
type Excerpt struct{ key, value string }

// Excerpt returns r's excerpt, which does not keep r's bytes in memory.
func (t *Tolerance) Excerpt(r *connect.Record) Excerpt {
	if !t.policy.LogContents {
		return Excerpt{}
	}
	show := func(d connect.Data) string { return clip(t.report.Redact(string(originalBytes(d)))) }
	return Excerpt{key: show(r.Key), value: show(r.Value)}
}

// LogSkipped logs a record that was Dropped or DeadLettered.
func (t *Tolerance) LogSkipped(r Excerpt, d Disposition, cause error) {
	message, args := "dropped a record, as errors.tolerance=all asks", []any(nil)
	if d == DeadLettered {
		message, args = "wrote a record to the dead-letter topic", []any{"topic", t.policy.DeadLetterTopic}
	}
	if t.policy.LogContents {
		args = append(args, "key", r.key, "value", r.value)
	}
	t.report.Warn(message, cause, args...)
}

// deadLetter holds r as it came in. It has no timestamp or partition of its own,
// since those may be what is wrong with r.
func (t *Tolerance) deadLetter(r *connect.Record, failure *RecordError, failed *producer.Message) producer.Message {
	letter := producer.Message{
		Topic: t.policy.DeadLetterTopic, Partition: -1, Deadline: failed.Deadline, Codec: failed.Codec,
		Key: originalBytes(r.Key), Value: originalBytes(r.Value),
	}
	for _, h := range r.Headers {
		letter.Headers = append(letter.Headers, producer.Header{Name: h.Name, Value: originalBytes(h.Value)})
	}
	add := func(name, value string) { t.addContext(&letter, name, value) }
	add("topic", failure.topic)
	if r.HasPartition {
		add("partition", strconv.Itoa(int(r.Partition)))
	}
	if !r.Time.IsZero() {
		add("timestamp", strconv.FormatInt(r.Time.UnixMilli(), 10))
	}
	add("source.record", failure.origin)
	add("source.partition", failure.partition)
	add("source.offset", failure.offset)
	add("connector.name", t.connector)
	add("task.id", strconv.Itoa(t.taskID))
	add("stage", failure.stage.name)
	add("class.name", failure.class)
	add("exception.message", t.report.Redact(failure.cause.Error()))
	if t.policy.ContextHeaders { // never clipped, since a replay reads it
		letter.Headers = append(letter.Headers, producer.Header{Name: ErrorHeaderPrefix + PolledHeader, Value: describePolled(r)})
	}
	return letter
}

func (t *Tolerance) addContext(letter *producer.Message, name, value string) {
	if t.policy.ContextHeaders && value != "" {
		letter.Headers = append(letter.Headers, producer.Header{Name: ErrorHeaderPrefix + name, Value: []byte(clip(value))})
	}
}

// originalBytes returns bytes and text as they are, and other values as JSON,
// or failing that in any readable form.
func originalBytes(d connect.Data) []byte {
	ctx, conversion := context.Background(), &connect.Conversion{Part: connect.PartValue}
	if bytes, err := convert.PassThrough().Encode(ctx, conversion, d); err == nil {
		return bytes
	}
	json := convert.JSON()
	connect.Parse(json.Declare, map[string]string{"schemas.enable": "false", "replace.null.with.default": "false"}, nil)
	if bytes, err := json.Encode(ctx, conversion, d); err == nil {
		return bytes
	}
	return fmt.Appendf(nil, "%+v", d.Value)
}

func clip(text string) string {
	if len(text) <= maxShown {
		return text
	}
	return strings.ToValidUTF8(text[:maxShown], "") + "..."
}

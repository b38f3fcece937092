package copier

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/microbatch"
	"github.com/penstock-connect/penstock/internal/kafka"
)

const fingerprintField = "fingerprint"

// Format is how a connector class writes its records and offsets.
type Format struct {
	// Schema is that of values and headers that are not null.
	Schema *connect.Schema
	// Key gives a source partition's key in the offset store.
	Key         func(kafka.TopicPartition) connect.Fields
	OffsetField string
	// LastCopied stores the last offset that was copied, not the next to read.
	LastCopied bool
	// TopicIDField is "" if the format has no room for the topic's id or a fingerprint.
	TopicIDField string
}

// shift is the next offset to read, less the stored one.
func (f *Format) shift() int64 {
	if f.LastCopied {
		return 1
	}
	return 0
}

func (f *Format) schemaOf(value []byte) *connect.Schema {
	if value == nil {
		return connect.OptionalBytes
	}
	return f.Schema
}

// render stores a position whose Index is the next offset and whose Label is the
// topic's id or, on brokers that have none, a fingerprint. Only the latter has a colon.
func (f *Format) render(at connect.Position) connect.Fields {
	fields := connect.Fields{{Name: f.OffsetField, Value: at.Index - f.shift()}}
	if f.TopicIDField != "" && at.Label != "" {
		name := f.TopicIDField
		if strings.Contains(at.Label, ":") {
			name = fingerprintField
		}
		fields = append(fields, connect.Field{Name: name, Value: at.Label})
	}
	return fields
}

// parse returns a negative Next for an offset that stands for none.
func (f *Format) parse(fields connect.Fields) (microbatch.Offset, error) {
	stored, ok := wholeNumber(fields.Get(f.OffsetField))
	if !ok || stored < 0 && !f.LastCopied || stored == math.MaxInt64 {
		return microbatch.Offset{}, fmt.Errorf("%q must be a whole number of 0 or more", f.OffsetField)
	}
	offset := microbatch.Offset{Next: stored}
	if stored >= 0 {
		offset.Next += f.shift()
	}
	if f.TopicIDField == "" {
		return offset, nil
	}
	for name, dst := range map[string]*string{f.TopicIDField: &offset.TopicID, fingerprintField: &offset.Fingerprint} {
		if value := fields.Get(name); value != nil {
			if *dst, ok = value.(string); !ok {
				return offset, fmt.Errorf("%q must be text, or be left out", name)
			}
		}
	}
	return offset, nil
}

func wholeNumber(value any) (int64, bool) {
	switch n := value.(type) {
	case int64:
		return n, true
	case int32:
		return int64(n), true
	case int:
		return int64(n), true
	}
	return 0, false
}

func (f *Format) keys(partitions []kafka.TopicPartition) []connect.Fields {
	keys := make([]connect.Fields, len(partitions))
	for i, tp := range partitions {
		keys[i] = f.Key(tp)
	}
	return keys
}

func (f *Format) parseKey(key connect.Fields) (kafka.TopicPartition, error) {
	topic, _ := key.Get("topic").(string)
	number, ok := wholeNumber(key.Get("partition"))
	if topic == "" || !ok || number < 0 || number > math.MaxInt32 {
		return kafka.TopicPartition{}, errors.New(`a source partition needs "topic", as text, and "partition", a whole number of 0 or more`)
	}
	tp := kafka.TopicPartition{Topic: topic, Partition: int32(number)}
	want := f.Key(tp)
	for _, field := range want {
		if text, isText := field.Value.(string); isText && key.Get(field.Name) != text {
			return tp, fmt.Errorf("the source partition of %v needs %q to be %q", tp, field.Name, text)
		}
	}
	for _, field := range key {
		if want.Get(field.Name) == nil {
			return tp, fmt.Errorf("the source partition of %v has the unknown member %.100q: remove it", tp, field.Name)
		}
	}
	return tp, nil
}

func (f *Format) parseNewOffset(fields connect.Fields) (microbatch.Offset, error) {
	offset, err := f.parse(fields)
	if err == nil && offset.Next < 0 {
		return offset, fmt.Errorf("%q must be 0 or more; null deletes an offset", f.OffsetField)
	}
	return offset, err
}

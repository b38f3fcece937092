package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/origin"
	"github.com/penstock-connect/penstock/connectors/kafka/microbatch"
	"github.com/penstock-connect/penstock/internal/kafka"
)

const fingerprintField = "fingerprint"

// dialect is how a connector class writes its records and offsets.
type dialect struct {
	schema *connect.Schema // of values and headers that are not null
	key    func(kafka.TopicPartition) connect.Fields
	// The stored offset is the next one to read, less behind.
	offsetField string
	behind      int64
	idField     string // holds the topic's id; "" for none
}

// render stores a position whose Index is the next offset and whose Label is the
// topic's id or, on brokers that have none, a fingerprint. Only the latter has a colon.
func (d *dialect) render(at connect.Position) connect.Fields {
	fields := connect.Fields{{Name: d.offsetField, Value: at.Index - d.behind}}
	if d.idField != "" && at.Label != "" {
		name := d.idField
		if strings.Contains(at.Label, ":") {
			name = fingerprintField
		}
		fields = append(fields, connect.Field{Name: name, Value: at.Label})
	}
	return fields
}

// parse returns a negative Next for an offset that stands for none.
func (d *dialect) parse(fields connect.Fields) (microbatch.Offset, error) {
	stored, ok := wholeNumber(fields.Get(d.offsetField))
	if !ok || stored < 0 && d.behind == 0 || stored == math.MaxInt64 {
		return microbatch.Offset{}, fmt.Errorf("%q must be a whole number of 0 or more", d.offsetField)
	}
	offset := microbatch.Offset{Next: stored}
	if stored >= 0 {
		offset.Next += d.behind
	}
	if d.idField == "" {
		return offset, nil
	}
	for name, dst := range map[string]*string{d.idField: &offset.TopicID, fingerprintField: &offset.Fingerprint} {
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

// storedOffsets is what the worker held for a task when it was opened.
type storedOffsets map[microbatch.TopicPartition]microbatch.Offset

func (s storedOffsets) Load(_ context.Context, partitions []microbatch.TopicPartition) (map[microbatch.TopicPartition]microbatch.Offset, error) {
	found := storedOffsets{}
	for _, tp := range partitions {
		if offset, ok := s[tp]; ok {
			found[tp] = offset
		}
	}
	return found, nil
}

func (storedOffsets) Save(context.Context, map[microbatch.TopicPartition]microbatch.Offset) error {
	return errors.New("only the worker stores a task's offsets")
}

func (e *engine) keys(partitions []kafka.TopicPartition) []connect.Fields {
	keys := make([]connect.Fields, len(partitions))
	for i, tp := range partitions {
		keys[i] = e.key(tp)
	}
	return keys
}

func (e *engine) readOffsets(ctx context.Context, env connect.Env, partitions []kafka.TopicPartition) (storedOffsets, error) {
	all, err := env.Offsets.Read(ctx, e.keys(partitions)...)
	if err != nil {
		return nil, err
	}
	stored := storedOffsets{}
	for i, fields := range all {
		if fields == nil {
			continue
		}
		offset, err := e.parse(fields)
		if err != nil {
			return nil, fmt.Errorf("the stored offset of %v is unusable: %w; stop the connector and change its offsets", partitions[i], err)
		}
		if offset.Next >= 0 {
			stored[microbatch.TopicPartition(partitions[i])] = offset
		}
	}
	return stored, nil
}

// AlterOffsets vets changes, and puts their keys in the order that is stored.
func (e *engine) AlterOffsets(ctx context.Context, env connect.Env, changes []connect.OffsetChange) error {
	forget := map[kafka.TopicPartition]int64{}
	set := map[kafka.TopicPartition]microbatch.Offset{}
	for i := range changes {
		change := &changes[i]
		if change.Partition.Get("mark") == startMark().Key.Get("mark") {
			continue
		}
		tp, err := e.parseKey(change.Partition)
		if change.Offset == nil { // anything may be deleted
			if err == nil {
				change.Partition, forget[tp] = e.key(tp), -1
			}
			continue
		}
		if err != nil {
			return err
		}
		if set[tp], err = e.parseNewOffset(change.Offset); err != nil {
			return fmt.Errorf("the offset of %v: %w", tp, err)
		}
		change.Partition = e.key(tp)
	}
	if len(set) > 0 && env.OnNotice != nil {
		env.Notice("offsets", e.describeDoubts(ctx, set))
	}
	if e.group == "" || len(forget) == 0 {
		return nil
	}
	// Otherwise the group's offsets would stand in for the deleted ones.
	client, release, err := origin.Connect(&e.client.Settings)
	if err != nil {
		return err
	}
	defer release()
	topics, err := client.Topics(ctx)
	if err == nil {
		present := existing(topics)
		maps.DeleteFunc(forget, func(tp kafka.TopicPartition, _ int64) bool { return !slices.Contains(present, tp) })
		err = client.CommitGroupOffsets(ctx, e.group, forget)
	}
	if err != nil {
		return fmt.Errorf("clearing the offsets of offsets.group.id: %w", err)
	}
	return nil
}

func (e *engine) parseKey(key connect.Fields) (kafka.TopicPartition, error) {
	topic, _ := key.Get("topic").(string)
	number, ok := wholeNumber(key.Get("partition"))
	if topic == "" || !ok || number < 0 || number > math.MaxInt32 {
		return kafka.TopicPartition{}, errors.New(`a source partition needs "topic", as text, and "partition", a whole number of 0 or more`)
	}
	tp := kafka.TopicPartition{Topic: topic, Partition: int32(number)}
	want := e.key(tp)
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

func (e *engine) parseNewOffset(fields connect.Fields) (microbatch.Offset, error) {
	offset, err := e.parse(fields)
	if err == nil && offset.Next < 0 {
		return offset, fmt.Errorf("%q must be 0 or more; null deletes an offset", e.offsetField)
	}
	return offset, err
}

// describeDoubts says which new offsets are likely to be mistakes, or returns "".
func (e *engine) describeDoubts(ctx context.Context, offsets map[kafka.TopicPartition]microbatch.Offset) string {
	var doubts []string
	var read []kafka.TopicPartition
	for _, tp := range sortPartitions(slices.Collect(maps.Keys(offsets))) {
		if selected, _ := e.selects(tp.Topic, nil); !selected || e.assigned != nil && !slices.Contains(e.assigned, tp) {
			doubts = append(doubts, fmt.Sprintf("the connector does not subscribe to %.300v, so that offset has no effect", tp))
		} else {
			read = append(read, tp)
		}
	}
	ranges, err := e.lookUpRanges(ctx, read)
	for _, tp := range read {
		switch log, exists := ranges[tp]; {
		case !exists && err != nil:
		case !exists:
			doubts = append(doubts, fmt.Sprintf("the source has no partition %.300v", tp))
		case log.replaces(offsets[tp]):
			doubts = append(doubts, fmt.Sprintf("the %s of %v is not its topic's, %s: leave it out", e.idField, tp, log.topicID))
		case offsets[tp].Next > log.end:
			doubts = append(doubts, fmt.Sprintf("%v would resume at offset %d, which is past the end of its log, %d", tp, offsets[tp].Next, log.end))
		case offsets[tp].Next < log.start:
			doubts = append(doubts, fmt.Sprintf("%v would resume at offset %d, which is before the start of its log, %d", tp, offsets[tp].Next, log.start))
		}
	}
	if more := len(doubts) - namesPerNotice; more > 0 {
		doubts = append(doubts[:namesPerNotice], fmt.Sprintf("%d more offsets are in doubt", more))
	}
	if err != nil {
		doubts = append(doubts, fmt.Sprintf("not all offsets could be checked against the source: %v", err))
	}
	return strings.Join(doubts, "; ")
}

func (e *engine) lookUpRanges(ctx context.Context, partitions []kafka.TopicPartition) (map[kafka.TopicPartition]logRange, error) {
	if len(partitions) == 0 {
		return nil, nil
	}
	// Offsets can be changed while the source is down.
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	source, release, err := origin.Connect(&e.client.Settings)
	if err != nil {
		return nil, err
	}
	defer release()
	return logRanges(ctx, source, partitions)
}

// Committed copies stored positions to offsets.group.id.
func (t *task) Committed(ctx context.Context, positions []connect.Position) {
	if t.group == "" {
		return
	}
	for _, at := range positions {
		if s := t.byPartition[at.Partition]; s != nil {
			t.uncopied[s.name] = at.Index
		}
	}
	err := t.link.source.CommitGroupOffsets(ctx, t.group, t.uncopied)
	if err == nil {
		clear(t.uncopied)
	} else if !t.groupFails {
		t.link.env.Log.Warn("Cannot commit to offsets.group.id, which must have no members; the copy goes on", "group", t.group, "cause", err)
	}
	t.groupFails = err != nil
}

package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/origin"
	"github.com/penstock-connect/penstock/connectors/kafka/microbatch"
	"github.com/penstock-connect/penstock/internal/kafka"
)

// dialect is how a connector class writes its records and offsets.
type dialect struct {
	schema *connect.Schema // of values and headers that are not null
	key    func(kafka.TopicPartition) connect.Fields
	// The stored offset is the next one to read, less behind.
	offsetField string
	behind      int64
	idField     string // holds the topic's id; "" for none
}

// render stores a position whose Index is the next offset and whose Label is the topic's id.
func (d *dialect) render(at connect.Position) connect.Fields {
	fields := connect.Fields{{Name: d.offsetField, Value: at.Index - d.behind}}
	if d.idField != "" && at.Label != "" {
		fields = append(fields, connect.Field{Name: d.idField, Value: at.Label})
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
	if id := fields.Get(d.idField); id != nil && d.idField != "" {
		if offset.TopicID, ok = id.(string); !ok {
			return offset, fmt.Errorf("%q must be text, or be left out", d.idField)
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
func (e *engine) AlterOffsets(ctx context.Context, _ connect.Env, changes []connect.OffsetChange) error {
	forget := map[kafka.TopicPartition]int64{}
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
		if err := e.checkOffset(change.Offset); err != nil {
			return fmt.Errorf("the offset of %v: %w", tp, err)
		}
		change.Partition = e.key(tp)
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

func (e *engine) checkOffset(fields connect.Fields) error {
	offset, err := e.parse(fields)
	if err == nil && offset.Next < 0 {
		return fmt.Errorf("%q must be 0 or more; null deletes an offset", e.offsetField)
	}
	return err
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

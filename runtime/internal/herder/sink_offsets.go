package herder

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/spec"
)

// A sink's offsets are its consumer group's, under these names.
const (
	topicField     = "kafka_topic"
	partitionField = "kafka_partition"
	offsetField    = "kafka_offset"
)

func (h *Herder) listSinkOffsets(ctx context.Context, sink *spec.Sink) (list []connect.OffsetChange, err error) {
	client, release, err := h.opts.Clients.Get(sink.OffsetsClient, h.log)
	if err != nil {
		return nil, err
	}
	defer release()
	offsets, err := admin.GroupOffsets(ctx, client, sink.Group)
	for _, tp := range slices.SortedFunc(maps.Keys(offsets), kafka.TopicPartition.Compare) {
		list = append(list, connect.OffsetChange{
			Partition: connect.Fields{{Name: partitionField, Value: int64(tp.Partition)}, {Name: topicField, Value: tp.Topic}},
			Offset:    connect.Fields{{Name: offsetField, Value: offsets[tp]}},
		})
	}
	return list, err
}

// alterSinkOffsets is [Herder.AlterOffsets] for a sink whose tasks have stopped.
func (h *Herder) alterSinkOffsets(ctx context.Context, loaded *spec.Connector, changes []connect.OffsetChange, reset bool) (altered Altered, err error) {
	if reset {
		if changes, err = h.listSinkOffsets(ctx, loaded.Sink); err != nil {
			return altered, err
		}
		for i := range changes {
			changes[i].Offset = nil
		}
	}
	set, deleted, err := parseSinkOffsets(changes)
	if err != nil {
		return altered, fmt.Errorf("%w: %w", ErrOffsetsRefused, err)
	}
	if altered, err = h.vetOffsets(ctx, loaded, h.offsetsOnDemand(loaded), changes); err != nil {
		return altered, err
	}
	client, release, err := h.opts.Clients.Get(loaded.Sink.OffsetsClient, h.log)
	if err != nil {
		return altered, err
	}
	defer release()
	// Kafka would take the other offsets, and refuse only that of a mistyped partition.
	for tp := range set {
		topic, err := client.Topic(ctx, tp.Topic)
		if errors.Is(err, kafka.ErrUnknownTopic) || err == nil && int(tp.Partition) >= len(topic.Partitions) {
			return altered, fmt.Errorf("%w: partition %v does not exist", ErrOffsetsRefused, tp)
		}
	}
	group := loaded.Sink.Group
	store := func() error {
		if reset {
			return admin.DeleteGroup(ctx, client, group)
		}
		if err := admin.CommitGroupOffsets(ctx, client, group, set); err != nil {
			return err
		}
		return admin.DeleteGroupOffsets(ctx, client, group, deleted)
	}
	// A task that has just stopped may still be leaving the group.
	var backoff signal.Backoff
	for err = store(); errors.Is(err, admin.ErrLiveGroup) && backoff.Failures() < 5 && backoff.Wait(ctx); {
		err = store()
	}
	if err != nil && !errors.Is(err, admin.ErrLiveGroup) {
		return altered, fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
	}
	return altered, err
}

func parseSinkOffsets(changes []connect.OffsetChange) (set map[kafka.TopicPartition]int64, deleted []kafka.TopicPartition, err error) {
	set = map[kafka.TopicPartition]int64{}
	for i, change := range changes {
		topic, _ := change.Partition.Get(topicField).(string)
		if err := kafka.CheckTopicName(topic); err != nil {
			return nil, nil, fmt.Errorf("offsets[%d].partition needs %s, the name of a topic: %w", i, topicField, err)
		}
		partition, ok := wholeNumber(change.Partition.Get(partitionField), math.MaxInt32)
		if !ok {
			return nil, nil, fmt.Errorf("offsets[%d].partition needs %s, a whole number from 0", i, partitionField)
		}
		tp := kafka.TopicPartition{Topic: topic, Partition: int32(partition)}
		if change.Offset == nil {
			deleted = append(deleted, tp)
		} else if set[tp], ok = wholeNumber(change.Offset.Get(offsetField), math.MaxInt64); !ok {
			return nil, nil, fmt.Errorf("offsets[%d].offset needs %s, a whole number from 0; to delete it, make the offset null", i, offsetField)
		}
	}
	return set, deleted, nil
}

// wholeNumber takes a number or its text, as Java does.
func wholeNumber(value any, most int64) (int64, bool) {
	n, err := strconv.ParseInt(fmt.Sprint(value), 10, 64)
	return n, err == nil && n >= 0 && n <= most
}

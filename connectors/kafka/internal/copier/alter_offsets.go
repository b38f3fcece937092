package copier

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/origin"
	"github.com/penstock-connect/penstock/connectors/kafka/microbatch"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
)

// AlterOffsets checks changes, and puts their keys in the order that is stored.
func (s *source) AlterOffsets(ctx context.Context, env connect.Env, changes []connect.OffsetChange) error {
	format := &s.settings.Format
	deleted := map[kafka.TopicPartition]int64{}
	set := map[kafka.TopicPartition]microbatch.Offset{}
	for i := range changes {
		change := &changes[i]
		if change.Partition.Get("mark") == firstStartMarker().Key.Get("mark") {
			continue
		}
		tp, err := format.parseKey(change.Partition)
		if change.Offset == nil { // anything may be deleted
			if err == nil {
				change.Partition, deleted[tp] = format.Key(tp), -1
			}
			continue
		}
		if err != nil {
			return err
		}
		if set[tp], err = format.parseNewOffset(change.Offset); err != nil {
			return fmt.Errorf("the offset of %v: %w", tp, err)
		}
		change.Partition = format.Key(tp)
	}
	if len(set) > 0 && env.OnNotice != nil {
		env.Notice("offsets", s.settings.offsetWarnings(ctx, set))
	}
	if s.settings.Group == "" || len(deleted) == 0 {
		return nil
	}
	return s.settings.clearGroupOffsets(ctx, deleted)
}

// clearGroupOffsets keeps the next first start from resuming at the group's offsets.
func (s *Settings) clearGroupOffsets(ctx context.Context, deleted map[kafka.TopicPartition]int64) error {
	client, release, err := origin.Connect(&s.Client.Connection)
	if err != nil {
		return err
	}
	defer release()
	topics, err := client.Topics(ctx)
	if err == nil {
		present := partitionsOf(topics)
		maps.DeleteFunc(deleted, func(tp kafka.TopicPartition, _ int64) bool { return !slices.Contains(present, tp) })
		err = admin.CommitGroupOffsets(ctx, client, s.Group, deleted)
	}
	if err != nil {
		return fmt.Errorf("clearing the offsets of offsets.group.id: %w", err)
	}
	return nil
}

// offsetWarnings says which new offsets are likely to be mistakes, or returns "".
func (s *Settings) offsetWarnings(ctx context.Context, offsets map[kafka.TopicPartition]microbatch.Offset) string {
	var warnings []string
	var read []kafka.TopicPartition
	for _, tp := range sortPartitions(slices.Collect(maps.Keys(offsets))) {
		if selected, _ := s.Selection.Includes(tp.Topic); !selected || s.Selection.Assigned != nil && !slices.Contains(s.Selection.Assigned, tp) {
			warnings = append(warnings, fmt.Sprintf("the connector does not subscribe to %.300v, so that offset has no effect", tp))
		} else {
			read = append(read, tp)
		}
	}
	ranges, err := s.lookUpRanges(ctx, read)
	for _, tp := range read {
		switch log, exists := ranges[tp]; {
		case !exists && err != nil:
		case !exists:
			warnings = append(warnings, fmt.Sprintf("the source has no partition %.300v", tp))
		case log.replaces(offsets[tp]):
			warnings = append(warnings, fmt.Sprintf("the %s of %v is not its topic's, %s: leave it out", s.Format.TopicIDField, tp, log.topicID))
		case offsets[tp].Next > log.end:
			warnings = append(warnings, fmt.Sprintf("%v would resume at offset %d, which is past the end of its log, %d", tp, offsets[tp].Next, log.end))
		case offsets[tp].Next < log.start:
			warnings = append(warnings, fmt.Sprintf("%v would resume at offset %d, which is before the start of its log, %d", tp, offsets[tp].Next, log.start))
		}
	}
	if more := len(warnings) - maxListed; more > 0 {
		warnings = append(warnings[:maxListed], fmt.Sprintf("%d more offsets have warnings", more))
	}
	if err != nil {
		warnings = append(warnings, fmt.Sprintf("not all offsets could be checked against the source: %v", err))
	}
	return strings.Join(warnings, "; ")
}

func (s *Settings) lookUpRanges(ctx context.Context, partitions []kafka.TopicPartition) (map[kafka.TopicPartition]logRange, error) {
	if len(partitions) == 0 {
		return nil, nil
	}
	// Offsets can be changed while the source is down.
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	source, release, err := origin.Connect(&s.Client.Connection)
	if err != nil {
		return nil, err
	}
	defer release()
	return logRanges(ctx, source, partitions)
}

package kafka

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/origin"
	"github.com/penstock-connect/penstock/internal/kafka"
)

// firstStart is where the partitions of a connector's first start begin. Plan
// settles that for all tasks at once, since a task alone cannot tell a first
// start from a partition that was added later.
type firstStart struct {
	offsets map[kafka.TopicPartition]int64
	// marked has a task store startMark, where no partition's offset is sure to
	// outlast the first start and show that it is over.
	marked bool
}

func startMark() *connect.Partition {
	return &connect.Partition{
		Key:    connect.Fields{{Name: "mark", Value: "first_start"}},
		Offset: func(connect.Position) connect.Fields { return connect.Fields{{Name: "done", Value: true}} },
	}
}

func (e *engine) resolveFirstStart(ctx context.Context, l *link, planned, present []kafka.TopicPartition) (*firstStart, error) {
	skips := e.start.all != kafka.Earliest || slices.Contains(slices.Collect(maps.Values(e.start.each)), kafka.Latest)
	if !skips && e.group == "" {
		return new(firstStart), nil
	}
	stored, err := l.env.Offsets.Read(ctx, append(e.keys(planned), startMark().Key)...)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(stored, func(offset connect.Fields) bool { return offset != nil }) {
		return new(firstStart), nil
	}
	var committed map[kafka.TopicPartition]int64
	if e.group != "" {
		if committed, err = l.source.GroupOffsets(ctx, e.group); err != nil {
			return nil, fmt.Errorf("reading offsets.group.id: %w", err)
		}
	}
	first := &firstStart{offsets: map[kafka.TopicPartition]int64{}}
	lookUp := map[kafka.TopicPartition]int64{}
	for _, tp := range present {
		given, named := e.start.each[tp]
		switch offset, ok := committed[tp]; {
		case named && given == kafka.Latest:
			lookUp[tp] = given
		case named:
		case ok && offset >= 0 && e.start.all < 0:
			first.offsets[tp] = offset
		case e.start.all != kafka.Earliest:
			lookUp[tp] = e.start.all
		}
	}
	found, err := origin.Resolve(ctx, l.source, lookUp, e.client.ReadCommitted())
	if err != nil {
		return nil, fmt.Errorf("resolving starting.offsets: %w", err)
	}
	maps.Copy(first.offsets, found)
	first.marked = skips && (e.match != nil || len(present) == 0)
	return first, nil
}

// taskStarts returns where partitions with no stored offset begin, unless at their earliest.
func (e *engine) taskStarts(ctx context.Context, source *kafka.Client, partitions []kafka.TopicPartition) (map[kafka.TopicPartition]int64, error) {
	starts := map[kafka.TopicPartition]int64{}
	if e.reset != nil {
		when := e.reset(time.Now())
		for _, tp := range partitions {
			starts[tp] = when
		}
		return origin.Resolve(ctx, source, starts, e.client.ReadCommitted())
	}
	planned, err := parseOffsets(cmp.Or(e.task[startsKey], "{}"))
	if err != nil {
		return nil, fmt.Errorf("%s%s: %w", taskPrefix, startsKey, err)
	}
	for _, tp := range partitions {
		if offset, given := e.start.each[tp]; given && offset >= 0 {
			starts[tp] = offset
		} else if offset, ok := planned[tp]; ok {
			starts[tp] = offset
		}
	}
	return starts, nil
}

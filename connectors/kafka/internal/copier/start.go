package copier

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
	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

// Start says where partitions with no stored offset begin, in the terms of ListOffsets.
type Start struct {
	// All applies on the connector's first start: Earliest, Latest or epoch milliseconds.
	All int64
	// Each overrides that with Earliest, Latest or an offset.
	Each map[kafka.TopicPartition]int64
	// Reset, if set, gives Latest or a time that applies at every start instead.
	Reset func(now time.Time) int64
}

// StartsLate names a setting under which the copy may lack the source's oldest
// records, or returns "".
func (s *Settings) StartsLate() string {
	switch {
	case s.Start.Reset != nil:
		return "auto.offset.reset"
	case s.Start.All != cluster.Earliest,
		slices.ContainsFunc(slices.Collect(maps.Values(s.Start.Each)), func(start int64) bool { return start != cluster.Earliest }):
		return "starting.offsets"
	case s.Group != "":
		return "offsets.group.id"
	default:
		return ""
	}
}

// firstStart is where the partitions of a connector's first start begin. Plan
// decides that for all tasks at once, since a task alone cannot tell a first
// start from a partition that was added later.
type firstStart struct {
	offsets map[kafka.TopicPartition]int64
	// needsMarker has a task store firstStartMarker. It shows that the first start
	// is over where no partition is sure to keep a stored offset.
	needsMarker bool
}

func firstStartMarker() *connect.Partition {
	return &connect.Partition{
		Key:    connect.Fields{{Name: "mark", Value: "first_start"}},
		Offset: func(connect.Position) connect.Fields { return connect.Fields{{Name: "done", Value: true}} },
	}
}

func resolveFirstStart(ctx context.Context, c *clusters, planned, present []kafka.TopicPartition) (*firstStart, error) {
	s := c.settings
	skips := s.Start.All != cluster.Earliest || slices.Contains(slices.Collect(maps.Values(s.Start.Each)), cluster.Latest)
	if !skips && s.Group == "" {
		return new(firstStart), nil
	}
	stored, err := c.env.Offsets.Read(ctx, append(s.Format.keys(planned), firstStartMarker().Key)...)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(stored, func(offset connect.Fields) bool { return offset != nil }) {
		return new(firstStart), nil
	}
	var committed map[kafka.TopicPartition]int64
	if s.Group != "" {
		if committed, err = admin.GroupOffsets(ctx, c.source, s.Group); err != nil {
			return nil, fmt.Errorf("reading offsets.group.id: %w", err)
		}
	}
	first := &firstStart{offsets: map[kafka.TopicPartition]int64{}}
	lookUp := map[kafka.TopicPartition]int64{}
	for _, tp := range present {
		given, named := s.Start.Each[tp]
		switch offset, ok := committed[tp]; {
		case named && given == cluster.Latest:
			lookUp[tp] = given
		case named:
		case ok && offset >= 0 && s.Start.All < 0:
			first.offsets[tp] = offset
		case s.Start.All != cluster.Earliest:
			lookUp[tp] = s.Start.All
		}
	}
	found, err := origin.Resolve(ctx, c.source, lookUp, s.Client.ReadCommitted())
	if err != nil {
		return nil, fmt.Errorf("resolving starting.offsets: %w", err)
	}
	maps.Copy(first.offsets, found)
	first.needsMarker = skips && (s.Selection.Match != nil || len(present) == 0)
	return first, nil
}

// taskStarts returns where partitions with no stored offset begin, unless at their earliest.
func (s *Settings) taskStarts(ctx context.Context, source *cluster.Client, partitions []kafka.TopicPartition) (map[kafka.TopicPartition]int64, error) {
	starts := map[kafka.TopicPartition]int64{}
	if s.Start.Reset != nil {
		when := s.Start.Reset(time.Now())
		for _, tp := range partitions {
			starts[tp] = when
		}
		return origin.Resolve(ctx, source, starts, s.Client.ReadCommitted())
	}
	planned, err := parseOffsets(cmp.Or(s.task[startsKey], "{}"))
	if err != nil {
		return nil, fmt.Errorf("%s%s: %w", taskPrefix, startsKey, err)
	}
	for _, tp := range partitions {
		if offset, given := s.Start.Each[tp]; given && offset >= 0 {
			starts[tp] = offset
		} else if offset, ok := planned[tp]; ok {
			starts[tp] = offset
		}
	}
	return starts, nil
}

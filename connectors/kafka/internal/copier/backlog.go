package copier

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/origin"
	"github.com/penstock-connect/penstock/connectors/kafka/microbatch"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

// logRange is what a source partition holds now.
type logRange struct {
	start, end int64 // end is the high watermark
	topicID    string
}

// logRanges leaves out partitions that do not exist. With an error come those that were found.
func logRanges(ctx context.Context, source *cluster.Client, partitions []kafka.TopicPartition) (map[kafka.TopicPartition]logRange, error) {
	found, err := source.TopicsNamed(ctx, topicNames(partitions))
	if err != nil {
		return nil, err
	}
	topics := map[string]cluster.Topic{}
	for _, topic := range found {
		topics[topic.Name] = topic
	}
	earliest, latest := map[kafka.TopicPartition]int64{}, map[kafka.TopicPartition]int64{}
	for _, tp := range partitions {
		if int(tp.Partition) < len(topics[tp.Topic].Partitions) {
			earliest[tp], latest[tp] = cluster.Earliest, cluster.Latest
		}
	}
	starts, startErr := source.ListOffsets(ctx, earliest, false)
	ends, endErr := source.ListOffsets(ctx, latest, false)
	ranges := map[kafka.TopicPartition]logRange{}
	for tp, end := range ends {
		if start, ok := starts[tp]; ok {
			ranges[tp] = logRange{start, end, topics[tp.Topic].ID}
		}
	}
	return ranges, cmp.Or(startErr, endErr)
}

// replaces reports whether the topic was made anew after an offset was stored.
func (r logRange) replaces(offset microbatch.Offset) bool {
	return offset.TopicID != "" && r.topicID != "" && offset.TopicID != r.topicID
}

// waiting counts the offsets that a task would read if it went on from offset.
func (r logRange) waiting(offset microbatch.Offset) int64 {
	if offset.Next > r.end || r.replaces(offset) { // the offset says nothing about this log
		return r.end - r.start
	}
	return r.end - max(offset.Next, r.start)
}

// MeasureBacklog reports the lag of a task that is not open.
func (s *source) MeasureBacklog(ctx context.Context, env connect.Env, report func(*connect.Metric, float64, ...string)) error {
	partitions, err := parsePartitions(s.settings.task[partitionsKey])
	if err != nil || len(partitions) == 0 {
		return err
	}
	stored, err := env.Offsets.Read(ctx, s.settings.Format.keys(partitions)...)
	if err != nil {
		return err
	}
	client, release, err := origin.Connect(&s.settings.Client.Connection)
	if err != nil {
		return err
	}
	defer release()
	ranges, failure := logRanges(ctx, client, partitions)
	if failure != nil {
		if len(ranges) == 0 {
			return fmt.Errorf("asking the source where its logs end: %w", failure)
		}
		// A partition with no leader keeps its last known range, and does not hide the others.
		for tp, last := range s.lastRanges {
			if _, found := ranges[tp]; !found {
				ranges[tp] = last
			}
		}
	}
	s.lastRanges = ranges
	offsets := storedOffsets{}
	var unstarted []kafka.TopicPartition
	for i, tp := range partitions {
		if _, exists := ranges[tp]; !exists {
			continue
		}
		switch offset, err := s.settings.Format.parse(stored[i]); {
		case stored[i] == nil || offset.Next < 0:
			unstarted = append(unstarted, tp)
		case err == nil: // after an unusable offset, the whole log counts
			offsets[microbatch.TopicPartition(tp)] = offset
		}
	}
	starts, err := s.settings.taskStarts(ctx, client, unstarted)
	if err != nil {
		return err
	}
	for tp, log := range ranges {
		lag := log.waiting(offsets[microbatch.TopicPartition(tp)])
		if start, planned := starts[tp]; planned {
			lag = log.waiting(microbatch.Offset{Next: min(start, log.end)})
		}
		s.settings.reportLag(report, tp.Topic, strconv.Itoa(int(tp.Partition)), lag)
	}
	return nil
}

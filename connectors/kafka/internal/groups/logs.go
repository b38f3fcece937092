package groups

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

// partitionLog is a partition as its cluster has it now.
type partitionLog struct {
	kafka.TopicPartition
	// known says that the rest is set. Otherwise err says why not, unless nobody asked.
	known      bool
	err        error
	topicID    string
	leader     int32
	start, end int64
}

func (l partitionLog) isEmpty() bool { return l.start == l.end }

func (l partitionLog) holds(offset int64) bool { return l.start <= offset && offset < l.end }

// describeLogs fills in one side of each copy. A partition that is missing, denied
// or offline gets its own error, and holds up no other.
func describeLogs(ctx context.Context, client *cluster.Client, copies map[kafka.TopicPartition]*partitionCopy, side func(*partitionCopy) *partitionLog) error {
	byTopic := map[string][]*partitionLog{}
	for _, c := range copies {
		byTopic[side(c).Topic] = append(byTopic[side(c).Topic], side(c))
	}
	metadata, err := client.Metadata(ctx, slices.AppendSeq([]string{}, maps.Keys(byTopic)))
	if err != nil {
		return err
	}
	var led []*partitionLog
	earliest, latest := map[kafka.TopicPartition]int64{}, map[kafka.TopicPartition]int64{}
	for name, logs := range byTopic {
		topic, topicErr := cluster.TopicIn(metadata, name)
		for _, l := range logs {
			if l.err, l.topicID = topicErr, topic.ID; l.err == nil {
				l.leader, l.err = topic.LeaderOf(l.Partition)
			}
			if l.err == nil {
				led = append(led, l)
				earliest[l.TopicPartition], latest[l.TopicPartition] = cluster.Earliest, cluster.Latest
			}
		}
	}
	starts, startsErr := client.ListOffsets(ctx, earliest, false)
	ends, endsErr := client.ListOffsets(ctx, latest, false)
	if err = kafka.MoreSerious(startsErr, endsErr); err != nil && ctx.Err() != nil {
		return err
	}
	for _, l := range led {
		start, hasStart := starts[l.TopicPartition]
		end, hasEnd := ends[l.TopicPartition]
		if l.start, l.end, l.known = start, end, hasStart && hasEnd; !l.known {
			l.err = kafka.MoreSerious(err, kafka.ErrIncomplete)
		}
	}
	return nil
}

// problem explains a log that is not known.
func (l partitionLog) problem(side string) string {
	if errors.Is(l.err, kafka.ErrUnknownTopic) {
		return "the " + side + " has no partition " + l.String()
	}
	return on(side, l.err).Error()
}

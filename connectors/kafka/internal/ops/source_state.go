package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/penstock-connect/penstock/connectors/kafka/internal/copier"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/mirrorapi"
)

type offsets = map[kafka.TopicPartition]int64

// sourceState is what the copied partitions held at one moment.
type sourceState struct {
	topics     []copier.Topic
	partitions []kafka.TopicPartition // in order
	// ends are high watermarks, and stable is where the first open transaction begins.
	starts, stable, ends offsets
}

// lookAtSource covers the named topics, or else all that are copied but for heartbeats.
func (r *run) lookAtSource(ctx context.Context, only []string) (sourceState, error) {
	topics, err := r.copy.Topics(ctx)
	if err != nil {
		return sourceState{}, err
	}
	for _, name := range only {
		if !slices.ContainsFunc(topics, func(t copier.Topic) bool { return t.Source.Name == name }) {
			return sourceState{}, invalid("the connector copies no topic %.250q: give the name that it has on the source", name)
		}
	}
	if len(only) == 0 {
		if err := r.findHeartbeats(ctx, topics); err != nil {
			return sourceState{}, err
		}
	}
	s := sourceState{topics: slices.DeleteFunc(topics, func(t copier.Topic) bool {
		if len(only) > 0 {
			return !slices.Contains(only, t.Source.Name)
		}
		return r.heartbeats[t.Source.Name]
	})}
	if len(s.topics) == 0 {
		return s, errors.New("the source has no topic that the connector copies: check the connector's config and status")
	}
	slices.SortFunc(s.topics, func(a, b copier.Topic) int { return cmp.Compare(a.Source.Name, b.Source.Name) })
	for _, topic := range s.topics {
		for _, p := range topic.Partitions {
			s.partitions = append(s.partitions, kafka.TopicPartition{Topic: topic.Source.Name, Partition: p})
		}
	}
	// In this order, so that start <= stable <= end.
	s.starts, err = listOffsets(ctx, r.copy.Source, s.partitions, cluster.Earliest, false)
	if err == nil {
		s.stable, err = listOffsets(ctx, r.copy.Source, s.partitions, cluster.Latest, true)
	}
	if err == nil {
		s.ends, err = listOffsets(ctx, r.copy.Source, s.partitions, cluster.Latest, false)
	}
	if err != nil {
		return s, fmt.Errorf("asking the source where its logs end: %w", err)
	}
	return s, nil
}

func listOffsets(ctx context.Context, client *cluster.Client, partitions []kafka.TopicPartition, at int64, readCommitted bool) (offsets, error) {
	asked := make(offsets, len(partitions))
	for _, tp := range partitions {
		asked[tp] = at
	}
	return client.ListOffsets(ctx, asked, readCommitted)
}

// readable returns how far the connector can read, at its isolation level.
func (r *run) readable(s sourceState) offsets {
	if r.settings.Client.ReadCommitted() {
		return s.stable
	}
	return s.ends
}

// changedSince returns the partitions that are new or gone, or end elsewhere.
func (s sourceState) changedSince(before sourceState) (changed []kafka.TopicPartition) {
	for _, tp := range s.partitions {
		if end, existed := before.ends[tp]; !existed || end != s.ends[tp] {
			changed = append(changed, tp)
		}
	}
	for _, tp := range before.partitions {
		if _, exists := s.ends[tp]; !exists {
			changed = append(changed, tp)
		}
	}
	return changed
}

// inTransaction returns the partitions that have an open transaction.
func (s sourceState) inTransaction() []kafka.TopicPartition {
	return slices.DeleteFunc(slices.Clone(s.partitions), func(tp kafka.TopicPartition) bool { return s.stable[tp] >= s.ends[tp] })
}

func (r *run) ends(ctx context.Context, _ struct{}) ([]mirrorapi.End, error) {
	source, err := r.lookAtSource(ctx, nil)
	if err != nil {
		return nil, err
	}
	return r.endsOnBothSides(ctx, source)
}

// targetTopics returns the copies that exist.
func (r *run) targetTopics(ctx context.Context, source sourceState) ([]cluster.Topic, error) {
	var names []string
	for _, topic := range source.topics {
		names = append(names, topic.Target)
	}
	found, err := r.copy.Target.TopicsNamed(ctx, slices.Compact(slices.Sorted(slices.Values(names))))
	if err != nil {
		return nil, fmt.Errorf("looking for the target's topics: %w", err)
	}
	return found, nil
}

func (r *run) endsOnBothSides(ctx context.Context, source sourceState) ([]mirrorapi.End, error) {
	found, err := r.targetTopics(ctx, source)
	if err != nil {
		return nil, err
	}
	var partitions []kafka.TopicPartition
	for _, topic := range found {
		for _, p := range topic.Partitions {
			partitions = append(partitions, kafka.TopicPartition{Topic: topic.Name, Partition: p.ID})
		}
	}
	targetEnds, err := listOffsets(ctx, r.copy.Target, partitions, cluster.Latest, false)
	if err != nil {
		return nil, fmt.Errorf("asking the target where its logs end: %w", err)
	}
	ends := make([]mirrorapi.End, len(source.partitions))
	for i, tp := range source.partitions {
		target := kafka.TopicPartition{Topic: r.settings.Destination.Name(tp.Topic), Partition: tp.Partition}
		end, exists := targetEnds[target]
		if !exists {
			end = mirrorapi.NoOffset
		}
		ends[i] = mirrorapi.End{Topic: tp.Topic, Partition: tp.Partition, TargetTopic: target.Topic, SourceEnd: source.ends[tp], TargetEnd: end}
	}
	return ends, nil
}

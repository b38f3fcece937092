package groups

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
)

// longestPending is how long the map may stand still before a group that is ahead
// of it no longer counts as pending.
const longestPending = time.Minute

// wait is a partition's copy, standing at a target offset while a group is ahead.
type wait struct {
	at    int64
	since time.Time
}

// Read returns the named groups, in order, with their offsets on the source and
// no translation.
func (s *Service) Read(ctx context.Context, names []string) ([]Group, error) {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	answers, err := admin.CommitsOfGroups(ctx, s.config.Source, names)
	if err != nil {
		return nil, onSource(err)
	}
	targets := map[kafka.TopicPartition]string{} // "" if not copied; patterns are slow to match
	groups := make([]Group, len(names))
	for i, name := range names {
		g := &groups[i]
		g.Name, g.Err = name, onSource(answers[name].Err)
		for tp, commit := range answers[name].Value {
			if _, known := targets[tp]; !known {
				if targets[tp], err = s.targetOf(tp); err != nil {
					return nil, err
				}
			}
			if targets[tp] != "" {
				g.Partitions = append(g.Partitions, newPartition(tp, targets[tp], commit.Offset, commit.Metadata))
			}
		}
		sortPartitions(g.Partitions)
	}
	return groups, nil
}

func (s *Service) targetOf(tp kafka.TopicPartition) (string, error) {
	topic, copied, err := s.config.TargetOf(tp)
	if err != nil {
		return "", fmt.Errorf("matching topic %q: %w", tp.Topic, err)
	}
	if !copied || kafka.CheckTopicName(topic) != nil {
		return "", nil
	}
	return topic, nil
}

func newPartition(source kafka.TopicPartition, target string, offset int64, metadata string) Partition {
	return Partition{
		Source: source, Target: kafka.TopicPartition{Topic: target, Partition: source.Partition},
		SourceOffset: offset, Metadata: metadata, Translation: Translation{Offset: None}, Current: None,
	}
}

func sortPartitions(partitions []Partition) {
	slices.SortFunc(partitions, func(a, b Partition) int {
		return cmp.Or(cmp.Compare(a.Source.Topic, b.Source.Topic), cmp.Compare(a.Source.Partition, b.Source.Partition))
	})
}

// Translate is [Service.Read] with each offset translated, by all that the offset
// map and the offset syncs hold now.
func (s *Service) Translate(ctx context.Context, names []string) ([]Group, error) {
	groups, err := s.Read(ctx, names)
	if err != nil {
		return nil, err
	}
	copies := copiesIn(groups)
	if len(copies) == 0 {
		return groups, nil
	}
	// The logs' ends come last, so that only a stale map or sync can lie beyond them.
	if err := s.syncs.attach(ctx, copies); err != nil {
		return nil, err
	}
	if err := s.chains.attach(ctx, copies); err != nil {
		return nil, err
	}
	if err := describeLogs(ctx, s.config.Source, copies, func(c *partitionCopy) *partitionLog { return &c.source }); err != nil {
		return nil, onSource(err)
	}
	if err := s.describeTargets(ctx, copies); err != nil {
		return nil, err
	}
	now := time.Now()
	for _, c := range copies {
		c.mapAbandoned = c.isMapAbandoned(now)
	}
	for _, p := range partitionsIn(groups) {
		copies[p.Source].noteSyncFor(p.SourceOffset)
	}
	if err := s.syncs.dropStale(ctx, s.config.Source, s.config.Target, slices.Collect(maps.Values(copies))); err != nil {
		return nil, err
	}
	waits := map[kafka.TopicPartition]wait{}
	for _, p := range partitionsIn(groups) {
		p.TargetID = copies[p.Source].target.topicID
		if p.Translation = copies[p.Source].translate(p.SourceOffset); !p.Pending {
			continue
		}
		w := wait{p.Offset, now}
		if last, ok := s.waits[p.Source]; ok && last.at == w.at {
			w = last
		}
		waits[p.Source], p.Pending = w, now.Sub(w.since) < longestPending
	}
	s.waits = waits
	for i := range groups {
		groups[i].mergeSharedTargets()
	}
	return groups, nil
}

// mergeSharedTargets gives source partitions that are copied into one the earliest of
// their offsets there, since a group has only one.
func (g *Group) mergeSharedTargets() {
	earliest := map[kafka.TopicPartition]Translation{}
	for _, p := range g.Partitions {
		if other, shared := earliest[p.Target]; shared {
			p.Translation = Translation{
				Offset: min(other.Offset, p.Offset), Limit: min(other.Limit, p.Limit), Why: "several source topics are copied into this partition",
			}
		}
		earliest[p.Target] = p.Translation
	}
	for i, p := range g.Partitions {
		g.Partitions[i].Translation = earliest[p.Target]
	}
}

func (s *Service) describeTargets(ctx context.Context, copies map[kafka.TopicPartition]*partitionCopy) error {
	return onTarget(describeLogs(ctx, s.config.Target, copies, func(c *partitionCopy) *partitionLog { return &c.target }))
}

// copiesIn returns each source partition that a group reads, with nothing known of it yet.
func copiesIn(groups []Group) map[kafka.TopicPartition]*partitionCopy {
	copies := map[kafka.TopicPartition]*partitionCopy{}
	for _, p := range partitionsIn(groups) {
		if copies[p.Source] == nil {
			copies[p.Source] = &partitionCopy{source: partitionLog{TopicPartition: p.Source}, target: partitionLog{TopicPartition: p.Target}}
		}
	}
	return copies
}

// partitionsIn yields every partition of every group.
func partitionsIn(groups []Group) iter.Seq2[*Group, *Partition] {
	return func(yield func(*Group, *Partition) bool) {
		for i := range groups {
			for j := range groups[i].Partitions {
				if !yield(&groups[i], &groups[i].Partitions[j]) {
					return
				}
			}
		}
	}
}

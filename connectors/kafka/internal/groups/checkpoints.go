package groups

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/penstock-connect/penstock/connectors/kafka/internal/mm2"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/tail"
)

// CheckpointKey is what a checkpoint is about.
type CheckpointKey struct {
	Group  string
	Target kafka.TopicPartition
}

// KeyOf returns what a checkpoint is about.
func KeyOf(c mm2.Checkpoint) CheckpointKey {
	return CheckpointKey{c.Group, kafka.TopicPartition{Topic: c.Topic, Partition: c.Partition}}
}

// ReadCheckpoints returns the latest checkpoints of the groups that match. A
// missing topic has none.
func ReadCheckpoints(ctx context.Context, client *cluster.Client, topic string, match func(group string) (bool, error)) (map[CheckpointKey]mm2.Checkpoint, error) {
	latest, wanted := map[CheckpointKey]mm2.Checkpoint{}, map[string]bool{}
	var matchErr error
	apply := func(record tail.Record) {
		checkpoint, err := mm2.ParseCheckpoint(record.Key, record.Value)
		if err != nil || checkpoint.Upstream < 0 || checkpoint.Downstream < 0 || matchErr != nil {
			return
		}
		if _, seen := wanted[checkpoint.Group]; !seen {
			wanted[checkpoint.Group], matchErr = matches(match, checkpoint.Group)
		}
		if wanted[checkpoint.Group] {
			latest[KeyOf(checkpoint)] = checkpoint
		}
	}
	// Uncommitted, as Java reads them: an aborted checkpoint is as true as any, and
	// a transaction that a crash left open must not hold up a failover.
	f := follower{client: client, topic: topic}
	_, err := f.catchUp(ctx, func() *tail.Reader { return tail.NewReader(client, topic, false, apply) })
	if f.stop(); err != nil {
		return nil, fmt.Errorf("the checkpoints cannot be read: %w", err)
	}
	return latest, matchErr
}

// FromCheckpoints is [Service.Translate] for a source that is down, which it never
// asks. Each group is where its latest checkpoint saw it, and may have moved on since.
// sourceOf names the source topic of a target topic.
func (s *Service) FromCheckpoints(ctx context.Context, topic string, match func(group string) (bool, error), sourceOf func(target string) string) ([]Group, error) {
	latest, err := ReadCheckpoints(ctx, s.config.Target, topic, match)
	if err != nil {
		return nil, err
	}
	byGroup := map[string][]Partition{}
	for key, c := range latest {
		source := kafka.TopicPartition{Topic: sourceOf(c.Topic), Partition: c.Partition}
		if target, err := s.targetOf(source); err != nil {
			return nil, err
		} else if target == c.Topic {
			byGroup[key.Group] = append(byGroup[key.Group], newPartition(source, target, c.Upstream, c.Metadata))
		}
	}
	var groups []Group
	for _, name := range slices.Sorted(maps.Keys(byGroup)) {
		sortPartitions(byGroup[name])
		groups = append(groups, Group{Name: name, Partitions: byGroup[name]})
	}
	copies := copiesIn(groups)
	if len(copies) == 0 {
		return nil, nil
	}
	if err := s.chains.attach(ctx, copies); err != nil {
		return nil, err
	}
	if err := s.describeTargets(ctx, copies); err != nil {
		return nil, err
	}
	for g, p := range partitionsIn(groups) {
		p.Translation = copies[p.Source].fromCheckpoint(latest[CheckpointKey{g.Name, p.Target}])
	}
	return groups, nil
}

// fromCheckpoint translates a checkpoint's upstream offset again, since the copy
// may have gone further after it was written.
func (c *partitionCopy) fromCheckpoint(checkpoint mm2.Checkpoint) Translation {
	t := c.translate(checkpoint.Upstream)
	if c.target.err != nil || c.chain.IsVoid() {
		return t
	}
	own := Translation{
		Offset: max(checkpoint.Downstream, c.target.start), Limit: t.Limit,
		Why: "it is the checkpoint's own offset, which the offset map does not confirm",
	}
	switch {
	case own.Offset > t.Limit && t.Offset == None:
		return untranslated("the checkpoint is beyond the target's end")
	case own.Offset > t.Offset && own.Offset <= t.Limit:
		return own
	case own.Offset < t.Offset && checkpoint.Upstream > 0 && checkpoint.Downstream > 0 && checkpoint.Downstream <= c.byMap(0).Limit:
		// It points before all that the map has, so it may be of a source topic
		// that was deleted since, and only the source could tell.
		return own
	}
	t.Pending = false // nothing is copied from a source that is down
	return t
}

package groups

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connectors/kafka/internal/mm2"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/tail"
)

// MirrorMaker's format names a topic and not its id, so a checkpoint would pass for
// one of a later topic of that name. A header, which Java ignores, has the id.
const (
	topicIDHeader  = "penstock.topic.id"
	topicIDVersion = "1:"
)

// Checkpoint is MirrorMaker's checkpoint, with the topic that it was written for.
type Checkpoint struct {
	mm2.Checkpoint
	// TopicID is the target topic's id, or "" if it is not known, as in Java's checkpoints.
	TopicID string
}

// Header returns the record's header. Its value is nil if there is none to write.
func (c Checkpoint) Header() (name string, value []byte) {
	if c.TopicID == "" {
		return topicIDHeader, nil
	}
	return topicIDHeader, []byte(topicIDVersion + c.TopicID)
}

// CanOutlive reports whether the checkpoint would be seen to outlive its topic, and
// could then skip records.
func (c Checkpoint) CanOutlive() bool { return c.TopicID != "" && (c.Upstream > 0 || c.Downstream > 0) }

func (c Checkpoint) isOfAnotherTopic(id string) bool {
	return c.TopicID != "" && id != "" && c.TopicID != id
}

// Outlived returns those of the checkpoints whose topic the target has deleted since.
func (s *Service) Outlived(ctx context.Context, checkpoints []Checkpoint) (outlived []Checkpoint, err error) {
	if len(checkpoints) == 0 {
		return nil, nil
	}
	byTopic := map[string][]Checkpoint{}
	for _, c := range checkpoints {
		byTopic[c.Topic] = append(byTopic[c.Topic], c)
	}
	metadata, err := s.config.Target.Metadata(ctx, slices.Collect(maps.Keys(byTopic)))
	if err != nil {
		return nil, onTarget(err)
	}
	for name, ofTopic := range byTopic {
		topic, err := cluster.TopicIn(metadata, name)
		for _, c := range ofTopic {
			if errors.Is(err, kafka.ErrUnknownTopic) || c.isOfAnotherTopic(topic.ID) {
				outlived = append(outlived, c)
			}
		}
	}
	return outlived, nil
}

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
func ReadCheckpoints(ctx context.Context, client *cluster.Client, topic string, match func(group string) (bool, error)) (map[CheckpointKey]Checkpoint, error) {
	latest, wanted := map[CheckpointKey]Checkpoint{}, map[string]bool{}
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
			id, known := strings.CutPrefix(string(record.Header(topicIDHeader)), topicIDVersion)
			if !known {
				id = ""
			}
			latest[KeyOf(checkpoint)] = Checkpoint{checkpoint, id}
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
func (c *partitionCopy) fromCheckpoint(checkpoint Checkpoint) Translation {
	t := c.translate(checkpoint.Upstream)
	if c.target.err != nil || c.chain.IsVoid() {
		return t
	}
	if checkpoint.isOfAnotherTopic(c.target.topicID) {
		return Translation{
			Offset: c.target.start, Limit: c.target.end, Why: "the target topic was deleted and made anew since the checkpoint was written",
		}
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

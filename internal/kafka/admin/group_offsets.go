package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/IBM/sarama"
	"golang.org/x/sync/errgroup"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

// ErrLiveGroup says that a group's offsets cannot be changed from outside.
var ErrLiveGroup = errors.New("it has live members")

// Commit is what a group has committed for one partition.
type Commit struct {
	Offset   int64
	Metadata string
}

// Commits are one group's.
type Commits map[kafka.TopicPartition]Commit

// GroupOffsets returns all that a consumer group has committed.
func GroupOffsets(ctx context.Context, c *cluster.Client, group string) (map[kafka.TopicPartition]int64, error) {
	commits := askAlone(ctx, c, group, fetchCommits)
	if commits.Err != nil {
		return nil, explainGroupError("read the offsets of", group, commits.Err)
	}
	offsets := make(map[kafka.TopicPartition]int64, len(commits.Value))
	for tp, commit := range commits.Value {
		offsets[tp] = commit.Offset
	}
	return offsets, nil
}

// CommitsOfGroups returns all that each group has committed, in few requests.
// Its error concerns the whole cluster.
func CommitsOfGroups(ctx context.Context, c *cluster.Client, groups []string) (map[string]Answer[Commits], error) {
	return askAbout(ctx, c, groups, "read the offsets of", fetchCommits)
}

func fetchCommits(broker *sarama.Broker, groups []string) (map[string]Answer[Commits], error) {
	const manyGroups = 8 // the version that Kafka 3.0 added
	answers := map[string]Answer[Commits]{}
	// The first group goes alone, and shows whether the broker takes several.
	for size := 1; len(groups) > 0; {
		request := &sarama.OffsetFetchRequest{Version: manyGroups}
		for _, group := range groups[:size] {
			request.Groups = append(request.Groups, sarama.OffsetFetchRequestGroup{GroupId: group})
		}
		reply, err := broker.FetchOffset(request)
		if err != nil {
			return nil, err
		}
		for _, group := range reply.Groups {
			answers[group.GroupId] = commitsIn(group.Blocks, group.Err)
		}
		if request.Version < manyGroups {
			answers[groups[0]] = commitsIn(reply.Blocks, reply.Err)
		}
		if groups = groups[size:]; request.Version == manyGroups {
			size = len(groups)
		}
	}
	return answers, nil
}

func commitsIn(topics map[string]map[int32]*sarama.OffsetFetchResponseBlock, code sarama.KError) Answer[Commits] {
	commits := Commits{}
	for topic, blocks := range topics {
		for partition, block := range blocks {
			if code = cmp.Or(code, block.Err); block.Offset >= 0 {
				commits[kafka.TopicPartition{Topic: topic, Partition: partition}] = Commit{block.Offset, block.Metadata}
			}
		}
	}
	if code != sarama.ErrNoError && code != sarama.ErrGroupIDNotFound {
		return Answer[Commits]{Err: kafka.FromCode(code, nil)}
	}
	return Answer[Commits]{Value: commits}
}

// CommitGroupOffsets is [CommitToGroup] without metadata.
func CommitGroupOffsets(ctx context.Context, c *cluster.Client, group string, offsets map[kafka.TopicPartition]int64) error {
	commits := make(Commits, len(offsets))
	for tp, offset := range offsets {
		commits[tp] = Commit{Offset: offset}
	}
	return CommitToGroup(ctx, c, group, commits)
}

// CommitToGroup commits offsets, with no leader epoch, for a group that has no
// live members. Otherwise it fails with [ErrLiveGroup].
func CommitToGroup(ctx context.Context, c *cluster.Client, group string, offsets Commits) error {
	return commitThrough(ctx, c, nil, group, offsets)
}

// CommitToGroups is [CommitToGroup] for many, and sends no commit for a group that it
// sees to be live. It returns each group's error, or one for the whole cluster.
func CommitToGroups(ctx context.Context, c *cluster.Client, offsets map[string]Commits) (map[string]error, error) {
	groups := slices.Collect(maps.Keys(offsets))
	members, err := MembersOfGroups(ctx, c, groups) // which also finds their coordinators
	if err != nil {
		return nil, err
	}
	errs := make([]error, len(groups))
	var committing errgroup.Group
	committing.SetLimit(groupRequestsAtOnce)
	for i, group := range groups {
		switch seen := members[group]; {
		case seen.Err != nil:
			errs[i] = seen.Err
		case seen.Value > 0:
			errs[i] = liveGroupError(group)
		default:
			committing.Go(func() error { errs[i] = commitThrough(ctx, c, seen.coordinator, group, offsets[group]); return nil })
		}
	}
	_ = committing.Wait() // errors are in errs
	byGroup := make(map[string]error, len(groups))
	for i, group := range groups {
		byGroup[group] = errs[i]
	}
	return byGroup, nil
}

// commitThrough looks for the coordinator if it is nil or has moved.
func commitThrough(ctx context.Context, c *cluster.Client, coordinator *int32, group string, offsets Commits) (err error) {
	if len(offsets) == 0 {
		return nil
	}
	request := &sarama.OffsetCommitRequest{Version: 7, ConsumerGroup: group, ConsumerGroupGeneration: -1, RetentionTime: -1}
	for tp, commit := range offsets {
		request.AddBlockWithLeaderEpoch(tp.Topic, tp.Partition, commit.Offset, -1, 0, commit.Metadata)
	}
	commit := func(broker *sarama.Broker) error {
		reply, err := broker.CommitOffset(request)
		if err != nil {
			return err
		}
		for tp := range offsets {
			code, answered := reply.Errors[tp.Topic][tp.Partition]
			if !answered {
				return kafka.ErrIncomplete
			}
			if err := kafka.FromCode(code, nil); code == sarama.ErrTopicAuthorizationFailed {
				return kafka.NeedsRight(err, "Read", "topic", tp.Topic)
			} else if err != nil {
				return fmt.Errorf("%v: %w", tp, err)
			}
		}
		return nil
	}
	isLive := func() bool { return errors.Is(err, kafka.ErrEvicted) || errors.Is(err, kafka.ErrRebalancing) }
	if coordinator != nil {
		err = c.AskBroker(ctx, *coordinator, commit)
	}
	if coordinator == nil || connect.IsRetriable(err) && !isLive() {
		err = c.GroupCoordinator(group).Ask(ctx, commit)
	}
	switch {
	case isLive():
		return liveGroupError(group)
	case err != nil:
		return fmt.Errorf("commit offsets to group %q: %w", group, kafka.NeedsRight(err, "Read", "group", group))
	}
	return nil
}

func liveGroupError(group string) error {
	return fmt.Errorf("cannot commit offsets to group %q while %w: stop them, or use another group", group, ErrLiveGroup)
}

package admin

import (
	"context"
	"errors"
	"fmt"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

// GroupOffsets returns all that a consumer group has committed.
func GroupOffsets(ctx context.Context, c *cluster.Client, group string) (map[kafka.TopicPartition]int64, error) {
	offsets := map[kafka.TopicPartition]int64{}
	err := c.GroupCoordinator(group).Ask(ctx, func(broker *sarama.Broker) error {
		reply, err := broker.FetchOffset(&sarama.OffsetFetchRequest{Version: 5, ConsumerGroup: group})
		if err != nil {
			return err
		}
		for topic, blocks := range reply.Blocks {
			for partition, block := range blocks {
				if block.Err != sarama.ErrNoError {
					return block.Err
				}
				if block.Offset >= 0 {
					offsets[kafka.TopicPartition{Topic: topic, Partition: partition}] = block.Offset
				}
			}
		}
		return kafka.FromCode(reply.Err, nil)
	})
	if err != nil && kafka.CodeOf(err) != sarama.ErrGroupIDNotFound {
		return nil, fmt.Errorf("read the offsets of group %q: %w", group, kafka.NeedsRight(err, "Describe", "group", group))
	}
	return offsets, nil
}

// CommitGroupOffsets commits offsets for a group that has no live members.
func CommitGroupOffsets(ctx context.Context, c *cluster.Client, group string, offsets map[kafka.TopicPartition]int64) error {
	if len(offsets) == 0 {
		return nil
	}
	request := &sarama.OffsetCommitRequest{Version: 7, ConsumerGroup: group, ConsumerGroupGeneration: -1, RetentionTime: -1}
	for tp, offset := range offsets {
		request.AddBlockWithLeaderEpoch(tp.Topic, tp.Partition, offset, -1, 0, "")
	}
	err := c.GroupCoordinator(group).Ask(ctx, func(broker *sarama.Broker) error {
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
	})
	switch {
	case errors.Is(err, kafka.ErrEvicted), errors.Is(err, kafka.ErrRebalancing):
		return fmt.Errorf("cannot commit offsets to group %q while it has live members: stop them, or use another group", group)
	case err != nil:
		return fmt.Errorf("commit offsets to group %q: %w", group, kafka.NeedsRight(err, "Read", "group", group))
	}
	return nil
}

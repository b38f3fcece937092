package admin

import (
	"context"
	"fmt"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

// DeleteGroup deletes a consumer group with its offsets. It is no error if there is
// no such group. For one with members it fails with [ErrLiveGroup].
func DeleteGroup(ctx context.Context, c *cluster.Client, group string) error {
	return explainDeletion("delete", group, c.GroupCoordinator(group).Ask(ctx, func(broker *sarama.Broker) error {
		reply, err := broker.DeleteGroups(&sarama.DeleteGroupsRequest{Version: 1, Groups: []string{group}})
		if err != nil {
			return err
		}
		code, answered := reply.GroupErrorCodes[group]
		if !answered {
			return kafka.ErrIncomplete
		}
		return kafka.FromCode(code, nil)
	}))
}

// DeleteGroupOffsets is [DeleteGroup] for some partitions' offsets.
func DeleteGroupOffsets(ctx context.Context, c *cluster.Client, group string, partitions []kafka.TopicPartition) error {
	if len(partitions) == 0 {
		return nil
	}
	request := &sarama.DeleteOffsetsRequest{Group: group}
	for _, tp := range partitions {
		request.AddPartition(tp.Topic, tp.Partition)
	}
	return explainDeletion("delete offsets of", group, c.GroupCoordinator(group).Ask(ctx, func(broker *sarama.Broker) error {
		reply, err := broker.DeleteOffsets(request)
		if err != nil {
			return err
		}
		if reply.ErrorCode != sarama.ErrNoError {
			return kafka.FromCode(reply.ErrorCode, nil)
		}
		for _, tp := range partitions {
			switch code := reply.Errors[tp.Topic][tp.Partition]; code {
			case sarama.ErrNoError, sarama.ErrUnknownTopicOrPartition:
			case sarama.ErrTopicAuthorizationFailed:
				return kafka.NeedsRight(kafka.FromCode(code, nil), "Read", "topic", tp.Topic)
			default:
				return kafka.FromCode(code, nil)
			}
		}
		return nil
	}))
}

func explainDeletion(verb, group string, err error) error {
	switch code := kafka.CodeOf(err); {
	case err == nil, code == sarama.ErrGroupIDNotFound:
		return nil
	case code == sarama.ErrNonEmptyGroup, code == sarama.ErrGroupSubscribedToTopic:
		return fmt.Errorf("cannot %s group %q while %w: stop them, or wait for their session to time out", verb, group, ErrLiveGroup)
	}
	return fmt.Errorf("%s group %q: %w", verb, group, kafka.NeedsRight(err, "Delete", "group", group))
}

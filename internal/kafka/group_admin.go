package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/IBM/sarama"
)

// GroupOffsets returns all that a consumer group has committed.
func (c *Client) GroupOffsets(ctx context.Context, group string) (map[TopicPartition]int64, error) {
	offsets := map[TopicPartition]int64{}
	err := c.coordinator(sarama.CoordinatorGroup, group).ask(ctx, func(cn *conn) error {
		reply, err := cn.FetchOffset(&sarama.OffsetFetchRequest{Version: 5, ConsumerGroup: group})
		if err != nil {
			return err
		}
		for topic, blocks := range reply.Blocks {
			for partition, block := range blocks {
				if block.Err != sarama.ErrNoError {
					return block.Err
				}
				if block.Offset >= 0 {
					offsets[TopicPartition{topic, partition}] = block.Offset
				}
			}
		}
		return fromCode(reply.Err, nil)
	})
	if err != nil && codeOf(err) != sarama.ErrGroupIDNotFound {
		return nil, fmt.Errorf("read the offsets of group %q: %w", group, needsRight(err, "Describe", "group", group))
	}
	return offsets, nil
}

// CommitGroupOffsets commits offsets for a group that has no live members.
func (c *Client) CommitGroupOffsets(ctx context.Context, group string, offsets map[TopicPartition]int64) error {
	if len(offsets) == 0 {
		return nil
	}
	request := &sarama.OffsetCommitRequest{Version: 7, ConsumerGroup: group, ConsumerGroupGeneration: -1, RetentionTime: -1}
	for tp, offset := range offsets {
		request.AddBlockWithLeaderEpoch(tp.Topic, tp.Partition, offset, -1, 0, "")
	}
	err := c.coordinator(sarama.CoordinatorGroup, group).ask(ctx, func(cn *conn) error {
		reply, err := cn.CommitOffset(request)
		if err != nil {
			return err
		}
		for tp := range offsets {
			code, answered := reply.Errors[tp.Topic][tp.Partition]
			if !answered {
				return errIncomplete
			}
			if err := fromCode(code, nil); code == sarama.ErrTopicAuthorizationFailed {
				return needsRight(err, "Read", "topic", tp.Topic)
			} else if err != nil {
				return fmt.Errorf("%v: %w", tp, err)
			}
		}
		return nil
	})
	switch {
	case errors.Is(err, ErrEvicted), errors.Is(err, ErrRebalancing):
		return fmt.Errorf("cannot commit offsets to group %q while it has live members: stop them, or use another group", group)
	case err != nil:
		return fmt.Errorf("commit offsets to group %q: %w", group, needsRight(err, "Read", "group", group))
	}
	return nil
}

// RemoveMember takes a member out of a group without waiting for its session to
// time out. It is no error if the group has no such member.
func (c *Client) RemoveMember(ctx context.Context, group, memberID string) error {
	err := c.coordinator(sarama.CoordinatorGroup, group).ask(ctx, func(cn *conn) error { return leaveGroup(cn, group, memberID) })
	if err == nil || errors.Is(err, ErrEvicted) || codeOf(err) == sarama.ErrGroupIDNotFound {
		return nil
	}
	return fmt.Errorf("remove member %s from group %q: %w", memberID, group, needsRight(err, "Read", "group", group))
}

func leaveGroup(cn *conn, group, memberID string) error {
	reply, err := cn.LeaveGroup(&sarama.LeaveGroupRequest{Version: 2, GroupId: group, MemberId: memberID})
	if err != nil {
		return err
	}
	return fromCode(reply.Err, nil)
}

// GroupMember is a member of a group.
type GroupMember struct {
	ID, ClientID, Host string
	Metadata           []byte
}

// GroupDescription is a group's state. One that does not exist is "Dead".
type GroupDescription struct {
	State, ProtocolType string
	Members             []GroupMember
}

// DescribeGroup asks for a group's state and members.
func (c *Client) DescribeGroup(ctx context.Context, group string) (GroupDescription, error) {
	var found *sarama.GroupDescription
	err := c.coordinator(sarama.CoordinatorGroup, group).ask(ctx, func(cn *conn) error {
		reply, err := cn.DescribeGroups(&sarama.DescribeGroupsRequest{Version: 4, Groups: []string{group}})
		if err != nil {
			return err
		}
		if len(reply.Groups) != 1 {
			return errIncomplete
		}
		found = reply.Groups[0]
		return fromCode(sarama.KError(found.ErrorCode), nil)
	})
	switch {
	case codeOf(err) == sarama.ErrGroupIDNotFound:
		return GroupDescription{State: "Dead"}, nil
	case err != nil:
		return GroupDescription{}, fmt.Errorf("describe group %q: %w", group, needsRight(err, "Describe", "group", group))
	}
	description := GroupDescription{State: found.State, ProtocolType: found.ProtocolType}
	for id, m := range found.Members {
		description.Members = append(description.Members, GroupMember{ID: id, ClientID: m.ClientId, Host: m.ClientHost, Metadata: m.MemberMetadata})
	}
	return description, nil
}

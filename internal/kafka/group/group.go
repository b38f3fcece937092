package group

import (
	"context"
	"errors"
	"fmt"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

// Group is one classic group. Its requests and its members share one lookup of the coordinator.
type Group struct {
	id          string
	client      *cluster.Client
	coordinator *cluster.Coordinator
}

// Named returns the group with this id. It does no I/O.
func Named(c *cluster.Client, id string) *Group { return &Group{id, c, c.GroupCoordinator(id)} }

// RemoveMember takes a member out of the group without waiting for its session to
// time out. It is no error if the group has no such member.
func (g *Group) RemoveMember(ctx context.Context, memberID string) error {
	err := g.coordinator.Ask(ctx, func(broker *sarama.Broker) error { return leaveGroup(broker, g.id, memberID) })
	if err == nil || errors.Is(err, kafka.ErrEvicted) || kafka.CodeOf(err) == sarama.ErrGroupIDNotFound {
		return nil
	}
	return fmt.Errorf("remove member %s from group %q: %w", memberID, g.id, kafka.NeedsRight(err, "Read", "group", g.id))
}

func leaveGroup(broker *sarama.Broker, group, memberID string) error {
	reply, err := broker.LeaveGroup(&sarama.LeaveGroupRequest{Version: 2, GroupId: group, MemberId: memberID})
	if err != nil {
		return err
	}
	return kafka.FromCode(reply.Err, nil)
}

// MemberInfo describes a member of a group.
type MemberInfo struct {
	ID, ClientID, Host string
	Metadata           []byte
}

// Description is a group's state. One that does not exist is "Dead".
type Description struct {
	State, ProtocolType string
	Members             []MemberInfo
}

// Describe asks for the group's state and members.
func (g *Group) Describe(ctx context.Context) (Description, error) {
	var found *sarama.GroupDescription
	err := g.coordinator.Ask(ctx, func(broker *sarama.Broker) error {
		reply, err := broker.DescribeGroups(&sarama.DescribeGroupsRequest{Version: 4, Groups: []string{g.id}})
		if err != nil {
			return err
		}
		if len(reply.Groups) != 1 {
			return kafka.ErrIncomplete
		}
		found = reply.Groups[0]
		return kafka.FromCode(sarama.KError(found.ErrorCode), nil)
	})
	switch {
	case kafka.CodeOf(err) == sarama.ErrGroupIDNotFound:
		return Description{State: "Dead"}, nil
	case err != nil:
		return Description{}, fmt.Errorf("describe group %q: %w", g.id, kafka.NeedsRight(err, "Describe", "group", g.id))
	}
	description := Description{State: found.State, ProtocolType: found.ProtocolType}
	for id, m := range found.Members {
		description.Members = append(description.Members, MemberInfo{ID: id, ClientID: m.ClientId, Host: m.ClientHost, Metadata: m.MemberMetadata})
	}
	return description, nil
}

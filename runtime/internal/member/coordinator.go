package member

import (
	"context"

	"github.com/penstock-connect/penstock/internal/kafka"
)

// Coordinator is the broker that coordinates one group.
type Coordinator interface {
	// NewSession returns a member's side of the protocol, before its first join.
	NewSession(kafka.GroupOptions) Session
	Describe(context.Context) (kafka.GroupDescription, error)
	// Remove takes a dead member out of the group.
	Remove(ctx context.Context, memberID string) error
}

// Session is one member's requests to its coordinator, from one goroutine.
type Session interface {
	Join(context.Context, []kafka.GroupProtocol) (kafka.Joined, error)
	Sync(ctx context.Context, assignments map[string][]byte) (own []byte, err error)
	Heartbeat(context.Context) error
	Leave(context.Context) error
}

// OnKafka returns a group's coordinator on a real cluster.
func OnKafka(client *kafka.Client, groupID string) Coordinator {
	return kafkaCoordinator{client, groupID}
}

type kafkaCoordinator struct {
	client  *kafka.Client
	groupID string
}

func (c kafkaCoordinator) NewSession(o kafka.GroupOptions) Session { return c.client.Group(o) }

func (c kafkaCoordinator) Describe(ctx context.Context) (kafka.GroupDescription, error) {
	return c.client.DescribeGroup(ctx, c.groupID)
}

func (c kafkaCoordinator) Remove(ctx context.Context, memberID string) error {
	return c.client.RemoveMember(ctx, c.groupID, memberID)
}

package member

import (
	"context"

	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/group"
)

// Coordinator is the broker that coordinates one group.
type Coordinator interface {
	// NewSession returns a member's side of the protocol, before its first join.
	NewSession(group.Options) Session
	Describe(context.Context) (group.Description, error)
	// Remove takes a dead member out of the group.
	Remove(ctx context.Context, memberID string) error
}

// Session is one member's requests to its coordinator, from one goroutine.
type Session interface {
	Join(context.Context, []group.Protocol) (group.Joined, error)
	Sync(ctx context.Context, assignments map[string][]byte) (own []byte, err error)
	Heartbeat(context.Context) error
	Leave(context.Context) error
}

// OnKafka returns a group's coordinator on a real cluster.
func OnKafka(client *cluster.Client, groupID string) Coordinator {
	return kafkaCoordinator{group.Named(client, groupID)}
}

type kafkaCoordinator struct{ group *group.Group }

func (c kafkaCoordinator) NewSession(o group.Options) Session { return c.group.NewMember(o) }

func (c kafkaCoordinator) Describe(ctx context.Context) (group.Description, error) {
	return c.group.Describe(ctx)
}

func (c kafkaCoordinator) Remove(ctx context.Context, memberID string) error {
	return c.group.RemoveMember(ctx, memberID)
}

package herder

import (
	"context"

	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

// Clients is the pool that connectors' Kafka clients come from.
func (h *Herder) Clients() *cluster.Pool { return h.opts.Clients }

// RequireLeader returns an [ElsewhereError] on any worker but the leader.
func (h *Herder) RequireLeader(ctx context.Context) error {
	_, err := h.awaitLeadership(ctx)
	return err
}

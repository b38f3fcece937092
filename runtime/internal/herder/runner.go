package herder

import (
	"context"

	"github.com/penstock-connect/penstock/connect"
)

// runOwnWork runs a [connect.Runner] until it is done or ctx ends. Any other
// error fails the connector.
func (h *Herder) runOwnWork(ctx context.Context, in *instance, tasks []map[string]string) error {
	// A Source of its own shares no field with Plan and AwaitChange.
	loaded, report := h.load(in, in.connector.Config)
	if loaded == nil {
		return report.Err()
	}
	env := h.connectorEnv(in, loaded, ownWork)
	env.Planned = h.resolved(tasks)
	return in.retryLongCall(ctx, ownWork, "Run", func() error { return loaded.Instance().(connect.Runner).Run(ctx, env) })
}

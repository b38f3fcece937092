package herder

import (
	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/spec"
)

// OperationEnv is the Env for an operation on a connector, which need not run here.
func (h *Herder) OperationEnv(loaded *spec.Connector) connect.Env {
	return h.env(loaded, h.opts.Logger(loaded.Plugin.Class).With("connector", loaded.Name), h.offsetsOnDemand(loaded))
}

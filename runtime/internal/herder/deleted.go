package herder

import (
	"context"

	"github.com/penstock-connect/penstock/runtime/internal/plugin"
	"github.com/penstock-connect/penstock/runtime/internal/state"
)

// tellOfDeleted lets plugins free what they kept for connectors that are gone.
// No instance is ending, so those connectors' tasks have closed.
func (h *Herder) tellOfDeleted(snapshot state.Snapshot) {
	for name, freed := range h.freeing {
		select {
		case <-freed:
			delete(h.freeing, name)
		default:
		}
	}
	for name, class := range h.hosted {
		if _, exists := snapshot.Connector(name); exists {
			continue
		}
		delete(h.hosted, name)
		freed := make(chan struct{})
		h.freeing[name] = freed
		h.background.Go(func() {
			defer close(freed)
			ctx, cancel := context.WithTimeout(context.Background(), plugin.CancelGrace)
			defer cancel()
			if err := plugin.Call(ctx, "Deleted", func() error { class.Deleted(name); return nil }); err != nil {
				h.log.Warn("The plugin did not let go of a deleted connector", "connector", name, "cause", err)
			}
		})
	}
}

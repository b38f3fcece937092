package task

import (
	"context"
	"time"

	"github.com/penstock-connect/penstock/runtime/internal/plugin"
)

// CallPlugin is [plugin.Call], and shows in the status if the call takes long.
func (r *Reporter) CallPlugin(ctx context.Context, name string, call func() error) error {
	r.Status.Await(AwaitingPlugin)
	defer r.Status.Clear(AwaitingPlugin)
	return plugin.Call(ctx, name, call)
}

// ClosePlugin calls a plugin's Close, and logs its error. Close gets a moment
// even if the deadline has passed. The result is nil unless the plugin may still
// be running.
func (r *Reporter) ClosePlugin(what string, deadline time.Time, closePlugin func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), max(time.Until(deadline), plugin.CancelGrace))
	defer cancel()
	err := plugin.Call(ctx, "Close", func() error { return closePlugin(ctx) })
	if err != nil {
		r.Warn(what+" did not close cleanly", err)
	}
	if plugin.Crashed(err) {
		return err
	}
	return nil
}

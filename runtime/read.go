package runtime

import (
	"context"
	"time"

	"github.com/penstock-connect/penstock/runtime/internal/state"
)

const (
	// startWait is how long a request waits for a starting worker.
	startWait = 8 * time.Second
	// readWait is how long a read waits for Kafka before answering from memory.
	readWait = 2 * time.Second
)

// started waits briefly for the worker to have read its topics.
func (w *Worker) started(ctx context.Context) (*services, error) {
	if isClosed(w.loaded) {
		return w.cluster, nil
	}
	select {
	case <-w.loaded:
		return w.cluster, nil
	case <-time.After(startWait):
	case <-ctx.Done():
	}
	return nil, w.stillStarting()
}

// read returns the config with every write that any worker has answered, or
// with Kafka down, as it was last known.
func (w *Worker) read(ctx context.Context) (*services, state.Snapshot, error) {
	c, err := w.started(ctx)
	if err != nil {
		return nil, state.Snapshot{}, err
	}
	if c.cutOff() == nil {
		ctx, cancel := context.WithTimeout(ctx, readWait)
		defer cancel()
		_ = c.configs.CatchUp(ctx)
	}
	return c, c.configs.Snapshot(), nil
}

// find is read for one connector, which must exist.
func (w *Worker) find(ctx context.Context, name string) (*services, state.Connector, error) {
	c, snapshot, err := w.read(ctx)
	if err != nil {
		return nil, state.Connector{}, err
	}
	connector, exists := snapshot.Connector(name)
	if !exists {
		return nil, connector, notFound(name)
	}
	return c, connector, nil
}

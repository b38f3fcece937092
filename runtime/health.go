package runtime

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/penstock-connect/penstock/runtime/internal/state"
)

const (
	// startWait is how long a request waits for a starting worker.
	startWait = 8 * time.Second
	// readWait is how long a read waits for Kafka before answering from memory.
	readWait = 2 * time.Second
)

// Info describes the worker. The cluster ID is empty until Kafka has answered.
func (w *Worker) Info() ServerInfo {
	info := ServerInfo{Version: apiVersion, Commit: cmp.Or(w.opts.Commit, "unknown")}
	if isClosed(w.loaded) {
		info.KafkaClusterID = w.cluster.id
	}
	return info
}

// Health returns nil if the worker is in its group, a 503 while it starts, and
// a 500 if it has lost Kafka.
func (w *Worker) Health(context.Context) error {
	if !isClosed(w.ready) {
		return w.stillStarting()
	}
	if cause := w.cluster.cutOff(); cause != nil {
		return failure(http.StatusInternalServerError, "Worker cannot reach Kafka: %v", cause)
	}
	return nil
}

func (w *Worker) stillStarting() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.starting != nil && !isClosed(w.loaded) {
		return failure(http.StatusServiceUnavailable, "Worker is still starting up: %v", w.starting)
	}
	return failure(http.StatusServiceUnavailable, "Worker is still starting up.")
}

// cutOff says why this worker's view of the cluster may be stale, or returns nil.
func (c *cluster) cutOff() error {
	return cmp.Or(c.herder.Member.View().Lost, c.configs.Trouble())
}

// started waits briefly for the worker to have read its topics.
func (w *Worker) started(ctx context.Context) (*cluster, error) {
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
func (w *Worker) read(ctx context.Context) (*cluster, state.Snapshot, error) {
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
func (w *Worker) find(ctx context.Context, name string) (*cluster, state.Connector, error) {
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

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

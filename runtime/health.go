package runtime

import (
	"cmp"
	"context"
	"net/http"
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
	if w.starting != nil {
		return failure(http.StatusServiceUnavailable, "Worker is still starting up: %v", w.starting)
	}
	return failure(http.StatusServiceUnavailable, "Worker is still starting up.")
}

// cutOff says why this worker's view of the cluster may be stale, or returns nil.
func (c *services) cutOff() error {
	return cmp.Or(c.herder.Member.View().Lost, c.configs.Trouble())
}

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

package runtime

import (
	"context"
	"encoding/json"
	"net/http"
)

// PutTaskConfigs commits the tasks that another worker has planned.
func (w *Worker) PutTaskConfigs(ctx context.Context, name string, call SignedCall) error {
	c, err := w.verify(ctx, name, call)
	if err != nil {
		return err
	}
	var tasks []map[string]string
	if json.Unmarshal(call.Body, &tasks) != nil {
		return failure(http.StatusBadRequest, "The body must be a JSON array of task configs")
	}
	return publicError(name, c.herder.CommitTasks(ctx, name, tasks))
}

// Fence fences a connector's earlier tasks, for a worker about to start a new one.
func (w *Worker) Fence(ctx context.Context, name string, call SignedCall) error {
	c, err := w.verify(ctx, name, call)
	if err != nil {
		return err
	}
	return publicError(name, c.herder.Fence(ctx, name))
}

func (w *Worker) verify(ctx context.Context, name string, call SignedCall) (*services, error) {
	c, err := w.started(ctx)
	if err != nil {
		return nil, err
	}
	return c, publicError(name, c.herder.Verify(call.Body, call.Signature, call.Algorithm))
}

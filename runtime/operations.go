package runtime

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/logrange"
	"github.com/penstock-connect/penstock/runtime/internal/plugin"
	"github.com/penstock-connect/penstock/runtime/internal/spec"
)

// maxOperations bounds what operations take from the tasks: one may read two
// clusters as fast as it can.
const maxOperations = 4

// Operate runs one of the operations that a connector offers as a
// [connect.Operator], on its stored config, until it ends or ctx does. The result
// is JSON. The worker sets request.Redact.
func (w *Worker) Operate(ctx context.Context, name, operation string, request connect.Request) (json.RawMessage, error) {
	c, connector, err := w.find(ctx, name)
	if err != nil {
		return nil, err
	}
	loaded, report := w.loader.Load(connector.Config)
	if loaded == nil {
		return nil, failure(http.StatusBadRequest, "The config of connector %s is not valid on this worker: %v", name, report.Err())
	}
	run, err := findOperation(c, loaded, operation)
	if err != nil {
		return nil, err
	}
	if operation == logrange.Operation {
		if err := c.herder.AwaitStoppedTasks(ctx, name); err != nil {
			return nil, publicError(name, err)
		}
	}
	if w.operations.Add(1) > maxOperations {
		w.operations.Add(-1)
		return nil, failure(http.StatusTooManyRequests, "This worker already runs %d operations. Try again when one has ended, or ask another worker", maxOperations)
	}
	result, err := plugin.Value(ctx, "Operation "+operation, func() (json.RawMessage, error) {
		defer w.operations.Add(-1) // here, so that an abandoned call still counts
		result, err := run(ctx, c.herder.OperationEnv(loaded), completeRequest(request, loaded.Redact))
		if err != nil {
			return nil, err
		}
		return json.Marshal(result)
	})
	switch {
	case err == nil:
		return result, nil
	case errors.Is(err, connect.ErrInvalidRequest):
		return nil, failure(http.StatusBadRequest, "%s", loaded.Redact(err.Error()))
	}
	return nil, failure(http.StatusInternalServerError, "%s", loaded.Redact(err.Error()))
}

func findOperation(c *services, loaded *spec.Connector, name string) (connect.Operation, error) {
	if name == logrange.Operation && loaded.Sink != nil {
		return c.herder.SinkLogs(loaded.Sink), nil
	}
	var offered map[string]connect.Operation
	if operator, ok := loaded.Instance().(connect.Operator); ok {
		if err := plugin.Guard("Operations", func() error { offered = operator.Operations(); return nil }); err != nil {
			return nil, failure(http.StatusInternalServerError, "%s", loaded.Redact(err.Error()))
		}
	}
	if run := offered[name]; run != nil {
		return run, nil
	}
	has := "none"
	if len(offered) > 0 {
		has = strings.Join(slices.Sorted(maps.Keys(offered)), ", ")
	}
	return nil, failure(http.StatusNotFound, "Connector %s has no operation %.100q: its class, %s, has %s", loaded.Name, name, loaded.Plugin.Class, has)
}

// completeRequest fills in what the caller left out, and hides secrets in the progress.
func completeRequest(request connect.Request, redact func(string) string) connect.Request {
	if len(request.Arguments) == 0 {
		request.Arguments = json.RawMessage("{}")
	}
	request.Redact = redact
	report := request.Progress
	request.Progress = func(p connect.Progress) {
		if report != nil {
			p.Step = redact(p.Step)
			report(p)
		}
	}
	return request
}

package rest

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"time"

	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime"
)

// Apply creates a connector or replaces its config, through the leader, and
// leaves one that is up to date alone. initialState may be empty, and counts
// only for a new connector. Apply outwaits rebalances and outages until ctx
// ends; a rejected config is a *runtime.Error.
func (s *Server) Apply(ctx context.Context, worker *runtime.Worker, name string, config map[string]string, initialState string) error {
	select {
	case <-worker.Ready():
	case <-ctx.Done():
		return ctx.Err()
	}
	a, wanted := s.newAPI(worker), map[string]string{"name": name}
	maps.Copy(wanted, config)
	backoff := signal.Backoff{First: forwardPause, Longest: 5 * time.Second}
	for {
		err := a.applyOnce(ctx, name, wanted, initialState)
		if err == nil {
			return nil
		}
		if code := asError(err).Code; code != http.StatusConflict && code < http.StatusInternalServerError {
			return err
		}
		if !backoff.Wait(ctx) {
			return ctx.Err()
		}
		a.log.Warn("Trying again to store a connector", "connector", name, "cause", err)
	}
}

func (a *api) applyOnce(ctx context.Context, name string, config map[string]string, initialState string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stored, err := a.worker.Connector(ctx, name)
	switch {
	case err == nil && maps.Equal(stored.Config, config):
		return nil
	case err == nil:
		return a.callSelf(ctx, http.MethodPut, connectorPath(name)+"/config", config, func(*call) (reply, error) {
			_, _, err := a.worker.PutConfig(ctx, name, config)
			return reply{}, err
		})
	case asError(err).Code != http.StatusNotFound:
		return err
	}
	request := map[string]any{"name": name, "config": config}
	if initialState != "" {
		request["initial_state"] = initialState
	}
	return a.callSelf(ctx, http.MethodPost, "/connectors", request, createConnector)
}

// callSelf handles a request of the worker's own, forwarding it like any other.
func (a *api) callSelf(ctx context.Context, method, path string, body any, handle func(*call) (reply, error)) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, method, path, bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	a.logins.sign(request)
	_, err = (&call{api: a, Request: request, body: encoded}).complete(handle)
	return err
}

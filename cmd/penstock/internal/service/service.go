// Package service puts a worker and its REST server together, from a file and
// the environment.
package service

import (
	"context"
	"errors"
	"fmt"

	"github.com/penstock-connect/penstock/cmd/penstock/internal/console"
	"github.com/penstock-connect/penstock/internal/conffile"
	"github.com/penstock-connect/penstock/rest"
	"github.com/penstock-connect/penstock/runtime"
)

// Service is a worker whose ports are open.
type Service struct {
	Worker *runtime.Worker
	Server *rest.Server
}

// Listen opens the ports and makes the worker. The options hold its plugins and version.
func Listen(s Settings, options runtime.Options, l console.Logging) (Service, error) {
	server, err := rest.Listen(s.API)
	if err != nil {
		return Service{}, err
	}
	options.Log, options.Level = l.Log, l.Level
	options.AdvertisedURL, options.PeerClient = server.AdvertisedURL(), server.PeerClient()
	worker, err := runtime.New(s.Worker, options)
	if err != nil {
		server.Close()
		return Service{}, err
	}
	for _, warning := range s.Warnings(worker) {
		worker.Logger("main").Warn(warning)
	}
	return Service{worker, server}, nil
}

// Run serves until ctx ends, with job beside it. A failed job stops the worker
// in good order.
func (s Service) Run(ctx context.Context, job func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	result := make(chan error, 1)
	go func() {
		err := job(ctx)
		if ctx.Err() != nil {
			err = nil // it was cut short by the stop
		} else if err != nil {
			cancel()
		}
		result <- err
	}()
	err := s.Server.Run(ctx, s.Worker)
	cancel()
	return errors.Join(<-result, err)
}

// Apply creates or updates a connector.
func (s Service) Apply(ctx context.Context, c conffile.Connector) error {
	if err := s.Server.Apply(ctx, s.Worker, c.Name, c.Values, c.InitialState); err != nil {
		return console.ExitError{Code: console.ExitRejected, Cause: fmt.Errorf("connector %q was rejected: %w", c.Name, err)}
	}
	return nil
}

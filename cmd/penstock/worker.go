package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka"
	"github.com/penstock-connect/penstock/connectors/pubsub"
	"github.com/penstock-connect/penstock/internal/conffile"
	"github.com/penstock-connect/penstock/rest"
	"github.com/penstock-connect/penstock/runtime"
)

func plugins() []connect.Plugin {
	return []connect.Plugin{pubsub.PullSource(), pubsub.VideoplazaSource(), pubsub.GoogleSource(), kafka.Source(), kafka.MirrorSource()}
}

// settings are a worker's and its API's.
type settings struct {
	worker   *runtime.Settings
	api      *rest.Settings
	warnings []string
}

func parseSettings(file conffile.File) (settings, error) {
	s := settings{api: new(rest.Settings)}
	var err error
	if s.worker, err = runtime.LoadSettings(file.Values, s.api.Declare); err != nil {
		return s, err
	}
	s.warnings = append(file.Warnings, s.worker.Warnings()...)
	return s, nil
}

// settingsFrom lays the environment over a worker file, which may be empty.
func settingsFrom(file conffile.File) (settings, error) {
	if err := checkIsWorkers(file); err != nil {
		return settings{}, err
	}
	file, err := file.WithEnvironment(os.Environ())
	if err != nil {
		return settings{}, err
	}
	return parseSettings(file)
}

var dottedKey = regexp.MustCompile(`^(\w+)\.[\w.-]+$`)

// checkIsWorkers refuses a file that was meant for something else. A worker
// has a default for everything, so it would run on any such file.
func checkIsWorkers(file conffile.File) error {
	if _, isConnectors := file.Values[classKey]; isConnectors {
		return errors.New("it has a connector.class, so it is a connector's file: give the worker's")
	}
	if len(file.Values) == 0 {
		return nil
	}
	defaults, err := parseSettings(conffile.File{})
	if err != nil {
		return err
	}
	// A key's first word is enough, so that a misspelt one still gets its own warning.
	firstWords := []string{"producer", "consumer", "admin", "config"}
	for _, d := range defaults.worker.Definitions() {
		word, _, _ := strings.Cut(d.Name, ".")
		firstWords = append(firstWords, word)
	}
	for key := range file.Values {
		match := dottedKey.FindStringSubmatch(key)
		// A dedicated MirrorMaker's file, with its clusters, gets advice of its own later.
		if key == "listeners" || key == "clusters" || match != nil && slices.Contains(firstWords, match[1]) {
			return nil
		}
	}
	return errors.New("none of its keys is a worker's setting, so it is not a worker's file: " +
		"write lines such as bootstrap.servers=localhost:9092. CONNECT_ names belong in the environment")
}

// readSettings is settingsFrom for a path, which may be empty.
func readSettings(path string) (settings, error) {
	var file conffile.Connector
	if path != "" {
		var err error
		if file, err = conffile.Read(path); err != nil {
			return settings{}, err
		}
	}
	return settingsFrom(file.File)
}

func (s settings) newWorker(options runtime.Options) (*runtime.Worker, error) {
	b := currentBuild()
	options.Plugins, options.Version, options.Commit = plugins(), b.version, b.commit
	return runtime.New(s.worker, options)
}

// service is a worker whose ports are open.
type service struct {
	worker *runtime.Worker
	server *rest.Server
}

func (s settings) listen(l logging) (service, error) {
	server, err := rest.Listen(s.api)
	if err != nil {
		return service{}, err
	}
	worker, err := s.newWorker(runtime.Options{Log: l.log, Level: l.level, AdvertisedURL: server.AdvertisedURL(), PeerClient: server.PeerClient()})
	if err != nil {
		server.Close()
		return service{}, err
	}
	for _, warning := range s.warnings {
		worker.Logger("main").Warn(warning)
	}
	return service{worker, server}, nil
}

// run serves until ctx ends, with job beside it. A failed job stops the worker
// in good order.
func (s service) run(ctx context.Context, job func(context.Context) error) error {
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
	err := s.server.Run(ctx, s.worker)
	cancel()
	return errors.Join(<-result, err)
}

func (s service) apply(ctx context.Context, c conffile.Connector) error {
	if err := s.server.Apply(ctx, s.worker, c.Name, c.Values, c.InitialState); err != nil {
		return exitError{exitRejected, fmt.Errorf("connector %q was rejected: %w", c.Name, err)}
	}
	return nil
}

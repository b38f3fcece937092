package runtime

import (
	"context"
	"maps"
	"net/http"
	"strings"

	"github.com/penstock-connect/penstock/runtime/internal/catalog"
	"github.com/penstock-connect/penstock/runtime/internal/herder"
	"github.com/penstock-connect/penstock/runtime/internal/state"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// Connectors lists the connectors' names, sorted.
func (w *Worker) Connectors(ctx context.Context) ([]string, error) {
	_, snapshot, err := w.read(ctx)
	return snapshot.Names(), err
}

// Connector returns a connector's config as it was stored.
func (w *Worker) Connector(ctx context.Context, name string) (ConnectorInfo, error) {
	_, connector, err := w.find(ctx, name)
	if err != nil {
		return ConnectorInfo{}, err
	}
	return w.describe(name, connector), nil
}

// Tasks returns a connector's task configs.
func (w *Worker) Tasks(ctx context.Context, name string) ([]TaskInfo, error) {
	_, connector, err := w.find(ctx, name)
	tasks := []TaskInfo{}
	for i, config := range connector.Tasks {
		tasks = append(tasks, TaskInfo{ID: TaskID{Connector: name, Task: i}, Config: maps.Clone(config)})
	}
	return tasks, err
}

func (w *Worker) describe(name string, c state.Connector) ConnectorInfo {
	info := ConnectorInfo{Name: name, Config: maps.Clone(c.Config), Tasks: []TaskID{}, Type: w.typeOf(c)}
	for i := range c.Tasks {
		info.Tasks = append(info.Tasks, TaskID{Connector: name, Task: i})
	}
	return info
}

func (w *Worker) typeOf(c state.Connector) string {
	if class, found := w.loader.Plugins.Find(catalog.Connector, c.Config["connector.class"]); found {
		return class.Type()
	}
	return "unknown"
}

// Create adds a connector. initialState is RUNNING, PAUSED or STOPPED in any
// case, or empty for RUNNING.
func (w *Worker) Create(ctx context.Context, name string, config map[string]string, initialState string) (ConnectorInfo, error) {
	target, known := map[string]wire.Target{
		"": wire.Started, "RUNNING": wire.Started, "PAUSED": wire.Paused, "STOPPED": wire.Stopped,
	}[strings.ToUpper(initialState)]
	if !known {
		return ConnectorInfo{}, failure(http.StatusBadRequest, "initial_state is %.100q: use RUNNING, PAUSED or STOPPED", initialState)
	}
	name = strings.TrimSpace(name)
	valid, err := w.accept(ctx, name, config)
	if err != nil {
		return ConnectorInfo{}, err
	}
	return w.store(ctx, name, target, func(stored map[string]string) (accepted, error) {
		if stored != nil {
			return accepted{}, failure(http.StatusConflict, "Connector %s already exists", name)
		}
		return valid, nil
	})
}

// PutConfig creates a connector, or replaces its config.
func (w *Worker) PutConfig(ctx context.Context, name string, config map[string]string) (info ConnectorInfo, created bool, err error) {
	valid, err := w.accept(ctx, name, config)
	if err != nil {
		return ConnectorInfo{}, false, err
	}
	info, err = w.store(ctx, name, wire.Started, func(stored map[string]string) (accepted, error) {
		created = stored == nil
		return valid, nil
	})
	return info, created, err
}

// PatchConfig changes some of a connector's keys; nil removes one.
func (w *Worker) PatchConfig(ctx context.Context, name string, patch map[string]*string) (ConnectorInfo, error) {
	patched := func(stored map[string]string) map[string]string {
		config := maps.Clone(stored)
		for key, value := range patch {
			if delete(config, key); value != nil {
				config[key] = *value
			}
		}
		return config
	}
	// Checks that do I/O come first, so that they hold up no other write.
	if c, stored, err := w.find(ctx, name); err == nil && c.herder.Member.View().Leader {
		if _, err := w.accept(ctx, name, patched(stored.Config)); err != nil {
			return ConnectorInfo{}, err
		}
	}
	return w.store(ctx, name, wire.Started, func(stored map[string]string) (accepted, error) {
		if stored == nil {
			return accepted{}, notFound(name)
		}
		return w.acceptBy(ctx, name, patched(stored), w.loader.Load)
	})
}

// store writes the config that decide makes of the stored one, which is nil for
// a new connector. A new connector starts in the initial state.
func (w *Worker) store(ctx context.Context, name string, initial wire.Target,
	decide func(stored map[string]string) (accepted, error),
) (info ConnectorInfo, err error) {
	err = w.lead(ctx, name, func(ctx context.Context, turn *herder.Turn) error {
		connector, exists := turn.Snapshot.Connector(name)
		valid, err := decide(connector.Config)
		if err != nil {
			return err
		}
		var entries []wire.ConfigEntry
		if !exists && connector.Target != initial {
			entries = append(entries, wire.ConfigEntry{Kind: wire.KindTarget, Name: name, Target: initial})
		}
		connector.Config = valid.config
		info = w.describe(name, connector)
		info.Warnings = valid.warnings
		return turn.Append(ctx, append(entries, wire.ConfigEntry{Kind: wire.KindConnector, Name: name, Properties: valid.config})...)
	})
	return info, err
}

// Delete removes a connector. Its offsets stay.
func (w *Worker) Delete(ctx context.Context, name string) error {
	err := w.leadExisting(ctx, name,
		wire.ConfigEntry{Kind: wire.KindConnector, Name: name, Tombstone: true},
		wire.ConfigEntry{Kind: wire.KindTarget, Name: name, Tombstone: true})
	if err == nil {
		w.cluster.statuses.ResetTopics(name)
	}
	return err
}

func (w *Worker) lead(ctx context.Context, name string, write func(context.Context, *herder.Turn) error) error {
	c, err := w.started(ctx)
	if err != nil {
		return err
	}
	return publicError(name, c.herder.Lead(ctx, write))
}

// leadExisting has the leader append entries about a connector that must exist.
func (w *Worker) leadExisting(ctx context.Context, name string, entries ...wire.ConfigEntry) error {
	return w.lead(ctx, name, func(ctx context.Context, turn *herder.Turn) error {
		if _, exists := turn.Snapshot.Connector(name); !exists {
			return notFound(name)
		}
		return turn.Append(ctx, entries...)
	})
}

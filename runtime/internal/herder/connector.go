package herder

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"runtime/debug"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/spec"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// pluginGrace is how long a connector has to return from a cancelled call.
const pluginGrace = time.Second

var errPlanChanged = errors.New("the connector asks for a new plan")

// runConnector plans the connector's tasks, and keeps that plan committed.
func (h *Herder) runConnector(ctx context.Context, in *instance) error {
	loaded, err := h.load(in, in.connector.Config)
	if err != nil {
		return err
	}
	target := in.connector.Target
	state := map[wire.Target]wire.State{wire.Started: wire.StateRunning, wire.Paused: wire.StatePaused, wire.Stopped: wire.StateStopped}[target]
	in.report(state, nil, time.Time{})
	// Paused tasks are replanned too, or they would resume on an old config.
	if target == wire.Stopped || target == wire.Paused && len(in.connector.Tasks) == 0 {
		<-ctx.Done()
		return nil
	}

	offsets := h.offsetsOnDemand(loaded)
	env := h.env(loaded, in.log, offsets)
	env.Trouble = in.troubleReporter(state)
	if c := in.connector; maps.Equal(c.TasksConfig, c.Config) {
		env.Planned = c.Tasks
	}
	for {
		var tasks []map[string]string
		err := in.retry(ctx, state, func() (err error) {
			tasks, err = h.plan(ctx, in, loaded, env)
			return err
		})
		if err == nil {
			err = h.keepPlan(ctx, in, state, tasks, loaded.Source, env)
		}
		if !errors.Is(err, errPlanChanged) {
			return err
		}
	}
}

func (h *Herder) env(loaded *spec.Connector, log *slog.Logger, offsets connect.OffsetReader) connect.Env {
	return connect.Env{
		Connector: loaded.Name, Task: wire.ConnectorItself, Log: log, Offsets: offsets, Trouble: func(error) {},
		Destination: loaded.Destination, InternalTopics: h.internalTopics(loaded), ExactlyOnce: h.opts.ExactlyOnce,
	}
}

// troubleReporter returns a connector's Env.Trouble.
func (in *instance) troubleReporter(state wire.State) func(error) {
	return func(cause error) {
		in.reportMu.Lock()
		since := in.stalledSince
		in.reportMu.Unlock()
		if cause == nil && since.IsZero() {
			return
		}
		if since.IsZero() {
			since = time.Now()
		}
		in.report(state, cause, since)
	}
}

// plan returns whole task configs, as Java workers expect to find them.
func (h *Herder) plan(ctx context.Context, in *instance, loaded *spec.Connector, env connect.Env) ([]map[string]string, error) {
	overlays, err := callPlugin(ctx, func() ([]map[string]string, error) { return loaded.Source.Plan(ctx, env, loaded.MaxTasks) })
	if err != nil {
		return nil, err
	}
	if len(overlays) > loaded.MaxTasks {
		if loaded.EnforceMaxTasks {
			return nil, fmt.Errorf("the connector planned %d tasks, but tasks.max is %d: raise tasks.max", len(overlays), loaded.MaxTasks)
		}
		in.log.Warn("The connector planned more tasks than tasks.max", "tasks", len(overlays))
	}
	tasks := make([]map[string]string, len(overlays))
	for i, overlay := range overlays {
		tasks[i] = maps.Clone(in.connector.Config)
		for key, value := range overlay {
			// The plugin saw a placeholder's secret; only the placeholder is stored.
			if !strings.Contains(tasks[i][key], "${") || loaded.Redact(value) == value {
				tasks[i][key] = value
			}
		}
		tasks[i]["task.class"] = loaded.Plugin.TaskClass
	}
	return tasks, nil
}

// keepPlan commits tasks, and again whenever a former owner's late write or
// compaction undoes that, until the connector asks for a new plan.
func (h *Herder) keepPlan(ctx context.Context, in *instance, state wire.State, tasks []map[string]string, source connect.Source, env connect.Env) error {
	publish := func() error {
		return in.retry(ctx, state, func() error { return h.publishTasks(ctx, in, tasks) })
	}
	changed := h.opts.Configs.Changed.Next()
	if err := publish(); err != nil {
		return err
	}
	watch, cancel := context.WithCancel(ctx)
	defer cancel()
	replan := make(chan error, 1)
	if replanner, ok := source.(connect.Replanner); ok {
		go func() {
			replan <- in.retry(watch, state, func() error {
				_, err := callPlugin(watch, func() (struct{}, error) { return struct{}{}, replanner.AwaitChange(watch, env) })
				return err
			})
		}()
	}
	for seen := int64(-1); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err := <-replan:
			if err == nil {
				err = errPlanChanged
			}
			return err
		case <-changed:
		}
		changed = h.opts.Configs.Changed.Next()
		if c, _ := h.opts.Configs.Snapshot().Connector(in.job.Connector); c.TasksMark != seen {
			seen = c.TasksMark
			if err := publish(); err != nil {
				return err
			}
		}
	}
}

// publishTasks has the leader commit tasks, unless they are committed already
// or the instance is about to be replaced.
func (h *Herder) publishTasks(ctx context.Context, in *instance, tasks []map[string]string) error {
	c, exists := h.opts.Configs.Snapshot().Connector(in.job.Connector)
	if !exists || c.ConfigMark != in.connector.ConfigMark || c.Target == wire.Stopped || c.HasTasks(tasks) {
		return nil
	}
	err := h.CommitTasks(ctx, in.job.Connector, tasks)
	if elsewhere, ok := errors.AsType[*ElsewhereError](err); ok {
		err = h.sendTasks(ctx, elsewhere.URL, in.job.Connector, tasks)
	}
	if errors.Is(err, ErrTooLarge) {
		return err
	}
	if err == nil {
		err = h.catchUp(ctx)
	}
	return connect.Retriable(err)
}

// callPlugin survives a panic, and a plugin that ignores its context.
func callPlugin[T any](ctx context.Context, call func() (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		var r result
		defer func() {
			if p := recover(); p != nil {
				r.err = fmt.Errorf("the connector panicked: %v\n%s", p, debug.Stack())
			}
			done <- r
		}()
		r.value, r.err = call()
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
	}
	select {
	case <-done:
	case <-time.After(pluginGrace):
	}
	var none T
	return none, ctx.Err()
}

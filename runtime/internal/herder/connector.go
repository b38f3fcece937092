package herder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/plugin"
	"github.com/penstock-connect/penstock/runtime/internal/spec"
	"github.com/penstock-connect/penstock/runtime/internal/topics"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

var errPlanChanged = errors.New("the connector asks for a new plan")

// runConnector plans the connector's tasks, and keeps that plan committed.
func (h *Herder) runConnector(ctx context.Context, in *instance) error {
	target := in.connector.Target
	if target == wire.Stopped {
		// It needs nothing of its config, which may no longer load.
		in.status.setState(wire.StateStopped)
		<-ctx.Done()
		return nil
	}
	loaded, report := h.load(in, in.connector.Config)
	if loaded == nil {
		return report.Err()
	}
	// A flow's connectors are given each other's keys, so their file is judged as a whole.
	if !h.opts.Dedicated {
		for _, warning := range report.Warnings {
			in.log.Warn(warning)
		}
	}
	in.status.setState(runningOrPaused(target == wire.Paused))
	// Paused tasks are replanned too, or they would resume on an old config.
	if target == wire.Paused && len(in.connector.Tasks) == 0 {
		<-ctx.Done()
		return nil
	}

	defer h.stopPlugin(in, loaded)
	env := h.connectorEnv(in, loaded, mainWork)
	env.Paused = target == wire.Paused
	if c := in.connector; maps.Equal(c.TasksConfig, c.Config) {
		env.Planned = h.resolved(c.Tasks)
	}
	for {
		var tasks []map[string]string
		err := in.retry(ctx, mainWork, func() (err error) {
			tasks, err = h.plan(ctx, in, loaded, env)
			return err
		})
		if err == nil {
			err = h.keepPlan(ctx, in, tasks, loaded, env)
		}
		if !errors.Is(err, errPlanChanged) {
			return err
		}
	}
}

func runningOrPaused(paused bool) wire.State {
	if paused {
		return wire.StatePaused
	}
	return wire.StateRunning
}

func (h *Herder) env(loaded *spec.Connector, log *slog.Logger, offsets connect.OffsetReader) connect.Env {
	return connect.Env{
		Connector: loaded.Name, Task: wire.ConnectorItself, Log: log, Offsets: offsets, Trouble: func(error) {},
		Destination: loaded.Destination, InternalTopics: h.internalTopics(loaded), ExactlyOnce: h.opts.ExactlyOnce,
		Topics: topics.For(h.opts.Clients, loaded, log),
	}
}

// connectorEnv is an Env whose trouble and notices show in the connector's status.
func (h *Herder) connectorEnv(in *instance, loaded *spec.Connector, a activity) connect.Env {
	env := h.env(loaded, in.log, h.offsetsOnDemand(loaded))
	env.Trouble = func(cause error) {
		if in.status.setStall(a, cause, time.Time{}); cause == nil {
			in.status.faults.Set(faultSource{activity: a, retried: true}, nil)
		}
	}
	env.OnNotice = func(subject, text string) { in.status.setNotice(a, subject, text) }
	return env
}

// resolved returns task configs with their placeholders filled in.
func (h *Herder) resolved(tasks []map[string]string) (resolved []map[string]string) {
	for _, config := range tasks {
		resolved = append(resolved, h.opts.Loader.Resolve(config))
	}
	return resolved
}

// plan returns whole task configs, as Java workers expect to find them.
func (h *Herder) plan(ctx context.Context, in *instance, loaded *spec.Connector, env connect.Env) ([]map[string]string, error) {
	overlays, err := plugin.Value(ctx, "Plan", func() ([]map[string]string, error) {
		if planner, ok := loaded.Instance().(connect.SinkPlanner); ok { // every source has that method too
			return planner.Plan(ctx, env, loaded.MaxTasks)
		}
		return make([]map[string]string, loaded.MaxTasks), nil
	})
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
		given := in.connector.Config
		if tasks[i] = maps.Clone(given); loaded.Plugin.ExactTaskSettings {
			clear(tasks[i])
		}
		for key, value := range overlay {
			// The plugin saw a placeholder's secret; only the placeholder is stored.
			value = loaded.RestorePlaceholders(key, value)
			if strings.Contains(given[key], "${") && loaded.Redact(value) != value {
				value = given[key]
			}
			tasks[i][key] = value
		}
		if !loaded.Plugin.ExactTaskSettings || tasks[i]["task.class"] == "" {
			tasks[i]["task.class"] = loaded.Plugin.TaskClass
		}
	}
	return tasks, nil
}

// keepPlan commits tasks, and again whenever a former owner's late write or
// compaction undoes that, until the connector asks for a new plan. The
// connector's own work runs for as long.
func (h *Herder) keepPlan(ctx context.Context, in *instance, tasks []map[string]string, loaded *spec.Connector, env connect.Env) error {
	publish := func() error {
		return in.retry(ctx, mainWork, func() error { return h.publishTasks(ctx, in, tasks) })
	}
	changed := h.opts.ConfigChanged.Next()
	if err := publish(); err != nil {
		return err
	}
	var calls sync.WaitGroup
	defer func() {
		returned := make(chan struct{})
		go func() { calls.Wait(); close(returned) }()
		plugin.AwaitReturn(returned) // a call that ignores its context is abandoned
		in.status.forget(ownWork)
	}()
	watch, cancel := context.WithCancel(ctx)
	defer cancel()
	ended := make(chan error, 2)
	if replanner, ok := loaded.Instance().(connect.Replanner); ok {
		calls.Go(func() {
			ended <- cmp.Or(in.retryLongCall(watch, mainWork, "AwaitChange", func() error { return replanner.AwaitChange(watch, env) }), errPlanChanged)
		})
	}
	if _, ok := loaded.Instance().(connect.Runner); ok && in.connector.Target == wire.Started {
		calls.Go(func() {
			if err := h.runOwnWork(watch, in, tasks); err != nil {
				ended <- err
			}
		})
	}
	for seen := int64(-1); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err := <-ended:
			return err
		case <-changed:
		}
		changed = h.opts.ConfigChanged.Next()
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
	if elsewhere, ok := errors.AsType[*ElsewhereError](err); ok && !h.opts.Dedicated {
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

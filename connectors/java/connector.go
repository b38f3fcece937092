package java

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/java/internal/codec"
	"github.com/penstock-connect/penstock/connectors/java/internal/discover"
	"github.com/penstock-connect/penstock/connectors/java/internal/jvm"
	"github.com/penstock-connect/penstock/internal/signal"
)

func connectorPlugin(c *class) connect.Plugin {
	plugin := connect.Plugin{Class: c.Name, Version: c.Version, ExactTaskSettings: true, Metrics: []*connect.Metric{pluginMetric}}
	if c.Kind&discover.Sink != 0 {
		plugin.NewSink = func() connect.Sink { return &sink{connector: connector{class: c}} }
	} else {
		plugin.New = func() connect.Source { return &source{connector: connector{class: c}} }
	}
	return plugin
}

// connector is what Java sources and sinks share. One value either plans or opens a task.
type connector struct {
	class    *class
	settings map[string]string

	// mu is held for a whole Plan or Open, which the worker may have abandoned.
	mu sync.Mutex
	// job is the Java connector, or a task that has not finished starting.
	job     *jvm.Job
	started bool
	replan  signal.Wakeup
	failed  chan error
}

func (c *connector) Declare(cfg *connect.Config) { c.settings = c.class.declare(cfg) }

// Plan starts the Java connector, which then runs until Stop.
func (c *connector) Plan(ctx context.Context, env connect.Env, maxTasks int) ([]map[string]string, error) {
	if env.Paused && env.Planned != nil {
		return env.Planned, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	tasks, err := c.plan(ctx, env, maxTasks)
	switch {
	case ctx.Err() != nil:
	case jvm.IsDeath(err), err != nil && !c.started, env.Paused:
		err = errors.Join(err, c.end(ctx))
	}
	return tasks, retriableIfLost(err)
}

func (c *connector) plan(ctx context.Context, env connect.Env, maxTasks int) (tasks []map[string]string, err error) {
	if c.job == nil {
		c.replan, c.failed = signal.NewWakeup(), make(chan error, 1)
		if c.job, err = c.class.open(ctx, connectorSpec(env, c.replan, c.failed)); err != nil {
			return nil, err
		}
	}
	if !c.started {
		if _, err := c.job.Resume(ctx, "start", func(w *codec.Writer) { w.Settings(c.settings) }); err != nil {
			return nil, err
		}
		c.started = true
	}
	r, err := c.job.Call(ctx, "plan", func(w *codec.Writer) { w.Count(maxTasks) })
	if err != nil {
		return nil, err
	}
	taskClass := r.Text()
	for range r.Count() {
		task := r.Settings()
		task["task.class"] = taskClass
		for _, key := range []string{"topics", "topics.regex"} { // as Java adds them
			if value, set := c.settings[key]; set {
				task[key] = value
			}
		}
		tasks = append(tasks, task)
	}
	return tasks, r.Err()
}

func connectorSpec(env connect.Env, replan signal.Wakeup, failed chan<- error) jvm.Spec {
	fail := func(err error) {
		select {
		case failed <- err:
		default:
		}
	}
	return jvm.Spec{
		Kind: "connector", Owner: jvm.Owner{Connector: env.Connector}, Task: -1, OnDeath: fail,
		Answer: func(ctx context.Context, name string, in *codec.Reader, out *codec.Writer) error {
			switch name {
			case "replan":
				replan.Notify()
			case "fail":
				fail(fmt.Errorf("the connector raised an error: %s", in.Text()))
			default:
				return answerOffsets(ctx, env, in, out)
			}
			return nil
		},
	}
}

// answerOffsets serves an OffsetStorageReader.
func answerOffsets(ctx context.Context, env connect.Env, in *codec.Reader, out *codec.Writer) error {
	partitions := make([]connect.Fields, in.Count())
	for i := range partitions {
		partitions[i] = codec.UnpackFields(in.PackedFields())
	}
	// Few plugins would retry, and Java's reader waits for Kafka too.
	offsets, err := env.Offsets.Read(ctx, partitions...)
	if connect.IsRetriable(err) {
		defer env.Trouble(nil)
	}
	for backoff := new(signal.Backoff); connect.IsRetriable(err) && backoff.Wait(ctx); {
		env.Trouble(err)
		offsets, err = env.Offsets.Read(ctx, partitions...)
	}
	for _, offset := range offsets {
		out.Fields(offset)
	}
	return err
}

// AwaitChange also returns when the JVM has died, so that Plan starts the connector again.
func (c *connector) AwaitChange(ctx context.Context, _ connect.Env) error {
	c.mu.Lock()
	replan, failed := c.replan, c.failed
	c.mu.Unlock()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-replan:
		return nil
	case err := <-failed:
		if !errors.Is(err, connect.ErrRestart) {
			return err
		}
		return c.Stop(ctx)
	}
}

// Stop implements [connect.Stopper].
func (c *connector) Stop(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.end(ctx)
}

func (c *connector) end(ctx context.Context) error {
	job, timeout := c.job, connectTimeout
	if c.started {
		timeout = max(stopTimeout, c.class.provider.grace)
	}
	if c.job, c.started, c.replan, c.failed = nil, false, nil, nil; job == nil {
		return nil
	}
	return job.End(ctx, timeout)
}

// AlterOffsets implements [connect.OffsetAlterer].
func (c *connector) AlterOffsets(ctx context.Context, env connect.Env, changes []connect.OffsetChange) error {
	r, err := c.class.inspect(ctx, "alterOffsets", func(w *codec.Writer) {
		w.Settings(c.settings)
		w.Count(len(changes))
		for _, change := range changes {
			w.Fields(change.Partition)
			w.Fields(change.Offset)
		}
	})
	if err == nil && !r.Flag() {
		env.Notice("offsets", "the connector did not look at the change, so any offsets that it keeps outside Kafka are as they were")
	}
	return withoutStack(err)
}

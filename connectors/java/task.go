package java

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/java/internal/codec"
	"github.com/penstock-connect/penstock/connectors/java/internal/jvm"
)

// showDeathFor is how long a task's status says that it was restarted, and why.
const showDeathFor = 5 * time.Minute

var pluginMetric = &connect.Metric{
	Name: "penstock_java_plugin_metric", Labels: []string{"name"},
	Help: "A value that a Java task has registered through PluginMetrics.",
}

// task is what a Java source's task and a sink's share.
type task struct {
	env     connect.Env
	job     *jvm.Job
	metrics atomic.Pointer[map[string]string]
	// endNotice is nil unless the status tells of a JVM's death.
	endNotice *time.Timer
}

type answerFunc = func(ctx context.Context, name string, in *codec.Reader, out *codec.Writer) error

// startTask starts a Java task. That cannot be cancelled, so if ctx ends first, the next
// call goes on waiting for the same start, and Stop ends it if there is none.
func (c *connector) startTask(ctx context.Context, t *task, kind string, answer answerFunc, arguments jvm.Arguments) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.job == nil {
		t.showDeath(c.class)
		c.job, err = c.class.open(ctx, jvm.Spec{
			Kind: kind, Owner: jvm.Owner{Connector: t.env.Connector}, Task: t.env.Task, OnDeath: t.env.Fail,
			Answer: func(ctx context.Context, name string, in *codec.Reader, out *codec.Writer) error {
				if name != "metrics" {
					return answer(ctx, name, in, out)
				}
				t.metrics.Store(new(in.Settings()))
				return nil
			},
		})
		if err != nil {
			return err
		}
	}
	_, err = c.job.Resume(ctx, "start", func(w *codec.Writer) {
		w.Settings(t.env.TaskSettings)
		arguments(w)
	})
	if err == nil {
		t.job, c.job = c.job, nil
	} else if ctx.Err() == nil || !errors.Is(err, ctx.Err()) {
		_ = c.end(ctx) // the start's error says more
	}
	return err
}

func (t *task) showDeath(c *class) {
	at, cause := c.provider.supervisor.LastDeath(jvm.Owner{Class: c.Name, Connector: t.env.Connector})
	if left := showDeathFor - time.Since(at); left > 0 && t.endNotice == nil {
		t.env.Notice("jvm", fmt.Sprintf("the task started again, because its JVM ended at %s: %s", at.UTC().Format(time.RFC3339), cause))
		t.endNotice = time.AfterFunc(left, func() { t.env.Notice("jvm", "") })
	}
}

// fail ends the task for an error that no call of the worker's can return.
func (t *task) fail(err error) {
	if t.env.Fail != nil {
		t.env.Fail(err)
	}
}

func (t *task) end(ctx context.Context, timeout time.Duration) error {
	if t.endNotice != nil {
		t.endNotice.Stop()
	}
	return t.job.End(ctx, timeout)
}

// Measure implements [connect.Measurer], with the values that the JVM last sent.
func (t *task) Measure(report func(*connect.Metric, float64, ...string)) {
	if metrics := t.metrics.Load(); metrics != nil {
		for name, text := range *metrics {
			if value, err := strconv.ParseFloat(text, 64); err == nil {
				report(pluginMetric, value, name)
			}
		}
	}
}

// setting returns a setting that the worker has checked, in lower case.
func (c *connector) setting(key string) string {
	return strings.ToLower(strings.TrimSpace(c.settings[key]))
}

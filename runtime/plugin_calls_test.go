package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/test/counter"
)

// wrapCounter returns a plugin of class Wrapped, whose sources wrap the counter.
func wrapCounter(wrap func(connect.Source) connect.Source) connect.Plugin {
	return connect.Plugin{Class: "Wrapped", New: func() connect.Source { return wrap(counter.Plugin().New()) }}
}

func (w *worker) waitConnectorTrace(name, part string) {
	w.t.Helper()
	waitFor(w.t, part, func() string {
		trace := must(w.Status(w.t.Context(), name)).Connector.Trace
		if part != "" && strings.Contains(trace, part) {
			return part
		}
		return trace
	})
}

type withRun struct {
	connect.Source
	run func(context.Context, connect.Env) error
}

func (s withRun) Run(ctx context.Context, env connect.Env) error { return s.run(ctx, env) }

func runner(run func(context.Context, connect.Env) error) connect.Plugin {
	return wrapCounter(func(s connect.Source) connect.Source { return withRun{s, run} })
}

func TestAConnectorsOwnWorkStopsOnAPause(t *testing.T) {
	var running, runs atomic.Int32
	w := newBench(t).start(nil, runner(func(ctx context.Context, env connect.Env) error {
		runs.Add(1)
		running.Add(1)
		defer running.Add(-1)
		env.Notice("plan", fmt.Sprint(len(env.Planned), " tasks are\nin force"))
		<-ctx.Done()
		return ctx.Err()
	}))
	w.create("c", counting("t", "connector.class", "Wrapped", "tasks.max", "2"))
	w.waitConnectorTrace("c", "Notice: 2 tasks are in force")

	check(t, w.Pause(t.Context(), "c"))
	status := w.waitStates("c", "PAUSED PAUSED PAUSED")
	if running.Load() != 0 || status.Connector.Trace != "" {
		t.Errorf("paused, with %d runs under way and the trace %q", running.Load(), status.Connector.Trace)
	}
	check(t, w.Resume(t.Context(), "c"))
	w.waitConnectorTrace("c", "Notice: 2 tasks are in force")
	if runs.Load() != 2 {
		t.Errorf("%d runs, want one before the pause and one after", runs.Load())
	}
}

func TestAConnectorsOwnWorkIsRetriedUntilItNeedsAPerson(t *testing.T) {
	var broken atomic.Bool
	w := newBench(t).start(nil, runner(func(context.Context, connect.Env) error {
		if broken.Load() {
			return errors.New("no right")
		}
		return connect.Retriable(errors.New("no broker"))
	}))
	w.create("c", counting("t", "connector.class", "Wrapped"))
	w.waitConnectorTrace("c", "and retrying: no broker")
	w.waitStates("c", "RUNNING RUNNING")
	broken.Store(true)
	wantText(t, w.waitStates("c", "FAILED RUNNING").Connector.Trace, "no right")
}

func TestAConnectorsOwnWorkMayHangOrPanic(t *testing.T) {
	var runs atomic.Int32
	w := newBench(t).start(nil, runner(func(_ context.Context, env connect.Env) error {
		if runs.Add(1) > 1 {
			panic("a bug")
		}
		env.Notice("work", "hanging")
		<-t.Context().Done()
		return nil
	}))
	w.create("c", counting("t", "connector.class", "Wrapped"))
	w.waitConnectorTrace("c", "Notice: hanging")
	check(t, w.Pause(t.Context(), "c"))
	w.waitStates("c", "PAUSED PAUSED")
	check(t, w.Resume(t.Context(), "c"))
	w.waitConnectorTrace("c", "panic in Run: a bug")
}

func TestAConnectorCanAskForATopic(t *testing.T) {
	b := newBench(t)
	w := b.start(nil, runner(func(ctx context.Context, env connect.Env) error {
		return env.Topics.Create(ctx, connect.Topic{Name: "asked", Partitions: 4, Replication: -1})
	}))
	w.create("c", counting("t", "connector.class", "Wrapped"))
	waitFor(t, "4", func() string {
		return fmt.Sprint(len(must(b.admin.ListTopics(t.Context()))["asked"].Partitions))
	})
}

func TestAPluginThatHangsOnADeletionHoldsUpNoOtherConnector(t *testing.T) {
	const connectors = 40 // at two seconds each, longer than any wait here
	release := make(chan struct{})
	defer close(release)
	var told atomic.Int32
	plugin := counter.Plugin()
	plugin.Class, plugin.Deleted = "Hanging", func(string) { told.Add(1); <-release }
	w := newBench(t).start(nil, plugin)
	for i := range connectors {
		w.create(fmt.Sprint(i), counting("t", "connector.class", "Hanging", "limit", "0"))
	}
	for i := range connectors {
		w.waitStates(fmt.Sprint(i), "RUNNING RUNNING")
	}
	for i := range connectors {
		check(t, w.Delete(t.Context(), fmt.Sprint(i)))
	}
	waitFor(t, fmt.Sprint(connectors), func() string { return fmt.Sprint(told.Load()) })
	w.create("other", counting("t"))
	w.waitStates("other", "RUNNING RUNNING")
}

// secretCopier gives its tasks the password under other keys.
type secretCopier struct {
	connect.Source
	password, copied, url string
	opened, planned       *atomic.Value
}

func (s *secretCopier) Declare(c *connect.Config) {
	s.Source.Declare(c)
	c.Password(&s.password, "password", "A secret.")
	c.String(&s.copied, "task.login", "A copy of it.")
	c.String(&s.url, "task.url", "A text with it.")
}

func (s *secretCopier) Plan(_ context.Context, env connect.Env, _ int) ([]map[string]string, error) {
	for _, task := range env.Planned {
		s.planned.Store(task["task.url"])
	}
	return []map[string]string{{"task.login": s.password, "task.url": "db://u:" + s.password + "@h"}}, nil
}

func (s *secretCopier) Open(ctx context.Context, env connect.Env) (connect.SourceTask, error) {
	s.opened.Store(s.copied + " " + s.url)
	return s.Source.Open(ctx, env)
}

func TestASecretThatAPlanCopiesIsStoredAsItsPlaceholder(t *testing.T) {
	file := filepath.Join(t.TempDir(), "secrets.properties")
	check(t, os.WriteFile(file, []byte("password=swordfish"), 0o600))
	var opened, planned atomic.Value
	w := newBench(t).start(
		map[string]string{"config.providers": "file", "config.providers.file.class": "org.apache.kafka.common.config.provider.FileConfigProvider"},
		wrapCounter(func(s connect.Source) connect.Source {
			return &secretCopier{Source: s, opened: &opened, planned: &planned}
		}))
	w.create("c", counting("t", "connector.class", "Wrapped", "password", "${file:"+file+":password}"))
	waitFor(t, "swordfish db://u:swordfish@h", func() string { return fmt.Sprint(opened.Load()) })
	if stored := fmt.Sprint(must(w.Tasks(t.Context(), "c"))); strings.Contains(stored, "swordfish") {
		t.Errorf("the secret is stored in %s", stored)
	}
	check(t, w.RestartConnector(t.Context(), "c"))
	waitFor(t, "db://u:swordfish@h", func() string { return fmt.Sprint(planned.Load()) })
}

var waiting = &connect.Metric{Name: "test_waiting_records", Help: "Records that wait."}

// unopenable is a counter with 100 records, whose task cannot be opened while broken.
type unopenable struct {
	connect.Source
	broken *atomic.Bool
}

func (s unopenable) Open(ctx context.Context, env connect.Env) (connect.SourceTask, error) {
	if s.broken.Load() {
		return nil, errors.New("broken")
	}
	return s.Source.Open(ctx, env)
}

func (s unopenable) MeasureBacklog(ctx context.Context, env connect.Env, report func(*connect.Metric, float64, ...string)) error {
	stored, err := env.Offsets.Read(ctx, connect.Fields{{Name: "stream", Value: env.Task}, {Name: "topic", Value: "t"}})
	if err == nil {
		next, _ := stored[0].Get("next").(int64)
		report(waiting, float64(100-next))
	}
	return err
}

func TestAFailedTasksBacklogIsMeasuredUntilItOpens(t *testing.T) {
	var broken atomic.Bool
	plugin := wrapCounter(func(s connect.Source) connect.Source { return unopenable{s, &broken} })
	plugin.Metrics = []*connect.Metric{waiting}
	w := newBench(t).start(nil, plugin)
	series := func() string {
		scrape := httptest.NewRecorder()
		w.Metrics().ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		for line := range strings.Lines(scrape.Body.String()) {
			if strings.HasPrefix(line, waiting.Name) {
				return strings.TrimSpace(line)
			}
		}
		return "none"
	}
	w.create("c", counting("t", "connector.class", "Wrapped"))
	w.waitOffsets("c", "[{map[stream:0 topic:t] map[next:10]}]")

	broken.Store(true)
	check(t, w.RestartTask(t.Context(), "c", 0))
	w.waitStates("c", "RUNNING FAILED")
	waitFor(t, `test_waiting_records{connector="c",task="0"} 90`, series)

	broken.Store(false)
	check(t, w.RestartTask(t.Context(), "c", 0))
	waitFor(t, "none", series)
}

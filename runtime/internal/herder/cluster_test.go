package herder_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/catalog"
	"github.com/penstock-connect/penstock/runtime/internal/herder"
	"github.com/penstock-connect/penstock/runtime/internal/member"
	"github.com/penstock-connect/penstock/runtime/internal/member/membertest"
	"github.com/penstock-connect/penstock/runtime/internal/spec"
	"github.com/penstock-connect/penstock/runtime/internal/store"
	"github.com/penstock-connect/penstock/runtime/internal/task"
	"github.com/penstock-connect/penstock/runtime/internal/task/source"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

const (
	session   = 10 * time.Second
	heartbeat = 3 * time.Second
	// settling is enough for the rounds that one change causes.
	settling = 5 * heartbeat
)

// cluster is a group of herders in memory, whose tasks move no records.
type cluster struct {
	t       *testing.T
	id      string
	group   membertest.Group
	configs membertest.Configs
	// stopTime is how long a task takes to stop.
	stopTime time.Duration

	mu       sync.Mutex
	workers  map[string]*worker
	statuses map[wire.Job]wire.Status
	tasks    map[wire.Job]*fakeTask // those running
	starts   map[wire.Job]int
	planErr  error
	ownWork  int // calls of Run under way

	backlogErr   error
	measurements int // calls of MeasureBacklog
}

func onFakeClock(t *testing.T, test func(*testing.T, *cluster)) {
	synctest.Test(t, func(t *testing.T) {
		test(t, &cluster{
			t: t, id: rand.Text(), workers: map[string]*worker{},
			statuses: map[wire.Job]wire.Status{}, tasks: map[wire.Job]*fakeTask{}, starts: map[wire.Job]int{},
		})
	})
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (c *cluster) locked(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

type worker struct {
	*herder.Herder
	link *membertest.Link
	stop func()
}

// start runs a worker that has the class Common, and the other classes given.
func (c *cluster) start(name string, classes ...string) *worker {
	var plugins catalog.Plugins
	for _, class := range append(classes, "Common") {
		plugins.Connectors = append(plugins.Connectors, connect.Plugin{Class: class, New: func() connect.Source { return fakeSource{c} }})
	}
	known, err := catalog.New(plugins)
	if err != nil {
		c.t.Fatal(err)
	}
	var shared spec.Worker
	var signing herder.Signing
	values := map[string]string{"bootstrap.servers": "127.0.0.1:1", "key.converter": "StringConverter", "value.converter": "StringConverter"}
	report := connect.Parse(func(config *connect.Config) { shared.Declare(config); signing.Declare(config) }, values, nil)
	if err := report.Err(); err != nil {
		c.t.Fatal(err)
	}
	w := &worker{link: c.group.Link()}
	w.Herder = herder.New(herder.Options{
		Group: member.Settings{
			GroupID: c.id, Protocols: []wire.Protocol{wire.Sessioned},
			SessionTimeout: session, HeartbeatInterval: heartbeat, RebalanceTimeout: time.Minute, SyncTimeout: time.Second,
		},
		Signing: signing, Servers: []string{values["bootstrap.servers"]}, URL: "http://" + name, Loader: spec.NewLoader(known, &shared, values, nil, nil), Coordinator: w.link,
		Configs: &c.configs, ConfigChanged: &c.configs.Changed, Offsets: new(store.Offsets), Statuses: statuses{c, name},
		NewTask: func(o task.Options, _ source.Options) task.Task {
			return &fakeTask{cluster: c, worker: name, options: o, end: make(chan error)}
		},
		Peers: &http.Client{Transport: c}, Logger: func(string) *slog.Logger { return slog.New(slog.DiscardHandler) },
	})
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	c.locked(func() { c.workers[name] = w })
	go func() {
		defer close(done)
		if err := w.Run(ctx); err != nil {
			c.t.Error(err)
		}
	}()
	w.stop = func() { cancel(); <-done }
	c.t.Cleanup(w.stop)
	pass(settling)
	return w
}

// RoundTrip serves the one call that these workers make: tasks sent to the leader.
func (c *cluster) RoundTrip(r *http.Request) (*http.Response, error) {
	var leader *worker
	c.locked(func() { leader = c.workers[r.URL.Host] })
	body, _ := io.ReadAll(r.Body)
	if err := leader.Verify(body, r.Header.Get("X-Connect-Authorization"), r.Header.Get("X-Connect-Request-Signature-Algorithm")); err != nil {
		return nil, err
	}
	var tasks []map[string]string
	if err := json.Unmarshal(body, &tasks); err != nil {
		return nil, err
	}
	err := leader.CommitTasks(r.Context(), strings.Split(r.URL.Path, "/")[2], tasks)
	return &http.Response{StatusCode: http.StatusNoContent, Body: http.NoBody}, err
}

func (c *cluster) put(name, class string, tasks int) {
	c.configs.Write(wire.ConfigEntry{Kind: wire.KindConnector, Name: name, Properties: map[string]string{
		"name": name, "connector.class": class, "tasks.max": fmt.Sprint(tasks),
	}})
	pass(settling)
}

func (c *cluster) setTarget(name string, target wire.Target) {
	c.configs.Write(wire.ConfigEntry{Kind: wire.KindTarget, Name: name, Target: target})
	pass(settling)
}

func (c *cluster) status(job wire.Job) (status wire.Status) {
	c.locked(func() { status = c.statuses[job] })
	return status
}

func (c *cluster) wantStatus(job wire.Job, state wire.State, trace string) {
	c.t.Helper()
	if got := c.status(job); got.State != state || !strings.Contains(got.Trace, trace) || trace == "" && got.Trace != "" {
		c.t.Fatalf("%s is %q with trace %q, want %q with %q", job, got.State, got.Trace, state, trace)
	}
}

// wantTasks checks how many tasks each worker runs.
func (c *cluster) wantTasks(want map[string]int) {
	c.t.Helper()
	got := map[string]int{}
	c.locked(func() {
		for _, task := range c.tasks {
			got[task.worker]++
		}
	})
	if !maps.Equal(got, want) {
		c.t.Fatalf("tasks by worker: %v, want %v", got, want)
	}
}

func (c *cluster) wantStarts(job wire.Job, want int) {
	c.t.Helper()
	var got int
	c.locked(func() { got = c.starts[job] })
	if got != want {
		c.t.Fatalf("%s has started %d times, want %d", job, got, want)
	}
}

func (c *cluster) endTask(job wire.Job, err error) {
	var task *fakeTask
	c.locked(func() { task = c.tasks[job] })
	task.end <- err
	pass(settling)
}

type fakeSource struct{ *cluster }

func (fakeSource) Declare(*connect.Config) {}

func (s fakeSource) Plan(_ context.Context, _ connect.Env, maxTasks int) (tasks []map[string]string, err error) {
	s.locked(func() { err = s.planErr })
	return make([]map[string]string, maxTasks), err
}

func (fakeSource) Open(context.Context, connect.Env) (connect.SourceTask, error) {
	panic("the fake task opens no source")
}

func (s fakeSource) Run(ctx context.Context, _ connect.Env) error {
	s.locked(func() { s.ownWork++ })
	<-ctx.Done()
	s.locked(func() { s.ownWork-- })
	return nil
}

func (s fakeSource) MeasureBacklog(context.Context, connect.Env, func(*connect.Metric, float64, ...string)) (err error) {
	s.locked(func() { s.measurements, err = s.measurements+1, s.backlogErr })
	return err
}

type fakeTask struct {
	task.Task // for the metrics, which these tests do not read
	cluster   *cluster
	worker    string
	options   task.Options
	end       chan error
	paused    atomic.Bool
	ended     atomic.Bool
}

// Run fails the test if the task is running anywhere already.
func (f *fakeTask) Run(ctx context.Context) error {
	c, job := f.cluster, wire.Job{Connector: f.options.Spec.Name, Task: f.options.ID}
	c.locked(func() {
		if other := c.tasks[job]; other != nil {
			c.t.Errorf("%s started on %s while it ran on %s", job, f.worker, other.worker)
		}
		c.tasks[job] = f
		c.starts[job]++
	})
	defer c.locked(func() { delete(c.tasks, job) })
	defer f.ended.Store(true)
	f.SetPaused(f.paused.Load())
	select {
	case err := <-f.end:
		return err
	case <-ctx.Done():
		time.Sleep(c.stopTime)
		return nil
	}
}

func (f *fakeTask) SetPaused(paused bool) {
	f.paused.Store(paused)
	f.options.OnStatus(task.Status{Paused: paused})
}

func (f *fakeTask) IsOpen() bool { return !f.ended.Load() }

// statuses is one worker's way to the cluster's status topic.
type statuses struct {
	*cluster
	worker string
}

func (s statuses) Jobs() (jobs []wire.Job) {
	s.locked(func() { jobs = slices.Collect(maps.Keys(s.statuses)) })
	return jobs
}

func (s statuses) Get(job wire.Job) (wire.Status, bool) {
	status := s.status(job)
	return status, status.WorkerID == s.worker
}

func (s statuses) Claim(job wire.Job, status wire.Status) {
	status.WorkerID = s.worker
	s.Put(job, status)
}

func (s statuses) Release(job wire.Job, status wire.Status) {
	if _, own := s.Get(job); own {
		s.Claim(job, status)
	}
}

func (s statuses) Put(job wire.Job, status wire.Status) {
	s.locked(func() { s.statuses[job] = status })
}

func (statuses) Disown()                     {}
func (statuses) SetGeneration(int32)         {}
func (statuses) Flush(context.Context) error { return nil }
func (statuses) UseTopic(wire.Job, string)   {}
func (statuses) OnTopicsReset(func(string))  {}

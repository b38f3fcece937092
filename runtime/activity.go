package runtime

import (
	"cmp"
	"context"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// parallelPeers bounds the workers that are asked for their activity at once.
const parallelPeers = 32

// Activity is the reply to GET /activity: how much the connectors have written,
// and how far behind they are.
type Activity struct {
	Workers    []WorkerActivity             `json:"workers"`
	Connectors map[string]ConnectorActivity `json:"connectors"`
}

// WorkerActivity says when a worker gave its figures, or why it gave none.
type WorkerActivity struct {
	WorkerID string `json:"worker_id"`
	// TimeMillis is by that worker's clock.
	TimeMillis int64  `json:"time_ms"`
	Error      string `json:"error,omitempty"`
}

// ConnectorActivity is the sum of a connector's tasks.
type ConnectorActivity struct {
	Figures
	// Complete is false if a worker that has one of the tasks gave no figures.
	Complete bool `json:"complete"`
	// Current is true once the stored config is planned into tasks, and each of
	// them has started with it.
	Current bool           `json:"current"`
	Tasks   []TaskActivity `json:"tasks"`
}

// TaskActivity is one task's figures, and the worker that measured them.
type TaskActivity struct {
	ID       int    `json:"id"`
	WorkerID string `json:"worker_id"`
	// Plan identifies the task configs with which it started, and is 0 before that.
	Plan int64 `json:"plan"`
	Figures
}

// Figures are the progress of a task or a connector.
type Figures struct {
	// Written counts the records confirmed since the task started.
	Written int64 `json:"written"`
	// Lag is in offsets, and nil if it is unknown.
	Lag *int64 `json:"lag,omitempty"`
	// OldestUnackedSeconds is what a Pub/Sub source has in place of a lag.
	OldestUnackedSeconds *float64 `json:"oldest_unacked_seconds,omitempty"`
}

func (f *Figures) add(other Figures) {
	f.Written += other.Written
	if other.Lag != nil {
		f.Lag = new(*cmp.Or(f.Lag, new(int64)) + *other.Lag)
	}
	if other.OldestUnackedSeconds != nil {
		f.OldestUnackedSeconds = new(max(*cmp.Or(f.OldestUnackedSeconds, new(float64)), *other.OldestUnackedSeconds))
	}
}

// Activity returns this worker's figures. Unless ask is nil, it adds those that
// ask gets from the leader and from each worker that has a task, given its URL.
// It never waits for Kafka.
func (w *Worker) Activity(ctx context.Context, ask func(ctx context.Context, workerURL string) (Activity, error)) (Activity, error) {
	c, err := w.started(ctx)
	if err != nil {
		return Activity{}, err
	}
	owners, peers := map[wire.Job]string{}, map[string]string{}
	all := Activity{Connectors: map[string]ConnectorActivity{}}
	snapshot := c.configs.Snapshot()
	for _, name := range snapshot.Names() {
		all.Connectors[name] = ConnectorActivity{Complete: true, Tasks: []TaskActivity{}}
		connector, _ := snapshot.Connector(name)
		for task := range connector.Tasks {
			job := wire.Job{Connector: name, Task: task}
			if status, _ := c.statuses.Get(job); status.WorkerID != "" && status.State != wire.StateUnassigned {
				owners[job], peers[w.urlOf(status.WorkerID)] = status.WorkerID, status.WorkerID
			}
		}
	}
	// The leader measures the lag of tasks that have no worker.
	if leader, err := url.Parse(strings.TrimRight(c.herder.Member.View().LeaderURL, "/")); err == nil && leader.Host != "" {
		peers[leader.String()] = cmp.Or(peers[leader.String()], leader.Host)
	}
	maps.DeleteFunc(peers, func(address, id string) bool { return ask == nil || id == w.id || address == w.urlOf(w.id) })
	all.merge(append(askPeers(ctx, peers, ask), w.ownActivity()), owners)
	for name, connector := range all.Connectors {
		stored, _ := snapshot.Connector(name)
		connector.Current = maps.Equal(stored.TasksConfig, stored.Config) && len(connector.Tasks) == len(stored.Tasks) &&
			!slices.ContainsFunc(connector.Tasks, func(task TaskActivity) bool { return task.Plan != stored.TasksMark })
		all.Connectors[name] = connector
	}
	return all, nil
}

// urlOf assumes that a group's workers share a scheme and a path, since a status
// names only a host and a port.
func (w *Worker) urlOf(workerID string) string {
	u, err := url.Parse(strings.TrimRight(w.opts.AdvertisedURL, "/"))
	if err != nil {
		return ""
	}
	ownHost, _, _ := net.SplitHostPort(w.id)
	if host, port, _ := net.SplitHostPort(workerID); host == ownHost {
		workerID = net.JoinHostPort(u.Hostname(), port) // a node on loopback goes by its machine's name
	}
	u.Host = workerID
	return u.String()
}

func askPeers(ctx context.Context, peers map[string]string, ask func(context.Context, string) (Activity, error)) []Activity {
	answers := make([]Activity, len(peers))
	var asking errgroup.Group
	asking.SetLimit(parallelPeers)
	for i, address := range slices.Sorted(maps.Keys(peers)) {
		asking.Go(func() (err error) {
			if answers[i], err = ask(ctx, address); err != nil {
				answers[i] = Activity{Workers: []WorkerActivity{{WorkerID: peers[address], Error: err.Error()}}}
			}
			return nil
		})
	}
	_ = asking.Wait() // a worker's fault is part of the reply
	return answers
}

// merge adds workers' figures to a's connectors. A task that two workers report,
// as while it moves, counts once.
func (a *Activity) merge(answers []Activity, owners map[wire.Job]string) {
	tasks := map[wire.Job]TaskActivity{}
	answered := map[string]bool{}
	for _, answer := range answers {
		for _, worker := range answer.Workers {
			if !answered[worker.WorkerID] {
				a.Workers, answered[worker.WorkerID] = append(a.Workers, worker), worker.Error == ""
			}
		}
		for name, connector := range answer.Connectors {
			for _, task := range connector.Tasks {
				job := wire.Job{Connector: name, Task: task.ID}
				if _, seen := tasks[job]; !seen || task.WorkerID == owners[job] {
					tasks[job] = task
				}
			}
		}
	}
	slices.SortFunc(a.Workers, func(x, y WorkerActivity) int { return cmp.Compare(x.WorkerID, y.WorkerID) })
	for job, task := range tasks {
		if connector, exists := a.Connectors[job.Connector]; exists {
			connector.add(task.Figures)
			connector.Tasks = append(connector.Tasks, task)
			a.Connectors[job.Connector] = connector
		}
	}
	for job, owner := range owners {
		connector := a.Connectors[job.Connector]
		connector.Complete = connector.Complete && answered[owner]
		a.Connectors[job.Connector] = connector
	}
	for _, connector := range a.Connectors {
		slices.SortFunc(connector.Tasks, func(x, y TaskActivity) int { return cmp.Compare(x.ID, y.ID) })
	}
}

// ownActivity fills in only the tasks of each connector.
func (w *Worker) ownActivity() Activity {
	reading := w.measure()
	own := Activity{Workers: []WorkerActivity{{WorkerID: w.id, TimeMillis: time.Now().UnixMilli()}}, Connectors: map[string]ConnectorActivity{}}
	tasks := map[wire.Job]Figures{}
	for id, backlog := range reading.Backlogs {
		tasks[id] = lagOf(backlog)
	}
	for id, job := range reading.Jobs {
		if job.Task == nil {
			continue
		}
		figures := lagOf(job.Task)
		figures.Written, figures.Lag = job.Task.Stats().Written, cmp.Or(figures.Lag, tasks[id].Lag)
		tasks[id] = figures
	}
	for id, figures := range tasks {
		task := TaskActivity{ID: id.Task, WorkerID: w.id, Figures: figures}
		if job := reading.Jobs[id]; job.Task != nil {
			task.Plan = job.TasksMark
		}
		own.Connectors[id.Connector] = ConnectorActivity{Tasks: append(own.Connectors[id.Connector].Tasks, task)}
	}
	return own
}

func lagOf(task connect.Measurer) Figures {
	var mu sync.Mutex // a plugin may report from any goroutine
	var figures Figures
	task.Measure(func(m *connect.Metric, value float64, _ ...string) {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case m == nil:
		case m.Name == "penstock_sink_lag_records", m.Name == "penstock_kafka_source_lag_records":
			figures.add(Figures{Lag: new(int64(value))})
		case m.Name == "penstock_pubsub_oldest_unacked_message_age_seconds":
			figures.add(Figures{OldestUnackedSeconds: &value})
		}
	})
	mu.Lock()
	defer mu.Unlock()
	return figures
}

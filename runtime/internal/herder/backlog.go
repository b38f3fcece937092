package herder

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/plugin"
	"github.com/penstock-connect/penstock/runtime/internal/reconcile"
	"github.com/penstock-connect/penstock/runtime/internal/spec"
	"github.com/penstock-connect/penstock/runtime/internal/state"
	"github.com/penstock-connect/penstock/runtime/internal/task/sink"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

const (
	backlogInterval = 2 * time.Second
	backlogTimeout  = 15 * time.Second
	// longestBacklogInterval is reached while the source refuses to be measured.
	// A refused login that is repeated often can lock the account.
	longestBacklogInterval = 5 * time.Minute
	// backlogCatchUp is how long a measurement waits for newer offsets than those
	// in memory.
	backlogCatchUp = time.Second
)

// backlog measures what waits for one task that is not open.
type backlog struct {
	tasksMark int64
	cancel    context.CancelFunc

	mu      sync.Mutex
	samples []sample
}

type sample struct {
	metric *connect.Metric
	value  float64
	labels []string
}

// Measure implements [connect.Measurer] with the latest samples.
func (b *backlog) Measure(report func(*connect.Metric, float64, ...string)) {
	b.mu.Lock()
	samples := b.samples
	b.mu.Unlock()
	for _, s := range samples {
		report(s.metric, s.value, s.labels...)
	}
}

// watchBacklogs keeps one goroutine measuring for each task that this worker
// answers for and that cannot measure itself.
func (h *Herder) watchBacklogs(ctx context.Context) {
	var measuring sync.WaitGroup
	defer measuring.Wait()
	var closedBefore map[wire.Job]bool
	for signal.Sleep(ctx, time.Until(signal.NextBeat(time.Now(), backlogInterval))) {
		_ = h.call(ctx, func() {
			snapshot := h.opts.Configs.Snapshot()
			closed := h.closedTasks(snapshot)
			for job, b := range h.backlogs {
				if c, _ := snapshot.Connector(job.Connector); !closed[job] || c.TasksMark != b.tasksMark {
					b.cancel()
					delete(h.backlogs, job)
				}
			}
			for job := range closed {
				// A task that is only starting will soon measure itself.
				in := h.running[job]
				starting := in != nil && !in.progress.Failed && !closedBefore[job]
				if h.backlogs[job] != nil || starting {
					continue
				}
				c, _ := snapshot.Connector(job.Connector)
				ctx, cancel := context.WithCancel(ctx)
				b := &backlog{tasksMark: c.TasksMark, cancel: cancel}
				h.backlogs[job] = b
				measuring.Go(func() { h.measureBacklog(ctx, b, job, c) })
			}
			closedBefore = closed
		})
	}
}

// closedTasks lists this worker's tasks whose source is not open, and on the
// leader also those that have no worker.
func (h *Herder) closedTasks(snapshot state.Snapshot) map[wire.Job]bool {
	closed := maps.Clone(h.suspended)
	for job := range h.reported {
		if in := h.running[job]; in == nil || in.currentTask() == nil || !in.currentTask().IsOpen() {
			closed[job] = true
		}
	}
	if view := h.Member.View(); view.Leader {
		for _, job := range view.Unowned {
			closed[job] = true
		}
	}
	maps.DeleteFunc(closed, func(job wire.Job, _ bool) bool { return !job.IsTask() || !reconcile.Wanted(snapshot, job) })
	return closed
}

// measureBacklog keeps its last samples through a fault, since the task's
// status already says why it is not open.
func (h *Herder) measureBacklog(ctx context.Context, b *backlog, job wire.Job, c state.Connector) {
	loaded, _ := h.opts.Loader.Load(taskConfig(c, job))
	if loaded == nil {
		return
	}
	measurer, ok := loaded.Source.Instance.(connect.BacklogMeasurer)
	if loaded.Sink != nil && job.Task == 0 {
		client, release, err := h.opts.Clients.Get(&loaded.Sink.Consumer.Fetch.Connection, h.log)
		if err != nil {
			return
		}
		defer release()
		measurer, ok = sink.Backlog{Client: client, Sink: loaded.Sink}, true
	}
	if !ok {
		return
	}
	log := h.opts.Logger(loaded.Plugin.Class).With("connector", job.Connector, "task", job.Task)
	env := h.env(loaded, log, h.offsetsInMemory(loaded))
	env.Task = job.Task
	refusals := signal.Backoff{First: backlogInterval, Longest: longestBacklogInterval}
	for {
		attempt, cancel := context.WithTimeout(ctx, backlogTimeout)
		samples, err := plugin.Value(attempt, "MeasureBacklog", func() (samples []sample, err error) {
			err = measurer.MeasureBacklog(attempt, env, func(m *connect.Metric, value float64, labels ...string) {
				samples = append(samples, sample{m, value, slices.Clone(labels)})
			})
			return samples, err
		})
		wait := backlogInterval
		if err == nil || connect.IsRetriable(err) || plugin.Interrupted(attempt, err) {
			refusals.Reset()
		} else {
			wait = refusals.Next()
		}
		cancel()
		if err == nil {
			b.mu.Lock()
			b.samples = samples
			b.mu.Unlock()
		} else if ctx.Err() == nil {
			log.Debug("Cannot measure the task's backlog", "cause", loaded.Redact(err.Error()))
		}
		if !signal.Sleep(ctx, wait) {
			return
		}
	}
}

// offsetsInMemory reads the worker's topic, which also has a copy of the offsets
// of a connector with its own. It answers with Kafka down.
func (h *Herder) offsetsInMemory(loaded *spec.Connector) connect.OffsetReader {
	offsets := h.opts.Offsets.For(loaded.Name, nil)
	return offsetReaderFunc(func(ctx context.Context, partitions ...connect.Fields) ([]connect.Fields, error) {
		ctx, cancel := context.WithTimeout(ctx, backlogCatchUp)
		defer cancel()
		_ = offsets.CatchUp(ctx)
		return offsets.Cached(partitions...)
	})
}

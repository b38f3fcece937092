package runtime

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/runtime/internal/herder"
	"github.com/penstock-connect/penstock/runtime/internal/metrics"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// MetricDefinition describes one of the metrics that [Worker.Metrics] serves.
type MetricDefinition struct {
	Name, Help string
	// Kind is counter, gauge or histogram.
	Kind   string
	Labels []string
	// Classes are the connectors that report it; the worker's own have none.
	Classes []string
}

// Metrics returns a handler that serves the worker's metrics to Prometheus. It
// never waits for Kafka, and works without Run.
func (w *Worker) Metrics() http.Handler { return w.scrapes }

// MetricDefinitions lists the worker's metrics and then its plugins', leaving
// out the usual go_ and process_ ones.
func (w *Worker) MetricDefinitions() []MetricDefinition {
	var definitions []MetricDefinition
	for _, d := range w.metrics.Definitions() {
		definitions = append(definitions, MetricDefinition{
			Name: d.Name, Help: d.Help, Kind: string(d.Kind), Labels: slices.Clone(d.Labels), Classes: slices.Clone(d.Classes),
		})
	}
	return definitions
}

func (w *Worker) prepareMetrics() (err error) {
	if w.metrics, err = metrics.New(slices.Concat(w.opts.Plugins, w.loader.Plugins.Provided())); err == nil {
		w.scrapes = w.metrics.Handler(w.measure, w.Logger("penstock.metrics"))
	}
	return err
}

func (w *Worker) measure() metrics.Reading {
	// LoadSettings has refused a malformed value.
	timeout, _ := strconv.ParseInt(strings.TrimSpace(w.settings.values["producer.delivery.timeout.ms"]), 10, 64)
	r := metrics.Reading{
		WorkerID: w.id, GroupID: w.settings.group.GroupID, Version: w.opts.Version, Commit: w.Info().Commit,
		DeliveryTimeout: time.Duration(timeout) * time.Millisecond,
	}
	if !isClosed(w.loaded) {
		return r
	}
	c := w.cluster
	r.Ready, r.Group = isClosed(w.ready), c.herder.Member.View()
	r.Connected = r.Ready && c.cutOff() == nil
	r.Damaged = map[string]int64{
		c.configs.Name(): c.configs.Damaged(), c.offsets.Name(): c.offsets.Damaged(), c.statuses.Name(): c.statuses.Damaged(),
	}
	// The loop never blocks, and a worker that has stopped has no jobs.
	jobs, _ := c.herder.LocalJobs(context.Background())
	r.Backlogs, _ = c.herder.Backlogs(context.Background())
	r.Jobs = make(map[wire.Job]metrics.Job, len(jobs))
	for _, local := range jobs {
		status, _ := c.statuses.Get(local.Job)
		job := metrics.Job{State: status.State, StalledSince: local.StalledSince, StallCause: stallCause(local, r.Connected), TasksMark: local.TasksMark}
		if local.Task != nil {
			job.Task = local.Task
		}
		r.Jobs[local.Job] = job
	}
	return r
}

// stallCause names what holds a job up, should it be stalled.
func stallCause(job herder.LocalJob, connected bool) string {
	switch {
	case !connected:
		return "kafka"
	case job.Task == nil:
		return "setup"
	}
	return cmp.Or(job.Task.HeldUpBy(), "setup")
}

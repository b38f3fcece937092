package connect

import "context"

// Metric declares a series that a connector's tasks report. The worker adds
// the labels "connector" and "task", and drops the series with the task.
type Metric struct {
	// Name is the full Prometheus name.
	Name, Help string
	// Counter is false for a gauge.
	Counter bool
	Labels  []string
}

// Measurer is a [SourceTask] with metrics, listed in its [Plugin].
type Measurer interface {
	// Measure reports current values, with one label value for each of the
	// metric's Labels. It may overlap any other call and must not block.
	Measure(report func(m *Metric, value float64, labelValues ...string))
}

// BacklogMeasurer is a [Source] that can tell what waits for a task that is not
// open: one that has failed, has no worker, or cannot start.
type BacklogMeasurer interface {
	// MeasureBacklog is called every few seconds, on a Source with that task's
	// settings. It reports what the open task's [Measurer] would say of its lag,
	// working from the stored offsets. It may ask the source system, and must
	// not need the worker's cluster, which may be down.
	MeasureBacklog(ctx context.Context, env Env, report func(m *Metric, value float64, labelValues ...string)) error
}

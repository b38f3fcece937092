package connect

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

package metrics

import (
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/time/rate"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

const (
	scrapeTimeout = 10 * time.Second
	maxScrapes    = 16
	// A fault recurs at every scrape, so it is logged only this often.
	complaintInterval = 10 * time.Minute
)

// Set is every metric of a worker and its plugins.
type Set struct {
	*builtin
	plugins pluginFamilies
}

// New checks the plugins' declarations.
func New(plugins []connect.Plugin) (*Set, error) {
	s := &Set{builtin: newBuiltin(), plugins: pluginFamilies{}}
	for _, plugin := range plugins {
		declared := plugin.Metrics
		if plugin.NewSink != nil {
			declared = slices.Concat(task.SinkMetrics, declared)
		}
		for _, m := range declared {
			if err := s.plugins.declare(plugin.Class, m, s.all); err != nil {
				return nil, fmt.Errorf("the metrics of connector plugin %s: %w", plugin.Class, err)
			}
		}
	}
	return s, nil
}

// Definitions lists the worker's metrics by subject, then the plugins' by name.
func (s *Set) Definitions() []Definition {
	var definitions []Definition
	for _, f := range s.all {
		definitions = append(definitions, f.Definition)
	}
	for _, name := range slices.Sorted(maps.Keys(s.plugins)) {
		definitions = append(definitions, s.plugins[name].Definition)
	}
	return definitions
}

// Handler serves what read returns at each scrape, with Go's and the process's
// usual metrics. A faulty series, such as one reported twice, is logged and left out.
func (s *Set) Handler(read func() Reading, log *slog.Logger) http.Handler {
	return serve(log, collector{s, read})
}

// FlowsHandler is Handler for several workers with the same plugins. Each one's
// series get its key in readers as the label flow.
func (s *Set) FlowsHandler(readers map[string]func() Reading, log *slog.Logger) http.Handler {
	var workers []prometheus.Collector
	for flow, read := range readers {
		workers = append(workers, prometheus.WrapCollectorWith(prometheus.Labels{flowLabel: flow}, collector{s, read}))
	}
	return serve(log, workers...)
}

func serve(log *slog.Logger, workers ...prometheus.Collector) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(workers...)
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError, ErrorLog: complaints{log, &rate.Sometimes{Interval: complaintInterval}},
		Timeout: scrapeTimeout, MaxRequestsInFlight: maxScrapes,
	})
}

type collector struct {
	set  *Set
	read func() Reading
}

// Describe names nothing, since New has checked the declarations.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(series chan<- prometheus.Metric) {
	c.set.render(c.read(), func(m prometheus.Metric) { series <- m })
}

type complaints struct {
	log       *slog.Logger
	sometimes *rate.Sometimes
}

func (c complaints) Println(parts ...any) {
	c.sometimes.Do(func() {
		c.log.Warn("A scrape lacked some series", "cause", fmt.Sprintf("%.2000s", fmt.Sprint(parts...)))
	})
}

// Package metrics declares a worker's Prometheus series and renders them. It
// keeps no values: each scrape reads the worker afresh, so a series lasts
// exactly as long as what it describes.
package metrics

import (
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/penstock-connect/penstock/connect"
)

// Kind says how a metric's value behaves.
type Kind string

// The kinds, by Prometheus' names.
const (
	Counter   Kind = "counter"
	Gauge     Kind = "gauge"
	Histogram Kind = "histogram"
)

// Definition describes a metric.
type Definition struct {
	Name, Help string
	Kind       Kind
	Labels     []string
	// Classes are the connectors that report it; the worker's own have none.
	Classes []string
}

// family is a metric that is ready to render.
type family struct {
	Definition
	desc      *prometheus.Desc
	valueType prometheus.ValueType
}

func newFamily(kind Kind, name, help string, labels ...string) *family {
	return &family{
		Definition: Definition{Name: name, Help: help, Kind: kind, Labels: labels},
		desc:       prometheus.NewDesc(name, help, labels, nil),
		valueType:  valueTypeOf(kind, name),
	}
}

// valueTypeOf leaves a metric untyped if its name, which dashboards made for
// Java fix, has an ending that Prometheus reserves for another type.
func valueTypeOf(kind Kind, name string) prometheus.ValueType {
	endsIn := func(suffix string) bool { return strings.HasSuffix(name, suffix) }
	switch {
	case kind == Counter && endsIn("_total"):
		return prometheus.CounterValue
	case kind == Gauge && !slices.ContainsFunc([]string{"_total", "_count", "_sum", "_bucket"}, endsIn):
		return prometheus.GaugeValue
	}
	return prometheus.UntypedValue
}

// sink takes the series of one scrape.
type sink func(prometheus.Metric)

func (out sink) add(f *family, value float64, labelValues ...string) {
	out.addBuilt(f)(prometheus.NewConstMetric(f.desc, f.valueType, value, labelValues...))
}

// addBuilt passes on a series, or else the reason why it could not be built.
func (out sink) addBuilt(f *family) func(prometheus.Metric, error) {
	return func(m prometheus.Metric, err error) {
		if err != nil {
			m = prometheus.NewInvalidMetric(f.desc, err)
		}
		out(m)
	}
}

func kindOf(m *connect.Metric) Kind {
	if m.Counter {
		return Counter
	}
	return Gauge
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

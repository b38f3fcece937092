package metrics

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/penstock-connect/penstock/connect"
)

// validName is what every Prometheus version takes for a metric or label.
var validName = regexp.MustCompile(`^_?[a-zA-Z][a-zA-Z0-9_]*$`)

// runtimePrefixes start the names of Go's and the process's metrics.
var runtimePrefixes = []string{"go_", "process_"}

// pluginFamilies holds the metrics that connectors declare, by name.
type pluginFamilies map[string]*family

// declare adds a plugin's metric. Plugins may share one if they agree on it.
func (p pluginFamilies) declare(class string, m *connect.Metric, own []*family) error {
	if err := checkDeclaration(m, own); err != nil {
		return err
	}
	f := newFamily(kindOf(m), m.Name, m.Help, append([]string{connectorLabel, taskLabel}, m.Labels...)...)
	if earlier := p[m.Name]; earlier != nil {
		if earlier.Help != f.Help || earlier.Kind != f.Kind || !slices.Equal(earlier.Labels, f.Labels) {
			return fmt.Errorf("%s is declared differently by %s: make the two agree, or rename one", m.Name, earlier.Classes[0])
		}
		f = earlier
	}
	if !slices.Contains(f.Classes, class) {
		f.Classes = append(f.Classes, class)
	}
	p[m.Name] = f
	return nil
}

func checkDeclaration(m *connect.Metric, own []*family) error {
	switch {
	case m == nil:
		return errors.New("one is nil")
	case !validName.MatchString(m.Name):
		return fmt.Errorf("%q is not a metric name: use letters, digits and underscores, starting with a letter", m.Name)
	case strings.TrimSpace(m.Help) == "":
		return fmt.Errorf("%s has no Help", m.Name)
	case isTaken(m.Name, own):
		return fmt.Errorf("the name %s is the worker's: choose another", m.Name)
	}
	for i, label := range m.Labels {
		switch {
		case !validName.MatchString(label):
			return fmt.Errorf("%s: %q is not a label name: use letters, digits and underscores, starting with a letter", m.Name, label)
		case label == connectorLabel || label == taskLabel:
			return fmt.Errorf("%s: the worker adds the label %s: remove it", m.Name, label)
		case slices.Contains(m.Labels[:i], label):
			return fmt.Errorf("%s has the label %s twice", m.Name, label)
		}
	}
	return nil
}

func isTaken(name string, own []*family) bool {
	return slices.ContainsFunc(runtimePrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) ||
		slices.ContainsFunc(own, func(f *family) bool {
			return name == f.Name || f.Kind == Histogram && strings.HasPrefix(name, f.Name+"_")
		})
}

// render adds what a task's source measures, and reports whether there was any.
// A faulty report costs only its own series. The task itself answers for a panic.
func (p pluginFamilies) render(source connect.Measurer, out sink, labels ...string) (measured bool) {
	// The lock keeps a source that reports after its return away from a finished scrape.
	var mu sync.Mutex
	open := true
	source.Measure(func(m *connect.Metric, value float64, labelValues ...string) {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case !open:
		case m == nil || p[m.Name] == nil:
			err := fmt.Errorf("connector %s reports %v, which no Plugin.Metrics lists", labels[0], m)
			out(prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err))
		default:
			out.add(p[m.Name], value, slices.Concat(labels, labelValues)...)
			measured = true
		}
	})
	mu.Lock()
	defer mu.Unlock()
	open = false
	return measured
}

//go:build integration

// Package metrics checks /metrics against what a real broker holds, and the
// alert rules and dashboard in examples/monitoring against /metrics.
package metrics

import (
	"bytes"
	"errors"
	"fmt"
	"log"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/penstock-connect/penstock/test/rig"
)

var kafka *rig.Kafka

func TestMain(m *testing.M) {
	var err error
	kafka, err = rig.StartKafka(rig.KafkaOptions{Proxied: true, Properties: map[string]string{"group.min.session.timeout.ms": "1000"}})
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(rig.Finish(m.Run(), kafka))
}

// scrape is one reply from /metrics.
type scrape struct {
	text    []byte
	samples model.Vector
}

func scrapeOf(t *testing.T, worker *rig.Worker) scrape {
	t.Helper()
	reply, err := worker.Do(http.MethodGet, "/metrics", nil)
	rig.Check(t, err)
	if reply.Code != http.StatusOK {
		t.Fatalf("GET /metrics: %v", reply)
	}
	parser := expfmt.NewTextParser(model.LegacyValidation)
	byName, err := parser.TextToMetricFamilies(bytes.NewReader(reply.Body))
	rig.Check(t, err)
	samples, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, slices.Collect(maps.Values(byName))...)
	rig.Check(t, err)
	return scrape{reply.Body, samples}
}

// with keeps the samples that have a label's value.
func (s scrape) with(label model.LabelName, value string) scrape {
	s.samples = slices.DeleteFunc(slices.Clone(s.samples), func(sample *model.Sample) bool { return string(sample.Metric[label]) != value })
	return s
}

func (s scrape) named(name string) model.Vector { return s.with(model.MetricNameLabel, name).samples }

func (s scrape) sum(name string) (total float64) {
	for _, sample := range s.named(name) {
		total += float64(sample.Value)
	}
	return total
}

// sums gives each metric's expected total over its series.
type sums map[string]float64

// await waits until a connector's metrics, or with "" the worker's own, have
// these sums. An absent metric never counts as 0.
func await(t *testing.T, worker *rig.Worker, connector string, want sums) (got scrape) {
	t.Helper()
	rig.Eventually(t, rig.Patience, func() (err error) {
		got = scrapeOf(t, worker).with("connector", connector)
		for name, total := range want {
			if len(got.named(name)) == 0 || got.sum(name) != total {
				err = errors.Join(err, fmt.Errorf("%s is %v, want a total of %v", name, got.named(name), total))
			}
		}
		return err
	})
	return got
}

// promtool returns all that the tool printed.
func promtool(input []byte, args ...string) (string, error) {
	command := exec.Command("promtool", args...)
	command.Stdin = bytes.NewReader(input)
	output, err := command.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("promtool %v: %w\n%s", args, err, output)
	}
	return string(output), err
}

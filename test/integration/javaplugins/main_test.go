//go:build integration

// Package javaplugins runs published Java plugins, unmodified, on real Kafka and
// real databases. The longer tests also have the build tag plugins, and run with
// `make java-plugins`.
package javaplugins

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/test/rig"
)

const (
	jsonConverter   = "org.apache.kafka.connect.json.JsonConverter"
	stringConverter = "org.apache.kafka.connect.storage.StringConverter"

	commitInterval = 500 * time.Millisecond
)

var kafka *rig.Kafka

func TestMain(m *testing.M) {
	var err error
	if kafka, err = rig.StartKafka(rig.KafkaOptions{}); err != nil {
		log.Fatal(err)
	}
	os.Exit(rig.Finish(m.Run(), kafka))
}

// newCluster gives the options for a new group's workers, of either kind.
func newCluster(plugins ...rig.Plugin) rig.WorkerOptions {
	return rig.WorkerOptions{
		Bootstrap: kafka.Bootstrap(), Group: rig.Name("group"), Plugins: plugins,
		Properties: map[string]string{
			"key.converter": stringConverter, "value.converter": stringConverter,
			"offset.flush.interval.ms": strconv.FormatInt(commitInterval.Milliseconds(), 10),
			"session.timeout.ms":       "6000", "heartbeat.interval.ms": "500",
			"scheduled.rebalance.max.delay.ms": "0",
			"java.options":                     "-XX:TieredStopAtLevel=1", // halves the CPU of a short run
		},
	}
}

// eventually waits for a condition, but not once a connector or task has failed.
func eventually(t *testing.T, w *rig.Worker, condition func() error) {
	t.Helper()
	rig.Eventually(t, rig.Patience, func() error {
		err := condition()
		var all map[string]struct{ Status rig.Status }
		if err == nil || w.Get("/connectors?expand=status", &all) != nil {
			return err
		}
		for name, connector := range all {
			for _, s := range append(connector.Status.Tasks, connector.Status.Connector) {
				if s.State == "FAILED" {
					t.Fatalf("%v, and %s has failed: %s", err, name, s.Trace)
				}
			}
		}
		return err
	})
}

// jvmOf returns the process ID of a Penstock worker's only JVM.
func jvmOf(t *testing.T, w *rig.Worker) int {
	t.Helper()
	children, err := w.Children()
	if err != nil || len(children) != 1 {
		t.Fatalf("the worker's child processes are %v, want one: %v", children, err)
	}
	return children[0]
}

// stop ends a Penstock worker in good order. Its JVM must be gone by then.
func stop(t *testing.T, w *rig.Worker) {
	t.Helper()
	jvm := jvmOf(t, w)
	if code, err := w.Term(); code != 0 || err != nil {
		t.Fatalf("the worker exited with %d: %v", code, err)
	}
	if rig.Alive(jvm) {
		t.Fatalf("JVM %d has outlived its worker", jvm)
	}
}

// awaitExit waits for a JVM that has lost its worker, or has been killed.
func awaitExit(t *testing.T, jvm int) {
	t.Helper()
	rig.Eventually(t, 10*time.Second, func() error { return wantEnded(jvm) })
}

func wantEnded(jvm int) error {
	if rig.Alive(jvm) {
		return fmt.Errorf("JVM %d still runs", jvm)
	}
	return nil
}

// values decodes the JSON of a topic's committed records.
func values[Value any](topic string) ([]Value, error) {
	records, err := kafka.Read(topic, rig.ReadCommitted)
	if err != nil {
		return nil, err
	}
	decoded := make([]Value, len(records))
	for i, r := range records {
		if err := json.Unmarshal(r.Value, &decoded[i]); err != nil {
			return nil, fmt.Errorf("offset %d of %s holds %q: %w", r.Offset, topic, r.Value, err)
		}
	}
	return decoded, nil
}

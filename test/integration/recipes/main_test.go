//go:build integration

// Package recipes runs docs/recipes.md in the real worker, on Apache Kafka, Google's
// emulator and a real schema registry.
package recipes

import (
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

var (
	kafka    *rig.Kafka
	emulator *rig.Emulator
	registry *rig.Registry
	worker   *rig.Worker
)

type settings = map[string]string

func TestMain(m *testing.M) {
	var failures [3]error
	var starting sync.WaitGroup
	starting.Go(func() { kafka, failures[0] = rig.StartKafka(rig.KafkaOptions{}) })
	starting.Go(func() { emulator, failures[1] = rig.StartEmulator(rig.JVM{}) })
	starting.Go(func() { registry, failures[2] = rig.StartRegistry() })
	starting.Wait()
	err := errors.Join(failures[:]...)
	if err == nil {
		worker, err = rig.StartPenstock(rig.WorkerOptions{Bootstrap: kafka.Bootstrap(), Env: []string{emulator.Env()}})
	}
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(rig.Finish(m.Run(), worker, registry, emulator, kafka))
}

// awaitRecords returns a topic's n records, and fails at once if the connector does.
func awaitRecords(t *testing.T, connector, topic string, n int) []*kgo.Record {
	t.Helper()
	rig.Eventually(t, rig.Patience, func() error {
		status, _ := worker.Status(connector)
		if slices.ContainsFunc(append(status.Tasks, status.Connector), func(s rig.State) bool { return s.State == "FAILED" }) {
			t.Fatalf("%+v", status)
		}
		if count, err := kafka.Count(topic); err != nil || count < int64(n) {
			return errors.Join(fmt.Errorf("topic %s has %d of %d records, with status %+v", topic, count, n, status), err)
		}
		return nil
	})
	records, err := kafka.Read(topic, rig.ReadCommitted)
	if rig.Check(t, err); len(records) != n {
		t.Fatalf("topic %s has %d records, want %d", topic, len(records), n)
	}
	return records
}

// contextOf returns one of a dead letter's __connect.errors.* headers.
func contextOf(letter *kgo.Record, name string) string {
	for _, h := range letter.Headers {
		if h.Key == "__connect.errors."+name {
			return string(h.Value)
		}
	}
	return ""
}

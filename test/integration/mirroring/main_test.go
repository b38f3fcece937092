//go:build integration

// Package mirroring moves topics and consumer groups between two Apache Kafka
// clusters, with Penstock and with Java's MirrorMaker.
package mirroring

import (
	"log"
	"os"
	"testing"

	"github.com/penstock-connect/penstock/test/rig"
)

// Each has one broker. All tests share them, so each names its own topics and
// groups, and selects no others.
var source, target *rig.Kafka

type settings = map[string]string

func TestMain(m *testing.M) {
	var err error
	source, target, err = rig.StartPair(rig.KafkaOptions{Properties: settings{
		"log.cleaner.backoff.ms":          "500",
		"log.retention.check.interval.ms": "1000",
		"log.initial.task.delay.ms":       "0",
	}})
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(rig.Finish(m.Run(), source, target))
}

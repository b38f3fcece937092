//go:build integration

// Package restapi compares the REST API and sinks with the Java worker's, and drives
// the API with other people's clients.
package restapi

import (
	"log"
	"os"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

const (
	mirrorClass = "org.apache.kafka.connect.mirror.MirrorSourceConnector"
	sourceTopic = "orders"
)

var kafka *rig.Kafka

func TestMain(m *testing.M) {
	var err error
	if kafka, err = rig.StartKafka(rig.KafkaOptions{}); err != nil {
		log.Fatal(err)
	}
	if err = kafka.CreateTopic(sourceTopic, 1, nil); err == nil {
		err = kafka.Produce(&kgo.Record{Topic: sourceTopic, Value: []byte("one")})
	}
	if err != nil {
		kafka.Stop()
		log.Fatal(err)
	}
	os.Exit(rig.Finish(m.Run(), kafka))
}

func workerOptions() rig.WorkerOptions {
	return rig.WorkerOptions{Bootstrap: kafka.Bootstrap(), Mirror: true, Properties: map[string]string{"offset.flush.interval.ms": "300"}}
}

// mirrorConfig is for the one connector that both kinds of worker have. It
// copies orders to east.orders.
func mirrorConfig() map[string]string {
	const bytes = "org.apache.kafka.connect.converters.ByteArrayConverter"
	return map[string]string{
		"connector.class":                  mirrorClass,
		"source.cluster.alias":             "east",
		"target.cluster.alias":             "west",
		"source.cluster.bootstrap.servers": kafka.Bootstrap(),
		"target.cluster.bootstrap.servers": kafka.Bootstrap(),
		"topics":                           sourceTopic,
		"replication.factor":               "1",
		"sync.topic.acls.enabled":          "false",
		"emit.offset-syncs.enabled":        "false",
		"key.converter":                    bytes,
		"value.converter":                  bytes,
	}
}

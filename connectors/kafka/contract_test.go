package kafka_test

import (
	"maps"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connect/connecttest"
	"github.com/penstock-connect/penstock/connectors/kafka"
	"github.com/penstock-connect/penstock/internal/standin"
)

func TestSourceContract(t *testing.T) {
	for name, test := range map[string]struct {
		plugin connect.Plugin
		config map[string]string
	}{
		"batches":    {kafka.Source(), map[string]string{"topic.format": "copy", "batch.interval.ms": "20"}},
		"continuous": {kafka.Source(), map[string]string{"topic.format": "copy", "batch.interval.ms": "0"}},
		"mirror":     {kafka.MirrorSource(), map[string]string{"source.cluster.alias": "a", "replication.factor": "1"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker, err := standin.StartKafka(standin.KafkaOptions{})
			if err != nil {
				t.Fatal(err)
			}
			defer broker.Close()
			if err := broker.CreateTopic("in", 2, nil); err != nil {
				t.Fatal(err)
			}
			producer, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.ProducerLinger(0))
			if err != nil {
				t.Fatal(err)
			}
			defer producer.Close()
			config := map[string]string{"source.cluster.bootstrap.servers": broker.Addr(), "topics": "in"}
			maps.Copy(config, test.config)

			if err := connecttest.TestSource(t.Context(), connecttest.Subject{
				Plugin: test.plugin, Config: config, Destination: map[string]string{"bootstrap.servers": broker.Addr()},
				Produce: func(values [][]byte) error {
					var records []*kgo.Record
					for _, value := range values {
						records = append(records, &kgo.Record{Topic: "in", Key: value, Value: value})
					}
					return producer.ProduceSync(t.Context(), records...).FirstErr()
				},
			}); err != nil {
				t.Fatal(err)
			}
		})
	}
}

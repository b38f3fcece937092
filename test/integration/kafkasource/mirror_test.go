//go:build integration

package kafkasource

import (
	"maps"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

func TestTakingTurnsWithMirrorMaker(t *testing.T) {
	t.Parallel()
	const partitions, part, bytes = 3, 3000, "org.apache.kafka.connect.converters.ByteArrayConverter"
	topic, producer := newTopic(t, partitions, nil), newProducer(t)
	mirror := "a." + topic
	add := func(turn int) {
		produce(t, producer, turn*part, (turn+1)*part, func(i int) *kgo.Record {
			r := numbered(topic, partitions, 10)(i)
			r.Headers = []kgo.RecordHeader{{Key: "trace", Value: []byte("abc")}}
			return r
		})
	}
	options := rig.WorkerOptions{Bootstrap: destination.Bootstrap(), Group: rig.Name("mirror"), Mirror: true, Properties: settings{
		"key.converter": bytes, "value.converter": bytes, "header.converter": bytes, "scheduled.rebalance.max.delay.ms": "0",
		"task.shutdown.graceful.timeout.ms": "60000", "offset.flush.timeout.ms": "60000",
	}}

	add(0)
	java := rig.NewJavaWorker(t, options)
	rig.Check(t, java.CreateConnector("mirror", settings{
		"connector.class": "org.apache.kafka.connect.mirror.MirrorSourceConnector", "tasks.max": "2", "topics": topic,
		"source.cluster.alias": "a", "source.cluster.bootstrap.servers": source.Bootstrap(),
		"target.cluster.alias": "b", "target.cluster.bootstrap.servers": destination.Bootstrap(),
		"replication.factor": "1", "emit.offset-syncs.enabled": "false", "sync.topic.acls.enabled": "false",
	}))
	awaitCount(t, mirror, part)
	terminate(t, java)

	add(1)
	options.Mirror = false
	penstock := rig.NewPenstock(t, options)
	awaitCount(t, mirror, 2*part)
	rig.Check(t, penstock.WaitState("mirror", "RUNNING", 2))
	terminate(t, penstock)

	add(2)
	rig.Check(t, java.Restart())
	awaitCount(t, mirror, 3*part)
	terminate(t, java)

	if doubled := checkNumbered(t, mirror, partitions, 3*part); doubled > 0 {
		t.Errorf("%d records were copied twice", doubled)
	}
	if want, got := digests(t, source, topic), digests(t, destination, mirror); !maps.Equal(got, want) {
		t.Errorf("the mirror's digests are %v, the source's %v", got, want)
	}
}

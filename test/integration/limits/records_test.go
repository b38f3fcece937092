//go:build integration

package limits

import (
	"bytes"
	"strings"
	"testing"

	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

// filler is a value that Kafka takes by default, and that compresses to nearly nothing.
var filler = make([]byte, mebibyte/2)

func TestRegexTime(t *testing.T) {
	t.Parallel()
	w := startWorker(t, nil)
	sub := subscribe(t, newTopic(t, nil))
	// Each further letter doubles the time that the first branch takes to fail.
	route := func(letters int) settings {
		return sub.config(settings{
			"topic": strings.Repeat("a", letters) + "-", "transforms": "route",
			"transforms.route.type":  "org.apache.kafka.connect.transforms.RegexRouter",
			"transforms.route.regex": "(a+)+b|.*", "transforms.route.replacement": sub.name,
		})
	}
	sub.send(t, []byte("hello"), nil)
	rig.Check(t, w.CreateConnector("runaway", route(200)))
	waitFailure(t, w, "runaway", "matching took more than a second")
	sub.waitBacklog(t, 1)

	rig.Check(t, w.CreateConnector("slow", route(10)))
	waitCount(t, sub.name, 1)
}

// produceBatch writes that many MiB as one compressed batch, and returns the number of records.
func produceBatch(t *testing.T, topic string, size int) int {
	t.Helper()
	client, err := kafka.Client(kgo.ManualFlushing(), kgo.DefaultProduceTopic(topic), kgo.ProducerBatchCompression(kgo.ZstdCompression()),
		kgo.ProducerBatchMaxBytes(1<<30-1<<20), kgo.BrokerMaxWriteBytes(1<<30), kgo.ProduceRequestTimeout(rig.Patience))
	rig.Check(t, err)
	defer client.Close()
	promise := kgo.AbortingFirstErrPromise(client)
	n := size * mebibyte / len(filler)
	for range n {
		client.Produce(t.Context(), &kgo.Record{Value: filler}, promise.Promise())
	}
	rig.Check(t, client.Flush(t.Context()))
	rig.Check(t, promise.Err())
	return n
}

func TestFetchedBatchSize(t *testing.T) {
	t.Parallel()
	w := startWorker(t, nil)
	in, out := newTopic(t, nil), newTopic(t, nil)
	// Together these would pass the cap, and compressed they fit one fetch.
	records := 0
	for range 9 {
		records += produceBatch(t, in, 63)
	}
	// A transform needs the records, so each batch is decoded.
	rig.Check(t, w.CreateConnector("copy", copying(in, out, settings{
		"producer.override.compression.type": "zstd", "transforms": "drop",
		"transforms.drop.type": "org.apache.kafka.connect.transforms.DropHeaders", "transforms.drop.headers": "unused",
	})))
	waitCount(t, out, records)

	tooLarge := produceBatch(t, in, 600)
	waitFailure(t, w, "copy", "limit of 64 MiB")
	waitCount(t, out, records)

	forwarded := newTopic(t, nil)
	rig.Check(t, w.CreateConnector("forward", copying(in, forwarded, nil)))
	waitCount(t, forwarded, records+tooLarge)
}

// container returns an Avro container of that many MiB, and the number of its entries.
func container(t *testing.T, size int) ([]byte, int) {
	t.Helper()
	const schema = `{"type":"record","name":"Record","fields":[{"name":"data","type":"bytes"},
		{"name":"attributes","type":["null",{"type":"map","values":"string"}]}]}`
	type entry struct {
		Data       []byte    `avro:"data"`
		Attributes *settings `avro:"attributes"`
	}
	var file bytes.Buffer
	n := size * mebibyte / len(filler)
	encoder, err := ocf.NewWriter(&file, avro.MustParse(schema),
		ocf.WithCodec(ocf.MustZstdCodec(nil, nil)), ocf.WithBlockCount(n), ocf.WithBlockBytes(2*size*mebibyte))
	rig.Check(t, err)
	for range n {
		rig.Check(t, encoder.Encode(entry{Data: filler}))
	}
	rig.Check(t, encoder.Close())
	return file.Bytes(), n
}

func TestAvroContainerSize(t *testing.T) {
	t.Parallel()
	w := startWorker(t, nil)
	sub := subscribe(t, newTopic(t, nil))
	rig.Check(t, w.CreateConnector("batches", sub.config(settings{
		"connector.class": "com.videoplaza.dataflow.pubsub.PubsubSourceConnector", "producer.override.compression.type": "zstd",
	})))
	const containers = 3
	under, entries := container(t, 31)
	for range containers {
		sub.send(t, under, settings{"batch.type": "avro"})
	}
	waitCount(t, sub.name, containers*entries)
	sub.waitBacklog(t, 0)

	over, _ := container(t, 600)
	sub.send(t, over, settings{"batch.type": "avro"})
	waitFailure(t, w, "batches", "batch.max.decompressed.bytes")
	sub.waitBacklog(t, 1)
}

func TestFullSizeMessages(t *testing.T) {
	t.Parallel()
	w := startWorker(t, nil)
	const messages = 10
	sub := subscribe(t, newTopic(t, settings{"max.message.bytes": "11000000"}))
	full := make([]byte, 10_000_000)
	for range messages {
		sub.send(t, full, nil)
	}
	rig.Check(t, w.CreateConnector("small", sub.config(nil)))
	waitFailure(t, w, "small", "max.request.size")
	sub.waitBacklog(t, messages)

	rig.Check(t, w.CreateConnector("large", sub.config(settings{
		"producer.override.max.request.size": "11000000", "producer.override.compression.type": "zstd",
	})))
	sub.waitBacklog(t, 0)
	waitCount(t, sub.name, messages)
}

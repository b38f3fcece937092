package cluster_test

import (
	"context"
	"errors"
	"maps"
	"net"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/kafkatest"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/internal/kafka/transport"
	"github.com/penstock-connect/penstock/internal/standin"
)

func TestListOffsets(t *testing.T) {
	r := kafkatest.New(t, standin.KafkaOptions{Brokers: 2})
	var msgs []producer.Message
	for i := range 12 {
		msgs = append(msgs, producer.Message{Topic: "t", Partition: int32(i % 4), Time: time.UnixMilli(int64(1000 * (1 + i/4)))})
	}
	r.Must(r.Kafka.CreateTopic("t", 4, nil))
	w := producer.NewWriter(r.Client, new(producer.Settings), producer.Options{})
	defer w.Close()
	r.Must(w.Send(r.Ctx, msgs...))
	r.Fault(kmsg.ListOffsets, kerr.NotLeaderForPartition, 3)
	_, err := r.Client.ListOffsets(r.Ctx, map[kafka.TopicPartition]int64{{Topic: "t", Partition: 4}: cluster.Latest}, true)
	if !errors.Is(err, kafka.ErrUnknownTopic) {
		t.Fatal(err)
	}
	found, err := r.Client.ListOffsets(r.Ctx, map[kafka.TopicPartition]int64{{Topic: "t", Partition: 0}: cluster.Earliest, {Topic: "t", Partition: 1}: cluster.Latest, {Topic: "t", Partition: 2}: 1500, {Topic: "t", Partition: 3}: 9000}, true)
	if want := (map[kafka.TopicPartition]int64{{Topic: "t", Partition: 0}: 0, {Topic: "t", Partition: 1}: 3, {Topic: "t", Partition: 2}: 1, {Topic: "t", Partition: 3}: -1}); err != nil || !maps.Equal(found, want) {
		t.Fatal(found, err)
	}
}

func TestCallsEndWithTheirContext(t *testing.T) {
	r := kafkatest.New(t, standin.KafkaOptions{}, "request.timeout.ms=3600000")
	arrived, _ := r.Stall(kmsg.Metadata)
	ctx, cancel := context.WithCancel(r.Ctx)
	go func() { <-arrived; cancel() }()
	if _, err := r.Client.Cluster(ctx); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	_, err := r.Client.Cluster(r.Ctx)
	r.Must(err)
	r.Kafka.Close()
	if _, err := r.Client.Cluster(r.Ctx); !connect.IsRetriable(err) {
		t.Fatal(err)
	}
	r.Client.Close()
	if _, err := r.Client.Cluster(r.Ctx); !errors.Is(err, transport.ErrClosed) {
		t.Fatal(err)
	}
}

func TestASilentBootstrapServerIsPassedOver(t *testing.T) {
	t.Parallel()
	r := kafkatest.New(t, standin.KafkaOptions{})
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	r.Must(err)
	defer silent.Close()
	s, err := kafka.ParseSettings(kafkatest.Properties("bootstrap.servers="+silent.Addr().String()+", PLAINTEXT://"+r.Kafka.Addr()+",",
		"request.timeout.ms=3600000", "socket.connection.setup.timeout.ms=3600000"))
	r.Must(err)
	c, err := cluster.NewClient(s, nil)
	r.Must(err)
	defer c.Close()
	_, err = c.Cluster(r.Ctx)
	r.Must(err)
}

func TestPoolSharesEqualSettings(t *testing.T) {
	var pool cluster.Pool
	get := func(properties ...string) (*cluster.Client, func()) {
		s, err := kafka.ParseSettings(kafkatest.Properties(append(properties, "bootstrap.servers=127.0.0.1:1", "security.protocol=SASL_PLAINTEXT", "sasl.mechanism=PLAIN")...))
		if err != nil {
			t.Fatal(err)
		}
		c, release, err := pool.Get(s, nil)
		if err != nil {
			t.Fatal(err)
		}
		return c, release
	}
	const jaas = `sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username="u" password=`
	a, releaseA := get(jaas+`"p";`, "client.id=a")
	b, releaseB := get(jaas+`"p";`, "client.id=b")
	other, releaseOther := get(jaas + `"q";`)
	defer releaseOther()
	releaseA()
	releaseA()
	if a != b || a == other || a.IsClosed() {
		t.Error("equal settings, and only those, share a client that stays open")
	}
	if releaseB(); !a.IsClosed() {
		t.Error("the last release should close the client")
	}
}

func TestSharedChecksAnswerEachCallerAlone(t *testing.T) {
	r := kafkatest.NewWithLog(t, 2, 2)
	r.Must(r.Kafka.CreateTopic("other", 1, nil))
	go func() { _, _ = r.Client.RecheckTopics(t.Context(), []string{"other", "missing"}) }()
	topics, err := r.Client.RecheckTopics(t.Context(), []string{"log"})
	if r.Must(err); len(topics) != 1 || topics[0].Name != "log" {
		t.Fatalf("got topics %v", topics)
	}
	unmoved := func(first, second int64) bool {
		ends := map[kafka.TopicPartition]int64{{Topic: "log", Partition: 0}: first, {Topic: "log", Partition: 1}: second}
		return r.Client.StillEndAt(t.Context(), map[string]cluster.Topic{"log": topics[0]}, ends, false)
	}
	r.Put(r.Producer(), 1, "x")
	if unmoved(0, 0) || !unmoved(0, 1) {
		t.Error("the ends should be at 0 and 1")
	}
	if r.Must(r.Kafka.DeleteTopic("log")); unmoved(0, 1) {
		t.Error("a deleted topic has no ends")
	}
}

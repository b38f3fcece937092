package store

import (
	"context"
	"log/slog"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/internal/standin"
)

func TestAStoppedTaskDoesNotFailAnothersOffsets(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	broker, err := standin.StartKafka(standin.KafkaOptions{})
	check(err)
	defer broker.Close()
	check(broker.CreateTopic("offsets", 1, nil))
	var producer producer.Settings
	check(connect.Parse(producer.Declare, map[string]string{"bootstrap.servers": broker.Addr()}, nil).Err())
	client, err := cluster.NewClient(&producer.Connection, nil)
	check(err)
	defer client.Close()
	offsets := NewOffsets(Cluster{Client: client, Producer: &producer, Log: slog.New(slog.DiscardHandler)}, "offsets")
	store := func(ctx context.Context, connector string) error {
		return offsets.For(connector, nil).Store(ctx, []connect.OffsetChange{
			{Partition: connect.Fields{{Name: "p", Value: "0"}}, Offset: connect.Fields{{Name: "next", Value: "1"}}},
		})
	}

	// The first write gets no answer, and is under way when the other task stops.
	arrived, stored := make(chan struct{}), make(chan error, 1)
	broker.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		close(arrived)
		return nil, nil, true
	})
	go func() { stored <- store(t.Context(), "running") }()
	<-arrived
	stopped, stop := context.WithCancel(t.Context())
	stop()
	if store(stopped, "stopped") == nil {
		t.Error("a cancelled write should fail")
	}
	check(<-stored)
}

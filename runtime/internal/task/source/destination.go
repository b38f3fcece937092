package source

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/runtime/internal/task"
	"github.com/penstock-connect/penstock/runtime/internal/topics"
)

// destination is the cluster that records go to.
type destination interface {
	newWriter(producer.Options) writer
	writable(ctx context.Context, topic string) error
	connect.Topics
	// CreateExactly is Create without topic.creation.*.
	CreateExactly(context.Context, connect.Topic) error
	// autoCreate asks the broker to create a topic in its own way, if it does that.
	autoCreate(ctx context.Context, topic string) error
	// checkCollision fails if a missing topic can never be created beside another.
	checkCollision(ctx context.Context, topic string) error
	close()
}

// writer is what a task needs of a [producer.Writer].
type writer interface {
	Write(msgs []producer.Message, done func())
	Send(ctx context.Context, msgs ...producer.Message) error
	FlushNow()
	RoundTrip() time.Duration
	InitTransactions(context.Context) error
	Commit(context.Context) error
	Abort(context.Context) error
	Close()
}

type kafkaDestination struct {
	settings producer.Settings
	client   *cluster.Client
	topics   *topics.Creator
	release  [2]func()
}

func dialKafka(o task.Options, log *slog.Logger) (destination, error) {
	c := &kafkaDestination{settings: *o.Spec.Producer, topics: topics.For(o.Clients, o.Spec, log)}
	if c.settings.Connection.ClientID == "" {
		c.settings.Connection.ClientID = fmt.Sprintf("connector-producer-%s-%d", o.Spec.Name, o.ID)
	}
	var err error
	if c.client, c.release[0], err = o.Clients.Get(&c.settings.Connection, log); err != nil {
		return nil, fmt.Errorf("setting up the producer: %w", err)
	}
	// Holding the admin client lets c.topics reuse its connections.
	if _, c.release[1], err = o.Clients.Get(o.Spec.Admin, log); err != nil {
		c.release[0]()
		return nil, fmt.Errorf("setting up the admin client: %w", err)
	}
	return c, nil
}

func (c *kafkaDestination) newWriter(o producer.Options) writer {
	return producer.NewWriter(c.client, &c.settings, o)
}

func (c *kafkaDestination) writable(ctx context.Context, topic string) error {
	return admin.Writable(ctx, c.client, topic)
}

func (c *kafkaDestination) Resolve(topic connect.Topic) (connect.Topic, error) {
	return c.topics.Resolve(topic)
}

func (c *kafkaDestination) Create(ctx context.Context, topic connect.Topic) error {
	return c.topics.Create(ctx, topic)
}

func (c *kafkaDestination) CreateExactly(ctx context.Context, topic connect.Topic) error {
	return c.topics.CreateExactly(ctx, topic)
}

func (c *kafkaDestination) autoCreate(ctx context.Context, topic string) error {
	return admin.AutoCreateTopic(ctx, c.client, topic)
}

func (c *kafkaDestination) checkCollision(ctx context.Context, topic string) error {
	return admin.CheckCollision(ctx, c.client, topic)
}

func (c *kafkaDestination) close() {
	for _, release := range c.release {
		release()
	}
}

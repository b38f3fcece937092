package task

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/penstock-connect/penstock/internal/kafka"
)

// destination is the cluster that records go to.
type destination interface {
	newWriter(kafka.WriterOptions) writer
	writable(ctx context.Context, topic string) error
	// ensureTopic creates a missing topic. A Replication of 0 means 3, or the
	// number of brokers if that is less.
	ensureTopic(context.Context, kafka.TopicSpec) error
	close()
}

// writer is what a task needs of a [kafka.Writer].
type writer interface {
	Write(msgs []kafka.Message, done func())
	Hurry()
	InitTransactions(context.Context) error
	Commit(context.Context) error
	Abort(context.Context) error
	Close()
}

const preferredReplication = 3

type cluster struct {
	settings        kafka.ProducerSettings
	producer, admin *kafka.Client
	release         [2]func()
}

func dialKafka(o Options, log *slog.Logger) (destination, error) {
	c := &cluster{settings: *o.Spec.Producer}
	if c.settings.ClientID == "" {
		c.settings.ClientID = fmt.Sprintf("connector-producer-%s-%d", o.Spec.Name, o.ID)
	}
	var err error
	if c.producer, c.release[0], err = o.Clients.Get(&c.settings.Settings, log); err != nil {
		return nil, fmt.Errorf("setting up the producer: %w", err)
	}
	if c.admin, c.release[1], err = o.Clients.Get(o.Spec.Admin, log); err != nil {
		c.release[0]()
		return nil, fmt.Errorf("setting up the admin client: %w", err)
	}
	return c, nil
}

func (c *cluster) newWriter(o kafka.WriterOptions) writer {
	return c.producer.NewWriter(&c.settings, o)
}

func (c *cluster) writable(ctx context.Context, topic string) error {
	return c.producer.Writable(ctx, topic)
}

func (c *cluster) ensureTopic(ctx context.Context, topic kafka.TopicSpec) error {
	// Looking first needs no permission to create.
	if _, err := c.admin.Topic(ctx, topic.Name); !errors.Is(err, kafka.ErrUnknownTopic) {
		return err
	}
	if topic.Replication == 0 {
		found, err := c.admin.Cluster(ctx)
		if err != nil {
			return err
		}
		topic.Replication = int16(min(preferredReplication, found.Brokers))
	}
	_, err := c.admin.CreateTopic(ctx, topic)
	return err
}

func (c *cluster) close() {
	for _, release := range c.release {
		release()
	}
}

// Package topics creates every topic that the worker creates: its own, and its
// connectors'.
package topics

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/runtime/internal/spec"
)

// PreferredReplication is what a Replication of 0 stands for, on a cluster with
// at least that many brokers up.
const PreferredReplication = admin.PreferredReplication

// Create creates a topic unless it exists, which needs no right to create. A
// Replication of 0 means [PreferredReplication], or as many as there are brokers.
func Create(ctx context.Context, client *cluster.Client, topic connect.Topic) error {
	if err := kafka.CheckTopicName(topic.Name); err != nil {
		return fmt.Errorf("create topic %.300q: %w", topic.Name, err)
	}
	_, err := admin.CreateTopic(ctx, client, admin.TopicSpec{
		Name: topic.Name, Partitions: cmp.Or(topic.Partitions, -1), Replication: topic.Replication, Config: topic.Config,
	})
	return err
}

// Creator is one connector's [connect.Topics]. It holds no connection between
// calls, and is safe for concurrent use.
type Creator struct {
	clients   *cluster.Pool
	connector *spec.Connector
	log       *slog.Logger
}

// For returns a connector's Creator.
func For(clients *cluster.Pool, connector *spec.Connector, log *slog.Logger) *Creator {
	return &Creator{clients: clients, connector: connector, log: log}
}

// Resolve lays topic.creation.* over the wanted topic. Its partitions, its
// replication and each setting that it names win; the other settings stay.
func (c *Creator) Resolve(wanted connect.Topic) (connect.Topic, error) {
	if wanted.Bookkeeping {
		return wanted, nil
	}
	rule, err := c.connector.Source.Creation.Spec(wanted.Name)
	if rule == nil {
		return wanted, err
	}
	config := make(map[string]string, len(wanted.Config)+len(rule.Config))
	maps.Copy(config, wanted.Config)
	maps.Copy(config, rule.Config)
	wanted.Partitions, wanted.Replication, wanted.Config = rule.Partitions, rule.Replication, config
	return wanted, nil
}

// Create resolves the wanted topic, and creates it unless it exists.
func (c *Creator) Create(ctx context.Context, wanted connect.Topic) error {
	topic, err := c.Resolve(wanted)
	if err != nil {
		return err
	}
	return c.CreateExactly(ctx, topic)
}

// CreateExactly is Create without topic.creation.*.
func (c *Creator) CreateExactly(ctx context.Context, topic connect.Topic) error {
	err := c.createAs(ctx, c.connector.Admin, topic)
	if !errors.Is(err, kafka.ErrDenied) {
		return err
	}
	// A producer that may have the broker auto-create a topic has the right to
	// create it, even where the admin client has none.
	second := c.createAs(ctx, &c.connector.Producer.Connection, topic)
	if errors.Is(second, kafka.ErrDenied) && second.Error() != err.Error() {
		return fmt.Errorf("as the admin client: %w; as the producer: %w", err, second)
	}
	return second
}

func (c *Creator) createAs(ctx context.Context, settings *kafka.Settings, topic connect.Topic) error {
	client, release, err := c.clients.Get(settings, c.log)
	if err != nil {
		return err
	}
	defer release()
	return Create(ctx, client, topic)
}

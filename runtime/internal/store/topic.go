package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/runtime/internal/topics"
)

// ErrUnchecked is how [Topic.Check] says that a topic is fit as far as it can see.
var ErrUnchecked = errors.New("its cleanup.policy is unchecked")

// Topic is an internal topic, as it is created if missing.
type Topic struct {
	// Spec's Replication may be zero, for three or as many as there are brokers.
	Spec admin.TopicSpec
	// Setting is the key that names the topic.
	Setting string
	// OnePartition is for the config topic, whose records have one order.
	OnePartition bool
}

// Ensure creates the topic if it is missing, and checks that it keeps state.
func (t Topic) Ensure(ctx context.Context, client *cluster.Client, log *slog.Logger) (created bool, err error) {
	err = t.Check(ctx, client)
	if errors.Is(err, ErrUnchecked) {
		log.Warn("Using an internal topic that may not be compacted", "topic", t.Spec.Name, "cause", err)
		return false, nil
	}
	if !errors.Is(err, kafka.ErrUnknownTopic) {
		return false, err
	}
	wanted := connect.Topic{Name: t.Spec.Name, Partitions: t.Spec.Partitions, Replication: t.Spec.Replication, Config: map[string]string{}}
	maps.Copy(wanted.Config, t.Spec.Config)
	wanted.Config["cleanup.policy"] = "compact"
	if err := topics.Create(ctx, client, wanted); err != nil {
		factor := ""
		if wanted.Replication != 0 {
			factor = fmt.Sprint(" with replication factor ", wanted.Replication)
		}
		return false, fmt.Errorf("cannot create topic %s (%s)%s: %w", wanted.Name, t.Setting, factor, err)
	}
	return true, nil
}

// Check reports whether the topic exists and is fit to keep state.
func (t Topic) Check(ctx context.Context, client *cluster.Client) error {
	name := t.Spec.Name
	topic, err := client.Topic(ctx, name)
	if err != nil {
		return fmt.Errorf("topic %s (%s): %w", name, t.Setting, err)
	}
	if t.OnePartition && len(topic.Partitions) != 1 {
		return fmt.Errorf("topic %s (%s) has %d partitions, and configs need a single order: use a topic with one partition",
			name, t.Setting, len(topic.Partitions))
	}
	config, _, err := admin.TopicConfig(ctx, client, name)
	if errors.Is(err, kafka.ErrDenied) || errors.Is(err, kafka.ErrUnsupported) {
		// Workers often may not describe a topic's settings, and some services cannot.
		return fmt.Errorf("%w: %w", ErrUnchecked, err)
	}
	if err != nil {
		return fmt.Errorf("topic %s (%s): %w", name, t.Setting, err)
	}
	if policy, told := config["cleanup.policy"]; told && strings.TrimSpace(policy) != "compact" {
		return fmt.Errorf("topic %s (%s) has cleanup.policy=%s, so Kafka would delete the worker's state: "+
			"run kafka-configs --alter --topic %s --add-config cleanup.policy=compact", name, t.Setting, policy, name)
	}
	return nil
}

// Replicas returns the fewest replicas that a partition of the topic has.
func Replicas(topic cluster.Topic) int {
	fewest := len(topic.Partitions[0].Replicas)
	for _, p := range topic.Partitions {
		fewest = min(fewest, len(p.Replicas))
	}
	return fewest
}

// LacksReplicas reports whether the topic has fewer replicas than it would get
// if it were created now, with that many brokers up.
func (t Topic) LacksReplicas(replicas, brokers int) bool {
	if t.Spec.Replication == 0 {
		return replicas < min(topics.PreferredReplication, brokers)
	}
	return replicas < min(int(t.Spec.Replication), brokers)
}

// ShortOfBrokers reports whether creating the topic now would leave it with fewer
// replicas than usual, though no setting asks for that.
func (t Topic) ShortOfBrokers(brokers int) bool {
	return t.Spec.Replication == 0 && brokers < topics.PreferredReplication
}

// ReplicationSetting is the key that sets the replicas of one of the worker's topics.
func (t Topic) ReplicationSetting() string {
	return strings.TrimSuffix(t.Setting, "topic") + "replication.factor"
}

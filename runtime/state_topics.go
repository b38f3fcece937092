package runtime

import (
	"context"
	"fmt"

	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/runtime/internal/store"
)

const addReplicas = "add replicas with kafka-reassign-partitions"

// prepareTopic readies one of the worker's topics, and warns if the state in it
// is less safe than the user may think. Kafka lists only the brokers that are
// up, so a cluster of one looks like a cluster of three with two down.
func (w *Worker) prepareTopic(ctx context.Context, client *cluster.Client, t store.Topic, brokers int) error {
	created, err := t.Ensure(ctx, client, w.log)
	if err != nil {
		return err
	}
	topic, err := client.Topic(ctx, t.Spec.Name)
	if err != nil {
		return fmt.Errorf("topic %s (%s): %w", t.Spec.Name, t.Setting, err)
	}
	switch replicas := store.Replicas(topic); {
	case t.LacksReplicas(replicas, brokers):
		w.log.Warn("An internal topic has too few replicas for this cluster: "+addReplicas,
			"topic", t.Spec.Name, "replicas", replicas, "brokers", brokers)
	case created && t.ShortOfBrokers(brokers):
		w.log.Warn("Created an internal topic with as many replicas as there are brokers up. If others are down, "+
			addReplicas+" once they are back", "topic", t.Spec.Name, "replicas", replicas, "setting", t.ReplicationSetting())
	}
	return nil
}

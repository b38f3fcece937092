package admin

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

// Writable returns nil if each partition's leader answers and has enough
// in-sync replicas, else the cause. It never creates the topic.
func Writable(ctx context.Context, c *cluster.Client, name string) error {
	topic, err := c.Topic(ctx, name)
	if err != nil {
		return kafka.ExplainWriteError(err)
	}
	if err := c.ProbeLeaders(ctx, topic); err != nil {
		return err
	}
	if !slices.ContainsFunc(topic.Partitions, func(p cluster.Partition) bool { return len(p.InSync) < len(p.Replicas) }) {
		return nil
	}
	config, _, err := TopicConfig(ctx, c, name)
	if err != nil && !errors.Is(err, kafka.ErrDenied) { // a writer needs no right to read settings
		return err
	}
	needed, _ := strconv.Atoi(config["min.insync.replicas"])
	for _, p := range topic.Partitions {
		if len(p.InSync) < min(needed, len(p.Replicas)) {
			return connect.Retriable(fmt.Errorf("%v has %d in-sync replicas, and min.insync.replicas is %d",
				kafka.TopicPartition{Topic: name, Partition: p.ID}, len(p.InSync), needed))
		}
	}
	return nil
}

// RequireTopicWrite returns an error that is [kafka.ErrDenied] if the cluster's ACLs
// would refuse to let this client write to a topic. It writes nothing. Brokers
// before 2.3 and some services do not tell, which counts as allowed.
func RequireTopicWrite(ctx context.Context, c *cluster.Client, name string) error {
	return requireRight(ctx, c, name, OperationWrite, "Write")
}

// RequireTopicRead is [RequireTopicWrite] for reading.
func RequireTopicRead(ctx context.Context, c *cluster.Client, name string) error {
	return requireRight(ctx, c, name, OperationRead, "Read")
}

func requireRight(ctx context.Context, c *cluster.Client, name string, operation Operation, right string) error {
	reply, err := cluster.AskAny(ctx, c, func(broker *sarama.Broker) (*sarama.MetadataResponse, error) {
		return broker.GetMetadata(&sarama.MetadataRequest{Version: 10, Topics: []string{name}, IncludeTopicAuthorizedOperations: true})
	})
	if err == nil {
		_, err = cluster.TopicIn(reply, name)
	}
	if err != nil {
		return err
	}
	for _, topic := range reply.Topics {
		// A client that sees the topic may at least describe it, so 0 is no answer either.
		allowed := topic.TopicAuthorizedOperations
		if topic.Name == name && allowed != math.MinInt32 && allowed != 0 && allowed&(1<<operation) == 0 {
			return kafka.NeedsRight(kafka.FromCode(sarama.ErrTopicAuthorizationFailed, nil), right, "topic", name)
		}
	}
	return nil
}

// AutoCreateTopic asks a broker to create a missing topic with the broker's own
// settings, as auto.create.topics.enable lets it. It returns nil if the topic
// exists or is being created. No other call lets a broker do that.
func AutoCreateTopic(ctx context.Context, c *cluster.Client, name string) error {
	reply, err := cluster.AskAny(ctx, c, func(broker *sarama.Broker) (*sarama.MetadataResponse, error) {
		return broker.GetMetadata(&sarama.MetadataRequest{Version: 10, Topics: []string{name}, AllowAutoTopicCreation: true})
	})
	if err != nil {
		return err
	}
	if _, err = cluster.TopicIn(reply, name); kafka.CodeOf(err) == sarama.ErrLeaderNotAvailable {
		return nil
	}
	return kafka.ExplainWriteError(err)
}

package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/connect"
)

// Writable returns nil if each partition's leader answers and has enough
// in-sync replicas, else the cause. It never creates the topic.
func (c *Client) Writable(ctx context.Context, name string) error {
	reply, err := c.describe(ctx, []string{name})
	if err != nil {
		return err
	}
	topic, err := topicIn(reply, name)
	if err != nil {
		return explainTopicFault(err)
	}
	if err := c.probeLeaders(ctx, topic); err != nil {
		return err
	}
	if !slices.ContainsFunc(topic.Partitions, func(p Partition) bool { return len(p.InSync) < len(p.Replicas) }) {
		return nil
	}
	config, _, err := c.TopicConfig(ctx, name)
	if err != nil && !errors.Is(err, ErrDenied) { // a writer needs no right to read settings
		return err
	}
	needed, _ := strconv.Atoi(config["min.insync.replicas"])
	for _, p := range topic.Partitions {
		if len(p.InSync) < min(needed, len(p.Replicas)) {
			return connect.Retriable(fmt.Errorf("%v has %d in-sync replicas, and min.insync.replicas is %d",
				TopicPartition{name, p.ID}, len(p.InSync), needed))
		}
	}
	return nil
}

// AutoCreateTopic asks a broker to create a missing topic with the broker's own
// settings, as auto.create.topics.enable lets it. It returns nil if the topic
// exists or is being created. No other call lets a broker do that.
func (c *Client) AutoCreateTopic(ctx context.Context, name string) error {
	reply, err := askAny(ctx, c, func(cn *conn) (*sarama.MetadataResponse, error) {
		return cn.GetMetadata(&sarama.MetadataRequest{Version: 10, Topics: []string{name}, AllowAutoTopicCreation: true})
	})
	if err != nil {
		return err
	}
	if _, err = topicIn(reply, name); codeOf(err) == sarama.ErrLeaderNotAvailable {
		return nil
	}
	return explainTopicFault(err)
}

// explainTopicFault adds the fix to an error about a topic to be written.
func explainTopicFault(err error) error {
	switch {
	case errors.Is(err, ErrUnknownTopic):
		return fmt.Errorf("%w; the broker did not create it: create the topic, or set "+
			"topic.creation.default.partitions and topic.creation.default.replication.factor on the connector", err)
	case codeOf(err) == sarama.ErrTopicAuthorizationFailed:
		return fmt.Errorf("%w; grant this client Write on the topic, and Create if it does not exist", err)
	default:
		return err
	}
}

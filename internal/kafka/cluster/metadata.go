package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/internal/kafka"
)

// MetadataOfKafka24 is the version of Metadata that came with Kafka 2.4.
const MetadataOfKafka24 = 9

// NoBroker is the leader of a partition that has none.
const NoBroker = -1

// Info describes a Kafka cluster.
type Info struct {
	ID      string
	Brokers int // those that are up
}

// Topic describes a topic. Its partitions are in order.
type Topic struct {
	Name string
	// ID changes when the topic is made anew. It is "" on brokers before 2.8.
	ID         string
	Internal   bool
	Partitions []Partition
}

// Partition describes a partition. Leader is -1 if it has none. For one topic
// id, a Client never reports a lower LeaderEpoch than before. It is -1 on brokers
// before 2.4.
type Partition struct {
	ID, Leader, LeaderEpoch int32
	Replicas, InSync        []int32
}

// Cluster asks for the cluster's id and size.
func (c *Client) Cluster(ctx context.Context) (Info, error) {
	reply, err := c.Metadata(ctx, []string{})
	if err != nil {
		return Info{}, err
	}
	return Info{ID: clusterID(reply), Brokers: len(reply.Brokers)}, nil
}

func clusterID(reply *sarama.MetadataResponse) string {
	if reply.ClusterID == nil {
		return ""
	}
	return *reply.ClusterID
}

// Topic asks for a topic's present state, and never creates it.
func (c *Client) Topic(ctx context.Context, name string) (Topic, error) {
	reply, err := Share(ctx, c, "topic", name, c.Metadata)
	if err != nil {
		return Topic{}, err
	}
	return TopicIn(reply, name)
}

// CheckedTopic is [Client.Topic], but always compared with another broker's
// answer. It fails with a retriable error if there are others and none answers.
func (c *Client) CheckedTopic(ctx context.Context, name string) (Topic, error) {
	reply, err := c.currentMetadata(ctx, []string{name}, withOne)
	if err != nil {
		return Topic{}, err
	}
	return TopicIn(reply, name)
}

// Topics lists every topic that the client may see, by name.
func (c *Client) Topics(ctx context.Context) ([]Topic, error) {
	reply, err := c.Metadata(ctx, nil)
	if err != nil {
		return nil, err
	}
	return visibleTopics(reply), nil
}

func visibleTopics(reply *sarama.MetadataResponse) []Topic {
	topics := make([]Topic, 0, len(reply.Topics))
	for _, described := range reply.Topics {
		if topic, err := topicFrom(described); err == nil {
			topics = append(topics, topic)
		}
	}
	slices.SortFunc(topics, func(a, b Topic) int { return cmp.Compare(a.Name, b.Name) })
	return topics
}

// Metadata asks about topics: all for nil, none for an empty list. It never lets
// the broker create one.
func (c *Client) Metadata(ctx context.Context, topics []string) (*sarama.MetadataResponse, error) {
	if topics == nil || len(topics) > 0 {
		return c.currentMetadata(ctx, topics, withOneIfDue)
	}
	return Share(ctx, c, "brokers", struct{}{}, func(ctx context.Context, _ []struct{}) (*sarama.MetadataResponse, error) {
		return c.currentMetadata(ctx, []string{}, withOneIfDue)
	})
}

// TopicIn finds a topic in metadata, or says why it is not there.
func TopicIn(reply *sarama.MetadataResponse, name string) (Topic, error) {
	for _, described := range reply.Topics {
		if described.Name == name {
			return topicFrom(described)
		}
	}
	return topicFrom(&sarama.TopicMetadata{Name: name, Err: sarama.ErrUnknownTopicOrPartition})
}

func topicFrom(described *sarama.TopicMetadata) (Topic, error) {
	code := described.Err
	if code == sarama.ErrNoError && len(described.Partitions) == 0 {
		code = sarama.ErrLeaderNotAvailable
	}
	if err := kafka.FromCode(code, nil); err != nil {
		return Topic{}, fmt.Errorf("topic %q: %w", described.Name, kafka.NeedsRight(err, "Describe", "topic", described.Name))
	}
	topic := Topic{Name: described.Name, Internal: described.IsInternal}
	if described.Uuid != (sarama.Uuid{}) {
		topic.ID = described.Uuid.String()
	}
	for _, p := range described.Partitions {
		topic.Partitions = append(topic.Partitions,
			Partition{ID: p.ID, Leader: p.Leader, LeaderEpoch: p.LeaderEpoch, Replicas: p.Replicas, InSync: p.Isr})
	}
	slices.SortFunc(topic.Partitions, func(a, b Partition) int { return cmp.Compare(a.ID, b.ID) })
	return topic, nil
}

// LeaderOf returns the broker that leads a partition of t.
func (t Topic) LeaderOf(partition int32) (int32, error) {
	code := sarama.ErrUnknownTopicOrPartition
	if partition >= 0 && int(partition) < len(t.Partitions) {
		if leader := t.Partitions[partition].Leader; leader >= 0 {
			return leader, nil
		}
		code = sarama.ErrLeaderNotAvailable
	}
	return -1, fmt.Errorf("%v: %w", kafka.TopicPartition{Topic: t.Name, Partition: partition}, kafka.FromCode(code, nil))
}

// TopicsNamed is [Client.Topic] for many topics in one request. It leaves out
// those that do not exist.
func (c *Client) TopicsNamed(ctx context.Context, names []string) ([]Topic, error) {
	reply, err := c.Metadata(ctx, append([]string{}, names...))
	if err != nil {
		return nil, err
	}
	return namedTopics(reply, names)
}

// ConfirmTopics is [Client.TopicsNamed] by the newest of all brokers' answers,
// for decisions that must not rest on stale metadata. It fails with a retriable
// error if the cluster has other brokers and none answers.
func (c *Client) ConfirmTopics(ctx context.Context, names []string) ([]Topic, error) {
	reply, err := c.currentMetadata(ctx, append([]string{}, names...), withAll)
	if err != nil {
		return nil, err
	}
	return namedTopics(reply, names)
}

func namedTopics(reply *sarama.MetadataResponse, names []string) (topics []Topic, err error) {
	names = slices.Sorted(slices.Values(names))
	for _, described := range reply.Topics {
		if _, wanted := slices.BinarySearch(names, described.Name); !wanted {
			continue
		}
		switch topic, err := topicFrom(described); {
		case err == nil:
			topics = append(topics, topic)
		case !errors.Is(err, kafka.ErrUnknownTopic):
			return nil, err
		}
	}
	return topics, nil
}

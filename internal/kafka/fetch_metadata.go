package kafka

import (
	"context"
	"errors"
	"slices"

	"github.com/IBM/sarama"
)

// TopicsNamed is [Client.Topic] for many topics in one request. It leaves out
// those that do not exist.
func (c *Client) TopicsNamed(ctx context.Context, names []string) ([]Topic, error) {
	reply, err := c.metadata(ctx, append([]string{}, names...), false)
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
		case !errors.Is(err, ErrUnknownTopic):
			return nil, err
		}
	}
	return topics, nil
}

// EndOffsets asks the leaders that topics names, once, where partitions end.
// With an error it still returns the ends that it learned.
func (c *Client) EndOffsets(ctx context.Context, topics map[string]Topic, partitions []TopicPartition, readCommitted bool) (map[TopicPartition]int64, error) {
	at := make(map[TopicPartition]int64, len(partitions))
	var leaderless error
	for _, tp := range partitions {
		if _, err := topics[tp.Topic].leaderOf(tp.Partition); err != nil {
			leaderless = err
		} else {
			at[tp] = Latest
		}
	}
	ends := make(map[TopicPartition]int64, len(at))
	if err := c.askLeaders(ctx, topics, at, readCommitted, ends); err != nil {
		return ends, err
	}
	return ends, leaderless
}

package consumer

import (
	"context"
	"fmt"
	"slices"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

// Subscription says which topics to read: those in Topics, or those that Match.
type Subscription struct {
	Topics []string
	Match  func(topic string) (bool, error)
}

// Resolve returns the topics to subscribe to, sorted, and the number of partitions of
// each of them that exists.
func (s Subscription) Resolve(ctx context.Context, client *cluster.Client) (topics []string, sizes map[string]int, err error) {
	return s.resolve(ctx, func(ctx context.Context, names []string) ([]cluster.Topic, error) {
		if names == nil {
			return client.Topics(ctx)
		}
		return client.TopicsNamed(ctx, names)
	})
}

// resolve asks describe about the named topics, or with nil about all.
func (s Subscription) resolve(ctx context.Context, describe func(context.Context, []string) ([]cluster.Topic, error)) ([]string, map[string]int, error) {
	found, err := describe(ctx, s.Topics)
	if err != nil {
		return nil, nil, err
	}
	topics, sizes := slices.Clone(s.Topics), map[string]int{}
	for _, topic := range found {
		if s.Match != nil {
			matches, err := s.Match(topic.Name)
			if err != nil {
				return nil, nil, fmt.Errorf("matching topic %q: %w", topic.Name, err)
			}
			if !matches || topic.Internal {
				continue
			}
			topics = append(topics, topic.Name)
		}
		sizes[topic.Name] = len(topic.Partitions)
	}
	slices.Sort(topics)
	return topics, sizes, nil
}

// describeMissing says what the subscription asks for and the cluster lacks, or returns "".
func (s Subscription) describeMissing(sizes map[string]int) string {
	if s.Match != nil && len(sizes) == 0 {
		return "topics.regex matches no topic that the consumer may describe; one that appears will be read"
	}
	missing := slices.DeleteFunc(slices.Clone(s.Topics), func(topic string) bool { return sizes[topic] > 0 })
	if len(missing) == 0 {
		return ""
	}
	return fmt.Sprintf("these topics do not exist, and will be read once they do: %.1000s", fmt.Sprintf("%q", missing))
}

// topicIDsOf returns the IDs of the topics of some sorted partitions, by name.
func topicIDsOf(ctx context.Context, client *cluster.Client, partitions []kafka.TopicPartition) (map[string]string, error) {
	var names []string
	for _, tp := range partitions {
		names = append(names, tp.Topic)
	}
	topics, err := client.TopicsNamed(ctx, slices.Compact(names))
	ids := map[string]string{}
	for _, topic := range topics {
		ids[topic.Name] = topic.ID
	}
	return ids, err
}

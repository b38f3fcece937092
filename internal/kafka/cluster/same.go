package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/signal"
)

const (
	// sampledTopics bounds the topics that one client is asked about by name.
	sampledTopics = 20
	// propagationTime lets a topic that was just created or deleted reach every broker.
	propagationTime = 250 * time.Millisecond
)

// Same reports whether two clients lead to one cluster, by whatever
// addresses, listeners and logins. Clusters that share a cluster id, as all that
// run the apache/kafka image do by default, are told apart by their topics and
// brokers. If nothing tells them apart they count as the same.
func Same(ctx context.Context, a, b *Client) (bool, error) {
	if a == b {
		return true, nil
	}
	left, right, err := describeBoth(ctx, a, b, []string{})
	if err != nil {
		return false, err
	}
	if one, other := clusterID(left), clusterID(right); one != "" && other != "" && one != other {
		return false, nil
	}
	if slices.ContainsFunc(left.Brokers, func(broker *sarama.Broker) bool { return lists(right, broker.Addr()) }) {
		return true, nil
	}

	// Either two listeners of one cluster, or two clusters with one id.
	if left, right, err = describeBoth(ctx, a, b, nil); err != nil {
		return false, err
	}
	shared, suspects := compareTopics(visibleTopics(left), visibleTopics(right))
	if shared {
		return true, nil
	}
	if differ, err := topicsDiffer(ctx, a, b, suspects); differ || err != nil {
		return false, err
	}
	return slices.ContainsFunc(left.Brokers, func(broker *sarama.Broker) bool { return listsID(right, broker.ID()) }), nil
}

func describeBoth(ctx context.Context, a, b *Client, topics []string) (left, right *sarama.MetadataResponse, err error) {
	if left, err = a.Metadata(ctx, topics); err == nil {
		right, err = b.Metadata(ctx, topics)
	}
	return left, right, err
}

// compareTopics reports whether two lists share a topic id. If not, it names
// some topics that one list lacks or has under another id.
func compareTopics(left, right []Topic) (shared bool, suspects []string) {
	for _, pair := range [][2][]Topic{{left, right}, {right, left}} {
		ids := make(map[string]string, len(pair[1]))
		for _, topic := range pair[1] {
			ids[topic.Name] = topic.ID
		}
		var differing []string
		for _, topic := range pair[0] {
			if id, listed := ids[topic.Name]; !listed || id != topic.ID {
				differing = append(differing, topic.Name)
			} else if id != "" {
				return true, nil
			}
		}
		suspects = append(suspects, differing[:min(len(differing), sampledTopics)]...)
	}
	slices.Sort(suspects)
	return false, slices.Compact(suspects)
}

// topicsDiffer reports whether one of the named topics has two ids, or exists
// for only one client. It asks by name, because a list also leaves out the
// topics that ACLs hide.
func topicsDiffer(ctx context.Context, a, b *Client, names []string) (bool, error) {
	if len(names) == 0 {
		return false, nil
	}
	if !signal.Sleep(ctx, propagationTime) {
		return false, kafka.Interrupted(ctx, "the brokers")
	}
	left, right, err := describeBoth(ctx, a, b, names)
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(names, func(name string) bool {
		one, oneErr := TopicIn(left, name)
		other, otherErr := TopicIn(right, name)
		if oneErr == nil && otherErr == nil {
			return one.ID != "" && other.ID != "" && one.ID != other.ID
		}
		return oneErr == nil && kafka.CodeOf(otherErr) == sarama.ErrUnknownTopicOrPartition ||
			otherErr == nil && kafka.CodeOf(oneErr) == sarama.ErrUnknownTopicOrPartition
	}), nil
}

package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/connect"
)

// The ends of a partition, for [Client.ListOffsets].
const (
	Earliest int64 = -2
	Latest   int64 = -1
)

// ListOffsets finds each partition's offset at Earliest, Latest or a time in
// epoch milliseconds. A time after the last record gives -1. With an error
// come the offsets that could be found.
func (c *Client) ListOffsets(ctx context.Context, at map[TopicPartition]int64, readCommitted bool) (map[TopicPartition]int64, error) {
	found := make(map[TopicPartition]int64, len(at))
	if len(at) == 0 {
		return found, nil
	}
	topics := map[string]Topic{}
	for tp := range at {
		topics[tp.Topic] = Topic{}
	}
	err := briefly(ctx, func() error {
		reply, err := c.metadata(ctx, slices.Collect(maps.Keys(topics)), false)
		if err != nil {
			return err
		}
		for _, described := range reply.Topics {
			topic, topicErr := topicFrom(described)
			topics[described.Name], err = topic, graver(err, topicErr)
		}
		return graver(err, c.askLeaders(ctx, topics, at, readCommitted, found))
	})
	return found, err
}

// askLeaders fills found from all leaders at once.
func (c *Client) askLeaders(ctx context.Context, topics map[string]Topic, at map[TopicPartition]int64, readCommitted bool, found map[TopicPartition]int64) error {
	var failure error
	led := map[int32][]TopicPartition{}
	for tp := range at {
		leader, err := topics[tp.Topic].leaderOf(tp.Partition)
		if err != nil {
			failure = graver(failure, err)
			continue
		}
		led[leader] = append(led[leader], tp)
	}
	var asking sync.WaitGroup
	var mu sync.Mutex
	for leader, partitions := range led {
		asking.Go(func() {
			reply, err := c.askLeader(ctx, leader, partitions, func(tp TopicPartition) int64 { return at[tp] }, readCommitted)
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				err = collectOffsets(reply, partitions, found)
			}
			failure = graver(failure, err)
		})
	}
	asking.Wait()
	return failure
}

func (c *Client) askLeader(ctx context.Context, leader int32, partitions []TopicPartition, at func(TopicPartition) int64,
	readCommitted bool,
) (reply *sarama.OffsetResponse, err error) {
	request := &sarama.OffsetRequest{Version: 5}
	if readCommitted {
		request.IsolationLevel = sarama.ReadCommitted
	}
	for _, tp := range partitions {
		request.AddBlock(tp.Topic, tp.Partition, at(tp), 1)
	}
	err = c.askBroker(ctx, leader, func(cn *conn) (err error) { reply, err = cn.GetAvailableOffsets(request); return err })
	return reply, err
}

func collectOffsets(reply *sarama.OffsetResponse, partitions []TopicPartition, found map[TopicPartition]int64) (failure error) {
	for _, tp := range partitions {
		block := reply.GetBlock(tp.Topic, tp.Partition)
		if block == nil {
			return errIncomplete
		}
		code := block.Err
		if code == sarama.ErrUnknownTopicOrPartition {
			code = sarama.ErrNotLeaderForPartition // metadata has just listed it, so this broker lags
		}
		if err := fromCode(code, nil); err != nil {
			failure = graver(failure, fmt.Errorf("list the offsets of %v: %w", tp, err))
			continue
		}
		found[tp] = block.Offset
	}
	return failure
}

// probeLeaders returns nil if every partition's leader answers as its leader.
func (c *Client) probeLeaders(ctx context.Context, topic Topic) error {
	at := map[TopicPartition]int64{}
	for _, p := range topic.Partitions {
		at[TopicPartition{topic.Name, p.ID}] = Earliest
	}
	return c.askLeaders(ctx, map[string]Topic{topic.Name: topic}, at, false, map[TopicPartition]int64{})
}

// Writable returns nil if each partition's leader answers and has enough
// in-sync replicas, else the cause. Like a write, it lets the broker create a
// missing topic.
func (c *Client) Writable(ctx context.Context, name string) error {
	reply, err := c.metadata(ctx, []string{name}, true)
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

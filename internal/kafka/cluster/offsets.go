package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/internal/kafka"
)

// The ends of a partition, for [Client.ListOffsets].
const (
	Earliest int64 = -2
	Latest   int64 = -1
)

// ListOffsets finds each partition's offset at Earliest, Latest or a time in
// epoch milliseconds. A time after the last record gives -1. With an error
// come the offsets that could be found.
func (c *Client) ListOffsets(ctx context.Context, at map[kafka.TopicPartition]int64, readCommitted bool) (map[kafka.TopicPartition]int64, error) {
	found := make(map[kafka.TopicPartition]int64, len(at))
	if len(at) == 0 {
		return found, nil
	}
	topics := map[string]Topic{}
	for tp := range at {
		topics[tp.Topic] = Topic{}
	}
	err := RetryBriefly(ctx, func() error {
		reply, err := c.Metadata(ctx, slices.Collect(maps.Keys(topics)))
		if err != nil {
			return err
		}
		for _, described := range reply.Topics {
			topic, topicErr := topicFrom(described)
			topics[described.Name], err = topic, kafka.MoreSerious(err, topicErr)
		}
		return kafka.MoreSerious(err, c.askLeaders(ctx, topics, at, readCommitted, found))
	})
	return found, err
}

// askLeaders fills found from all leaders at once.
func (c *Client) askLeaders(ctx context.Context, topics map[string]Topic, at map[kafka.TopicPartition]int64, readCommitted bool, found map[kafka.TopicPartition]int64) error {
	var failure error
	led := map[int32][]kafka.TopicPartition{}
	for tp := range at {
		leader, err := topics[tp.Topic].LeaderOf(tp.Partition)
		if err != nil {
			failure = kafka.MoreSerious(failure, err)
			continue
		}
		led[leader] = append(led[leader], tp)
	}
	var asking sync.WaitGroup
	var mu sync.Mutex
	for leader, partitions := range led {
		asking.Go(func() {
			reply, err := c.askLeader(ctx, leader, partitions, func(tp kafka.TopicPartition) int64 { return at[tp] }, readCommitted)
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				err = collectOffsets(reply, partitions, found)
			}
			failure = kafka.MoreSerious(failure, err)
		})
	}
	asking.Wait()
	return failure
}

func (c *Client) askLeader(ctx context.Context, leader int32, partitions []kafka.TopicPartition, at func(kafka.TopicPartition) int64,
	readCommitted bool,
) (reply *sarama.OffsetResponse, err error) {
	request := &sarama.OffsetRequest{Version: 5}
	if readCommitted {
		request.IsolationLevel = sarama.ReadCommitted
	}
	for _, tp := range partitions {
		request.AddBlock(tp.Topic, tp.Partition, at(tp), 1)
	}
	err = c.AskBroker(ctx, leader, func(broker *sarama.Broker) (err error) { reply, err = broker.GetAvailableOffsets(request); return err })
	return reply, err
}

func collectOffsets(reply *sarama.OffsetResponse, partitions []kafka.TopicPartition, found map[kafka.TopicPartition]int64) (failure error) {
	for _, tp := range partitions {
		block := reply.GetBlock(tp.Topic, tp.Partition)
		if block == nil {
			return kafka.ErrIncomplete
		}
		code := block.Err
		if code == sarama.ErrUnknownTopicOrPartition {
			code = sarama.ErrNotLeaderForPartition // metadata has just listed it, so this broker lags
		}
		if err := kafka.FromCode(code, nil); err != nil {
			failure = kafka.MoreSerious(failure, fmt.Errorf("list the offsets of %v: %w", tp, kafka.NeedsRight(err, "Describe", "topic", tp.Topic)))
			continue
		}
		found[tp] = block.Offset
	}
	return failure
}

// ProbeLeaders returns nil if every partition's leader answers as its leader.
func (c *Client) ProbeLeaders(ctx context.Context, topic Topic) error {
	answered, err := Share(ctx, c, "probe", &topic, func(ctx context.Context, all []*Topic) (map[kafka.TopicPartition]int64, error) {
		found, err := c.probeLeaders(ctx, all...)
		if len(all) > 1 {
			err = nil // it may be about another topic
		}
		return found, err
	})
	if err == nil && slices.ContainsFunc(topic.Partitions, func(p Partition) bool {
		_, ok := answered[kafka.TopicPartition{Topic: topic.Name, Partition: p.ID}]
		return !ok
	}) {
		_, err = c.probeLeaders(ctx, &topic)
	}
	return err
}

func (c *Client) probeLeaders(ctx context.Context, all ...*Topic) (map[kafka.TopicPartition]int64, error) {
	topics, at, found := map[string]Topic{}, map[kafka.TopicPartition]int64{}, map[kafka.TopicPartition]int64{}
	for _, topic := range all {
		topics[topic.Name] = *topic
		for _, p := range topic.Partitions {
			at[kafka.TopicPartition{Topic: topic.Name, Partition: p.ID}] = Earliest
		}
	}
	return found, c.askLeaders(ctx, topics, at, false, found)
}

// EndOffsets asks the leaders that topics names, once, where partitions end.
// With an error it still returns the ends that it learned.
func (c *Client) EndOffsets(ctx context.Context, topics map[string]Topic, partitions []kafka.TopicPartition, readCommitted bool) (map[kafka.TopicPartition]int64, error) {
	at := make(map[kafka.TopicPartition]int64, len(partitions))
	var leaderless error
	for _, tp := range partitions {
		if _, err := topics[tp.Topic].LeaderOf(tp.Partition); err != nil {
			leaderless = err
		} else {
			at[tp] = Latest
		}
	}
	ends := make(map[kafka.TopicPartition]int64, len(at))
	if err := c.askLeaders(ctx, topics, at, readCommitted, ends); err != nil {
		return ends, err
	}
	return ends, leaderless
}

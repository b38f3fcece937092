package cluster

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/internal/kafka"
)

// batchDelay is how long a periodic check waits for others to share its request.
const batchDelay = 10 * time.Millisecond

// sharedCall is one request for all the items that were asked about in a moment.
type sharedCall[Item comparable, Reply any] struct {
	items map[Item]bool
	done  chan struct{}
	reply Reply
	err   error
}

// callBatcher holds the calls that are not yet made. The zero callBatcher is ready.
type callBatcher[Key, Item comparable, Reply any] struct {
	mu   sync.Mutex
	open map[Key]*sharedCall[Item, Reply]
}

// join adds items to key's next call, which send makes if there was none.
func (g *callBatcher[Key, Item, Reply]) join(key Key, items []Item, send func([]Item) (Reply, error)) *sharedCall[Item, Reply] {
	g.mu.Lock()
	defer g.mu.Unlock()
	call := g.open[key]
	if call == nil {
		if g.open == nil {
			g.open = map[Key]*sharedCall[Item, Reply]{}
		}
		call = &sharedCall[Item, Reply]{items: map[Item]bool{}, done: make(chan struct{})}
		g.open[key] = call
		time.AfterFunc(batchDelay, func() {
			defer close(call.done)
			g.mu.Lock()
			delete(g.open, key)
			g.mu.Unlock()
			call.reply, call.err = send(slices.Collect(maps.Keys(call.items)))
		})
	}
	for _, item := range items {
		call.items[item] = true
	}
	return call
}

func (call *sharedCall[Item, Reply]) await(ctx context.Context) (none Reply, err error) {
	select {
	case <-call.done:
		return call.reply, call.err
	case <-ctx.Done():
		return none, kafka.Interrupted(ctx, "the brokers")
	}
}

// RecheckTopics is [Client.TopicsNamed], or for nil [Client.Topics], in a request
// that is shared with other periodic checks.
func (c *Client) RecheckTopics(ctx context.Context, names []string) ([]Topic, error) {
	all := names == nil
	reply, err := c.topicChecks.join(all, names, func(names []string) (*sarama.MetadataResponse, error) {
		if !all {
			names = append([]string{}, names...)
		}
		return c.Metadata(c.life, names)
	}).await(ctx)
	switch {
	case err != nil:
		return nil, err
	case all:
		return visibleTopics(reply), nil
	}
	return namedTopics(reply, names)
}

type endCheck struct {
	leader        int32
	readCommitted bool
}

// StillEndAt reports whether the partitions are known to end where they did.
// Its requests are shared too, so that many idle readers cost a broker little.
func (c *Client) StillEndAt(ctx context.Context, topics map[string]Topic, ends map[kafka.TopicPartition]int64, readCommitted bool) bool {
	c.watchBrokers()
	led := map[int32][]kafka.TopicPartition{}
	for tp := range ends {
		leader, err := topics[tp.Topic].LeaderOf(tp.Partition)
		if err != nil || !c.IsLive(leader) { // a fenced leader would report its old end for ever
			return false
		}
		led[leader] = append(led[leader], tp)
	}
	calls := map[int32]*sharedCall[kafka.TopicPartition, *sarama.OffsetResponse]{}
	for leader, partitions := range led {
		calls[leader] = c.endChecks.join(endCheck{leader, readCommitted}, partitions, func(all []kafka.TopicPartition) (*sarama.OffsetResponse, error) {
			return c.askLeader(c.life, leader, all, func(kafka.TopicPartition) int64 { return Latest }, readCommitted)
		})
	}
	found := make(map[kafka.TopicPartition]int64, len(ends))
	for leader, call := range calls {
		if reply, err := call.await(ctx); err != nil || collectOffsets(reply, led[leader], found) != nil {
			return false
		}
	}
	return maps.Equal(found, ends)
}

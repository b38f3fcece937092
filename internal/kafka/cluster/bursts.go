package cluster

import (
	"context"
	"sync/atomic"
)

const (
	// callsAlone is how many calls of one kind may run before the next share a request.
	callsAlone = 3
	// burstItems bounds the items in one shared request.
	burstItems = 200
)

// burst is the calls of one kind that are running.
type burst[Item comparable, Reply any] struct {
	alone   atomic.Int32
	joined  atomic.Int64
	batcher callBatcher[int64, Item, Reply]
}

// Share calls send for item. In a burst of calls of one kind, as when many topics
// are created at once, it gathers their items for one call of send, so the burst
// takes a few round trips however large it is. send must be the same for every
// call of a kind, and callers must not change its reply.
func Share[Item comparable, Reply any](ctx context.Context, c *Client, kind string, item Item, send func(context.Context, []Item) (Reply, error)) (Reply, error) {
	found, ok := c.bursts.Load(kind)
	if !ok {
		found, _ = c.bursts.LoadOrStore(kind, new(burst[Item, Reply]))
	}
	b, _ := found.(*burst[Item, Reply])
	if b.alone.Add(1) <= callsAlone {
		defer b.alone.Add(-1)
		return send(ctx, []Item{item})
	}
	b.alone.Add(-1)
	return b.batcher.join(b.joined.Add(1)/burstItems, []Item{item}, func(items []Item) (Reply, error) {
		return send(c.life, items)
	}).await(ctx)
}

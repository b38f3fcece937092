package microbatch

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/internal/kafka"
)

const commitTimeout = 30 * time.Second

// committer saves offsets one call at a time, merging those that wait.
type committer struct {
	store   OffsetStore // or nil
	running sync.WaitGroup

	mu           sync.Mutex
	unsaved      map[TopicPartition]Offset
	newest       map[TopicPartition]int64 // the batch that each offset came from
	waiting      []func(error)
	busy, closed bool
	err          error // of the last Save
}

func (c *committer) add(batch int64, offsets map[TopicPartition]Offset, done func(error)) {
	if c.store == nil {
		done(nil)
		return
	}
	c.mu.Lock()
	if c.closed {
		c.mu.Unlock()
		done(ErrClosed)
		return
	}
	defer c.mu.Unlock()
	if c.newest == nil {
		c.unsaved, c.newest = map[TopicPartition]Offset{}, map[TopicPartition]int64{}
	}
	for tp, offset := range offsets {
		if batch >= c.newest[tp] {
			c.unsaved[tp], c.newest[tp] = offset, batch
		}
	}
	if c.waiting = append(c.waiting, done); !c.busy {
		c.busy = true
		c.running.Go(c.run)
	}
}

func (c *committer) run() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.waiting) > 0 {
		offsets, waiting := c.unsaved, c.waiting
		c.unsaved, c.waiting = map[TopicPartition]Offset{}, nil
		c.mu.Unlock()
		err := c.save(offsets)
		for _, done := range waiting {
			done(err)
		}
		c.mu.Lock()
		if c.err = err; err != nil {
			maps.Copy(offsets, c.unsaved)
			c.unsaved = offsets
		}
	}
	c.busy = false
}

func (c *committer) save(offsets map[TopicPartition]Offset) error {
	if len(offsets) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), commitTimeout)
	defer cancel()
	return c.store.Save(ctx, offsets)
}

func (c *committer) close() error {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.running.Wait()
	return c.err
}

// groupStore keeps offsets in a Kafka group, through the admin API.
type groupStore struct {
	client *kafka.Client
	group  string
}

func (g groupStore) Load(ctx context.Context, partitions []TopicPartition) (map[TopicPartition]Offset, error) {
	committed, err := g.client.GroupOffsets(ctx, g.group)
	offsets := map[TopicPartition]Offset{}
	for _, tp := range partitions {
		if next, ok := committed[kafka.TopicPartition(tp)]; ok && next >= 0 {
			offsets[tp] = Offset{Next: next}
		}
	}
	return offsets, err
}

func (g groupStore) Save(ctx context.Context, offsets map[TopicPartition]Offset) error {
	commit := make(map[kafka.TopicPartition]int64, len(offsets))
	for tp, offset := range offsets {
		commit[kafka.TopicPartition(tp)] = offset.Next
	}
	return g.client.CommitGroupOffsets(ctx, g.group, commit)
}

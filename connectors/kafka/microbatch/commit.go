package microbatch

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

const commitTimeout = 30 * time.Second

// committer saves offsets one call at a time, merging those that wait.
type committer struct {
	store   OffsetStore // or nil
	running sync.WaitGroup

	mu           sync.Mutex
	unsaved      map[*commitSlot]Offset
	waiting      []func(error)
	busy, closed bool
	err          error // of the last Save
}

// commitSlot is what a committer knows of one partition. The partition owns it, so
// nothing is left of one that is deleted. The committer's lock guards it.
type commitSlot struct {
	name    TopicPartition
	newest  int64 // the latest batch that was committed
	deleted bool
}

// forget drops a deleted partition's offset, which a group would refuse for ever.
func (c *committer) forget(slot *commitSlot) {
	c.mu.Lock()
	defer c.mu.Unlock()
	slot.deleted = true
	delete(c.unsaved, slot)
}

func (c *committer) add(batch int64, offsets map[*commitSlot]Offset, done func(error)) {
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
	if c.unsaved == nil {
		c.unsaved = map[*commitSlot]Offset{}
	}
	for slot, offset := range offsets {
		if batch >= slot.newest && !slot.deleted {
			c.unsaved[slot], slot.newest = offset, batch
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
		c.unsaved, c.waiting = map[*commitSlot]Offset{}, nil
		c.mu.Unlock()
		err := c.save(offsets)
		for _, done := range waiting {
			done(err)
		}
		c.mu.Lock()
		if c.err = err; err != nil {
			maps.Copy(offsets, c.unsaved)
			maps.DeleteFunc(offsets, func(slot *commitSlot, _ Offset) bool { return slot.deleted })
			c.unsaved = offsets
		}
	}
	c.busy = false
}

func (c *committer) save(offsets map[*commitSlot]Offset) error {
	if len(offsets) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), commitTimeout)
	defer cancel()
	named := make(map[TopicPartition]Offset, len(offsets))
	for slot, offset := range offsets {
		named[slot.name] = offset
	}
	return c.store.Save(ctx, named)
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
	client *cluster.Client
	group  string
}

func (g groupStore) Load(ctx context.Context, partitions []TopicPartition) (map[TopicPartition]Offset, error) {
	committed, err := admin.GroupOffsets(ctx, g.client, g.group)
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
	return admin.CommitGroupOffsets(ctx, g.client, g.group, commit)
}

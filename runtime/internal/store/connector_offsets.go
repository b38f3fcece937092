package store

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

const (
	// readTimeout bounds a lookup, so that its cause is reported and not waited out.
	readTimeout = 20 * time.Second
	copyTimeout = 5 * time.Second
)

// ConnectorOffsets is one connector's offsets. They are in the worker's topic,
// or in a topic of the connector's own. Then the worker's topic is the
// fallback, and is kept up to date as well as it can be.
type ConnectorOffsets struct {
	connector string
	primary   *Offsets
	fallback  *Offsets // nil unless the connector has its own topic

	mu       sync.Mutex
	uncopied map[string]connect.OffsetChange // by partition ID
	copying  bool
	copier   sync.WaitGroup
}

// For returns a connector's offsets; own may be nil. Close it after use.
func (o *Offsets) For(connector string, own *Offsets) *ConnectorOffsets {
	if own == nil {
		return &ConnectorOffsets{connector: connector, primary: o}
	}
	return &ConnectorOffsets{connector: connector, primary: own, fallback: o, uncopied: map[string]connect.OffsetChange{}}
}

// CatchUp reads all that was stored before the call.
func (c *ConnectorOffsets) CatchUp(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	err := c.primary.CatchUp(ctx)
	if err == nil && c.fallback != nil {
		err = c.fallback.CatchUp(ctx)
	}
	if err != nil && ctx.Err() != nil {
		return connect.Retriable(err)
	}
	return err
}

// Read implements [connect.OffsetReader].
func (c *ConnectorOffsets) Read(ctx context.Context, partitions ...connect.Fields) ([]connect.Fields, error) {
	if err := c.CatchUp(ctx); err != nil {
		return nil, err
	}
	return c.Cached(partitions...)
}

// Cached is Read without catching up.
func (c *ConnectorOffsets) Cached(partitions ...connect.Fields) ([]connect.Fields, error) {
	offsets := make([]connect.Fields, len(partitions))
	for i, partition := range partitions {
		offset, err := c.primary.get(c.connector, partition)
		if err == nil && offset == nil && c.fallback != nil {
			offset, err = c.fallback.get(c.connector, partition)
		}
		if err != nil {
			return nil, err
		}
		offsets[i] = offset
	}
	return offsets, nil
}

// Partitions lists the source partitions that have been read of.
func (c *ConnectorOffsets) Partitions() []connect.Fields {
	found := map[string]connect.Fields{}
	c.primary.partitions(c.connector, found)
	if c.fallback != nil {
		c.fallback.partitions(c.connector, found)
	}
	var partitions []connect.Fields
	for _, id := range slices.Sorted(maps.Keys(found)) {
		partitions = append(partitions, found[id])
	}
	return partitions
}

// Store writes changes, and returns once Kafka has confirmed them.
func (c *ConnectorOffsets) Store(ctx context.Context, changes []connect.OffsetChange) error {
	if c.fallback != nil {
		// Deleted in the primary alone, an offset would come back from the fallback.
		deletions := slices.DeleteFunc(slices.Clone(changes), func(change connect.OffsetChange) bool { return change.Offset != nil })
		if err := c.write(ctx, c.fallback, deletions); err != nil {
			return err
		}
	}
	if err := c.write(ctx, c.primary, changes); err != nil {
		return err
	}
	c.Committed(changes)
	return nil
}

// write outlasts retriable errors: all tasks share the topic's writer, and one that
// gives up its own write, as when it is stopped, fails those beside it.
func (c *ConnectorOffsets) write(ctx context.Context, to *Offsets, changes []connect.OffsetChange) error {
	var backoff signal.Backoff
	for {
		messages, err := to.messages(c.connector, changes)
		if err != nil || len(messages) == 0 {
			return err
		}
		if err = to.send(ctx, messages...); !connect.IsRetriable(err) || !backoff.Wait(ctx) {
			return err
		}
	}
}

// Messages returns the records that store changes, for a task's transaction.
func (c *ConnectorOffsets) Messages(changes []connect.OffsetChange) ([]producer.Message, error) {
	return c.primary.messages(c.connector, changes)
}

// Committed copies changes that are in the connector's own topic to the
// worker's, in the background.
func (c *ConnectorOffsets) Committed(changes []connect.OffsetChange) {
	if c.fallback == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, change := range changes {
		id, _ := wire.PartitionID(change.Partition) // it has been stored
		c.uncopied[id] = change
	}
	if !c.copying {
		c.copying = true
		c.copier.Go(c.copyToFallback)
	}
}

func (c *ConnectorOffsets) copyToFallback() {
	for {
		c.mu.Lock()
		changes := slices.Collect(maps.Values(c.uncopied))
		clear(c.uncopied)
		c.copying = len(changes) > 0
		c.mu.Unlock()
		if len(changes) == 0 {
			return
		}
		ctx, cancel := context.WithTimeout(context.Background(), copyTimeout)
		if err := c.write(ctx, c.fallback, changes); err != nil {
			c.fallback.Log.Warn("Could not copy offsets to the worker's topic; the connector's own topic has them",
				"connector", c.connector, "cause", err)
		}
		cancel()
	}
}

// Close waits for the last copy to the worker's topic.
func (c *ConnectorOffsets) Close() { c.copier.Wait() }

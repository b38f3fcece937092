package membertest

import (
	"context"
	"sync"

	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/state"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// Configs is a config topic that every worker has read to its end. The zero
// Configs is empty.
type Configs struct {
	// Changed is notified of each write.
	Changed signal.Change

	mu       sync.Mutex
	snapshot state.Snapshot
}

// Snapshot returns all that has been written.
func (c *Configs) Snapshot() state.Snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.snapshot
}

// CatchUp has nothing to wait for.
func (c *Configs) CatchUp(context.Context) error { return nil }

// Append writes entries.
func (c *Configs) Append(_ context.Context, entries ...wire.ConfigEntry) error {
	c.Write(entries...)
	return nil
}

// Write is Append for a test's own writes.
func (c *Configs) Write(entries ...wire.ConfigEntry) {
	defer c.Changed.Notify()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, entry := range entries {
		entry.Offset = c.snapshot.Mark
		c.snapshot = state.Apply(c.snapshot, entry)
	}
}

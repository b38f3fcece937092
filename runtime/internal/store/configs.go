package store

import (
	"context"
	"fmt"
	"sync"

	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/internal/kafka/tail"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/state"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// foldAfter bounds the entries that wait for someone to ask for a snapshot.
const foldAfter = 1024

// Configs is the config topic.
type Configs struct {
	*topicLog
	// Changed is notified of each record.
	Changed signal.Change

	mu       sync.Mutex
	snapshot state.Snapshot
	unfolded []wire.ConfigEntry
	onLogger func(logger, level string)
}

// NewConfigs returns the store of a config topic.
func NewConfigs(cluster Cluster, topic string) *Configs {
	c := &Configs{}
	c.topicLog = newTopicLog(cluster, topic, c.apply)
	return c
}

// OnLogger has set called for each logger record read from now on.
func (c *Configs) OnLogger(set func(logger, level string)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.onLogger = set
}

// Snapshot returns all that has been read.
func (c *Configs) Snapshot() state.Snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fold()
	return c.snapshot
}

func (c *Configs) fold() {
	if len(c.unfolded) > 0 {
		c.snapshot, c.unfolded = state.Apply(c.snapshot, c.unfolded...), nil
	}
}

func (c *Configs) apply(r tail.Record) {
	entry, err := wire.DecodeConfig(r.Key, r.Value)
	if err != nil {
		_ = c.reportDamage(r, err)
		entry = wire.ConfigEntry{}
	}
	entry.Offset = r.Offset

	c.mu.Lock()
	if c.unfolded = append(c.unfolded, entry); len(c.unfolded) >= foldAfter {
		c.fold()
	}
	onLogger := c.onLogger
	c.mu.Unlock()

	if entry.Kind == wire.KindLogger && !entry.Tombstone && onLogger != nil {
		onLogger(entry.Name, entry.Level)
	}
	c.Changed.Notify()
}

// Append writes entries in order, outside any transaction.
func (c *Configs) Append(ctx context.Context, entries ...wire.ConfigEntry) error {
	return c.send(ctx, c.messages(entries)...)
}

func (c *Configs) messages(entries []wire.ConfigEntry) []producer.Message {
	messages := make([]producer.Message, len(entries))
	for i, entry := range entries {
		messages[i] = c.message(entry.Encode())
	}
	return messages
}

// LeaderWriter writes to the config topic in transactions. Making one fences
// every earlier one, so a deposed leader can change nothing.
type LeaderWriter struct {
	configs *Configs
	writer  *producer.Writer
}

// NewLeaderWriter claims the leader's transactional ID in the group.
func (c *Configs) NewLeaderWriter(ctx context.Context, group string) (*LeaderWriter, error) {
	id := "connect-cluster-" + group
	writer := producer.NewWriter(c.Client, c.Producer, producer.Options{TransactionalID: id})
	if err := writer.InitTransactions(ctx); err != nil {
		writer.Close()
		return nil, fmt.Errorf("cannot claim transactional ID %s: %w", id, err)
	}
	return &LeaderWriter{configs: c, writer: writer}, nil
}

// Append writes entries in one transaction. After an error the writer is spent.
func (w *LeaderWriter) Append(ctx context.Context, entries ...wire.ConfigEntry) error {
	err := w.writer.Send(ctx, w.configs.messages(entries)...)
	if err == nil {
		err = w.writer.Commit(ctx)
	}
	if err != nil {
		return fmt.Errorf("cannot write to topic %s: %w", w.configs.topic, err)
	}
	return nil
}

// Close releases the writer.
func (w *LeaderWriter) Close() { w.writer.Close() }

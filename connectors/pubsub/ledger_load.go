package pubsub

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
)

// ledgerPatience is how long reading may take before the task's status says so.
const ledgerPatience = 15 * time.Second

var notInTopicName = regexp.MustCompile(`[^a-zA-Z0-9._-]`)

// defaultLedgerTopic may give two connectors one topic, which is safe: keys name their owner.
func defaultLedgerTopic(connector string) string {
	name := "penstock-ledger-" + notInTopicName.ReplaceAllString(connector, "_")
	return name[:min(len(name), 249)]
}

// load reads the ledger topic, which it creates if need be. Entries and the
// offset are committed together, so entries with no offset mean a reset.
func (l *ledger) load(ctx context.Context, env connect.Env, hasOffset bool) error {
	if slices.Contains(env.InternalTopics, l.topic) {
		return fmt.Errorf("it is one of the worker's own topics: set %s to another", ledgerTopicKey)
	}
	settings, err := kafka.ParseSettings(env.Destination)
	if err != nil {
		return err
	}
	client, err := kafka.NewClient(settings, env.Log)
	if err != nil {
		return err
	}
	defer client.Close()
	if err := l.prepareTopic(ctx, client, env); err != nil {
		return err
	}
	reader := newLedgerReader(l, env.Log)
	if err := readTopic(ctx, client.NewTail(l.topic, true, reader.apply), env.Trouble); err != nil {
		return err
	}
	return reader.finish(hasOffset)
}

func (l *ledger) prepareTopic(ctx context.Context, client *kafka.Client, env connect.Env) error {
	_, err := client.Topic(ctx, l.topic)
	if errors.Is(err, kafka.ErrUnknownTopic) {
		return l.createTopic(ctx, env)
	}
	if err != nil {
		return err
	}
	config, _, err := client.TopicConfig(ctx, l.topic)
	switch policy := config["cleanup.policy"]; {
	case errors.Is(err, kafka.ErrDenied), errors.Is(err, kafka.ErrUnsupported):
		env.Log.Warn("Cannot check that the ledger topic has cleanup.policy=compact", "topic", l.topic, "error", err)
	case err != nil:
		return err
	case policy != "compact":
		return fmt.Errorf("it has cleanup.policy=%s, so Kafka would delete IDs that are still needed: set cleanup.policy=compact", policy)
	}
	return nil
}

func (l *ledger) createTopic(ctx context.Context, env connect.Env) error {
	if env.Topics == nil {
		return errors.New("it does not exist: create it with one partition and cleanup.policy=compact")
	}
	topic := connect.Topic{
		Name: l.topic, Partitions: 1, Bookkeeping: true,
		// Small segments, since only closed ones are compacted and a task reads all that is left.
		Config: map[string]string{"cleanup.policy": "compact", "segment.bytes": "16777216", "delete.retention.ms": "3600000"},
	}
	err := env.Topics.Create(ctx, topic)
	if errors.Is(err, kafka.ErrSettingRefused) {
		env.Log.Info("Creating the ledger topic with the cluster's own segment size and tombstone retention", "topic", l.topic, "refusal", err)
		topic.Config = map[string]string{"cleanup.policy": "compact"}
		err = env.Topics.Create(ctx, topic)
	}
	return err
}

// readTopic returns only once the tail has stopped.
func readTopic(ctx context.Context, tail *kafka.Tail, trouble func(error)) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer trouble(nil)
	running.Go(func() { tail.Run(ctx) })
	for {
		patience, cancel := context.WithTimeout(ctx, ledgerPatience)
		err := tail.ReadToEnd(patience)
		slow := patience.Err() != nil && ctx.Err() == nil
		cancel()
		if err == nil || !slow {
			return err
		}
		trouble(fmt.Errorf("still reading the ledger topic: %w", err))
	}
}

// ledgerReader rebuilds a ledger from its topic's records.
type ledgerReader struct {
	ledger  *ledger
	log     *slog.Logger
	batches map[int64]*ledgerBatch
	damaged map[int64]error
}

func newLedgerReader(l *ledger, log *slog.Logger) *ledgerReader {
	return &ledgerReader{ledger: l, log: log, batches: map[int64]*ledgerBatch{}, damaged: map[int64]error{}}
}

func (r *ledgerReader) apply(record kafka.LogRecord) {
	l := r.ledger
	var key ledgerKey
	if err := json.Unmarshal(record.Key, &key); err != nil {
		r.log.Warn("Skipped a record that is not a ledger entry", "topic", l.topic, "partition", record.Partition, "offset", record.Offset)
		return
	}
	if key.owner != l.owner {
		return
	}
	l.next = max(l.next, key.Batch+1)
	delete(r.batches, key.Batch)
	delete(r.damaged, key.Batch)
	if record.Value == nil {
		return
	}
	batch := &ledgerBatch{number: key.Batch}
	r.batches[key.Batch] = batch
	if err := r.decode(record.Value, batch); err != nil {
		r.damaged[key.Batch] = fmt.Errorf("cannot read the entry at partition %d, offset %d: %w", record.Partition, record.Offset, err)
	}
}

func (r *ledgerReader) decode(value []byte, batch *ledgerBatch) error {
	var entry ledgerEntry
	err := json.Unmarshal(value, &entry)
	if err != nil {
		return err
	}
	if batch.ids, err = entry.refs(); err != nil {
		return err
	}
	batch.clock, batch.unacked = time.Duration(entry.Clock)*time.Millisecond, len(entry.IDs)
	r.ledger.hasOldEntries = r.ledger.hasOldEntries || entry.Checksums == nil
	for _, number := range entry.Acked {
		if earlier := r.batches[number]; earlier != nil {
			earlier.unacked = 0
		}
	}
	r.ledger.first, r.ledger.clock = entry.First, batch.clock
	return nil
}

func (r *ledgerReader) finish(hasOffset bool) error {
	l := r.ledger
	if !hasOffset {
		l.first = l.next
	} else if len(r.batches) == 0 {
		r.log.Warn("The ledger is empty, so redeliveries of messages written before now will be written again", "topic", l.topic)
	}
	for _, number := range slices.Sorted(maps.Keys(r.batches)) {
		switch {
		case number < l.first:
			l.void = append(l.void, number)
		case r.damaged[number] != nil:
			return fmt.Errorf("%w; to go on without the ledger's IDs, stop the connector and reset its offsets", r.damaged[number])
		default:
			l.committed(r.batches[number])
		}
	}
	l.lastWrite = time.Now()
	return nil
}

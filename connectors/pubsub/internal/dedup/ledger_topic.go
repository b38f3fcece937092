package dedup

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/tail"
)

// LedgerTopicKey is the setting that names the ledger topic.
const LedgerTopicKey = "exactly.once.ledger.topic"

// reportSlowReadAfter is how long reading may take before the task's status says so.
const reportSlowReadAfter = 15 * time.Second

var notInTopicName = regexp.MustCompile(`[^a-zA-Z0-9._-]`)

// DefaultLedgerTopic may give two connectors one topic, which is safe: keys name their owner.
func DefaultLedgerTopic(connector string) string {
	name := "penstock-ledger-" + notInTopicName.ReplaceAllString(connector, "_")
	return name[:min(len(name), 249)]
}

// OpenLedger reads the ledger topic, which it creates if need be, and returns a
// Filter on it. maxOutstanding is the task's flow-control limit. Entries and the
// offset are committed together, so entries with no offset mean a reset.
func OpenLedger(ctx context.Context, env connect.Env, topic string, settings Settings, maxOutstanding int64, hasOffset bool) (*Filter, error) {
	l := newLedger(topic, settings.Owner, settings.Limits, maxOutstanding)
	if err := l.load(ctx, env, hasOffset); err != nil {
		return nil, fmt.Errorf("ledger topic %s: %w", topic, err)
	}
	return &Filter{settings: settings, tracker: l.tracker(), ledger: l}, nil
}

func (l *ledger) load(ctx context.Context, env connect.Env, hasOffset bool) error {
	if slices.Contains(env.InternalTopics, l.topic) {
		return fmt.Errorf("it is one of the worker's own topics: set %s to another", LedgerTopicKey)
	}
	settings, err := kafka.ParseSettings(env.Destination)
	if err != nil {
		return err
	}
	client, err := cluster.NewClient(settings, env.Log)
	if err != nil {
		return err
	}
	defer client.Close()
	if err := l.prepareTopic(ctx, client, env); err != nil {
		return err
	}
	reader := newLedgerReader(l, env.Log)
	if err := readTopic(ctx, tail.NewReader(client, l.topic, true, reader.apply), env.Trouble); err != nil {
		return err
	}
	return reader.finish(hasOffset)
}

func (l *ledger) prepareTopic(ctx context.Context, client *cluster.Client, env connect.Env) error {
	_, err := client.Topic(ctx, l.topic)
	if errors.Is(err, kafka.ErrUnknownTopic) {
		return l.createTopic(ctx, env)
	}
	if err != nil {
		return err
	}
	config, _, err := admin.TopicConfig(ctx, client, l.topic)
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
func readTopic(ctx context.Context, tail *tail.Reader, trouble func(error)) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer trouble(nil)
	running.Go(func() { tail.Run(ctx) })
	for {
		attempt, cancel := context.WithTimeout(ctx, reportSlowReadAfter)
		err := tail.ReadToEnd(attempt)
		slow := attempt.Err() != nil && ctx.Err() == nil
		cancel()
		if err == nil || !slow {
			return err
		}
		trouble(fmt.Errorf("still reading the ledger topic: %w", err))
	}
}

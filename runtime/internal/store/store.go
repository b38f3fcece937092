// Package store keeps a worker's state in Kafka: the config, offset and status
// topics. Each is followed into memory and written through Kafka alone.
package store

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/internal/kafka/tail"
)

// Cluster is the Kafka cluster that a topic is on.
type Cluster struct {
	Client   *cluster.Client
	Producer *producer.Settings
	Log      *slog.Logger
}

// topicLog is what the three stores share: a followed topic and a way to
// append to it.
type topicLog struct {
	Cluster
	topic   string
	tail    *tail.Reader
	damaged atomic.Int64

	writerMu sync.Mutex
	writer   *producer.Writer
}

func newTopicLog(cluster Cluster, topic string, apply func(tail.Record)) *topicLog {
	// Reading committed records only is right whether or not this worker uses
	// transactions: an earlier one may have.
	return &topicLog{Cluster: cluster, topic: topic, tail: tail.NewReader(cluster.Client, topic, true, apply)}
}

// Run follows the topic until ctx ends.
func (l *topicLog) Run(ctx context.Context) {
	l.tail.Run(ctx)
	l.writerMu.Lock()
	defer l.writerMu.Unlock()
	if l.writer != nil {
		l.writer.Close()
		l.writer = nil
	}
}

// CatchUp returns once all that was written before the call has been read.
func (l *topicLog) CatchUp(ctx context.Context) error {
	if err := l.tail.ReadToEnd(ctx); err != nil {
		return fmt.Errorf("cannot read topic %s: %w", l.topic, err)
	}
	return nil
}

// Trouble says why the topic cannot be read now, or returns nil.
func (l *topicLog) Trouble() error { return l.tail.Trouble() }

// Name returns the topic's name.
func (l *topicLog) Name() string { return l.topic }

// Damaged counts the records that could not be read.
func (l *topicLog) Damaged() int64 { return l.damaged.Load() }

// reportDamage logs an unreadable record, and returns an error with its position.
func (l *topicLog) reportDamage(r tail.Record, cause error) error {
	l.damaged.Add(1)
	l.Log.Error("Skipped an unreadable record in an internal topic", "topic", l.topic,
		"partition", r.Partition, "offset", r.Offset, "key", fmt.Sprintf("%.200s", r.Key), "cause", cause)
	return fmt.Errorf("the record at partition %d, offset %d of topic %s is unreadable: %w", r.Partition, r.Offset, l.topic, cause)
}

func (l *topicLog) message(key, value []byte) producer.Message {
	return producer.Message{Topic: l.topic, Partition: -1, Key: key, Value: value}
}

// send writes messages and waits for Kafka to confirm them.
func (l *topicLog) send(ctx context.Context, messages ...producer.Message) error {
	l.writerMu.Lock()
	if l.writer == nil {
		l.writer = producer.NewWriter(l.Client, l.Producer, producer.Options{})
	}
	writer := l.writer
	l.writerMu.Unlock()

	err := writer.Send(ctx, messages...)
	if err == nil {
		return nil
	}
	// A writer refuses a partition for good after a failure there.
	l.writerMu.Lock()
	if l.writer == writer {
		l.writer = nil
	}
	l.writerMu.Unlock()
	writer.Close()
	return fmt.Errorf("cannot write to topic %s: %w", l.topic, err)
}

package pubsub

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/avrobatch"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/dedup"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/message"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/task"
)

const (
	batchLimitKey     = "batch.max.decompressed.bytes"
	defaultBatchLimit = 32 << 20
)

// VideoplazaSource returns the class com.videoplaza.dataflow.pubsub.PubsubSourceConnector,
// with that connector's settings, records and Avro batch messages.
func VideoplazaSource() connect.Plugin {
	return newPlugin("com.videoplaza.dataflow.pubsub.PubsubSourceConnector", "com.videoplaza.dataflow.pubsub.source.task.PubsubSourceTask",
		func(w *dedup.Windows) connect.Source { return &videoplazaSource{windows: w} })
}

type videoplazaSource struct {
	config  config
	windows *dedup.Windows

	timeAttribute, batchAttribute string
	avro                          avrobatch.Reader
}

func (s *videoplazaSource) Declare(c *connect.Config) {
	s.config.declareRoute(c, "project", "subscription", "topic")
	c.String(&s.config.keyAttribute, "key.attribute", "Attribute that becomes the record's key. A message without it is keyed by its ID.").Important()
	c.String(&s.timeAttribute, "timestamp.attribute",
		"Attribute that becomes the record's timestamp, in epoch milliseconds. A message without a readable one gets its publish time.")
	s.config.declareStreaming(c, "1000000000")
	c.String(&s.batchAttribute, "batch.type.attribute",
		"Attribute that marks, with the value avro, a message as an Avro container with one record in each entry.").Default("batch.type")
	c.Int(&s.avro.Limit, batchLimitKey, "Most bytes that one Avro container may hold once decompressed.").Default(strconv.Itoa(defaultBatchLimit)).AtLeast(1)

	c.Refuse("payload.verifier", "Penstock cannot run a Java class, and will not skip its check unasked: remove the setting")
	c.NoEffect("avro.payload.verifier.subject", "payloads are not verified")
	c.NoEffect("max.conversion.failures.ack", "errors.tolerance decides what becomes of a message that cannot be converted")
	c.NoEffect("poll.timeout.ms", "a poll returns as soon as there is a message")
	c.NoEffect("histogram.update.interval.ms", "metrics are current whenever /metrics is read")
	c.NoEffect("debug.log.sparsity", "single messages are not logged")
	c.NoEffect("netty.event.loop.count", "Penstock does not use Netty")
	warnIgnoredByJava(c, windowAgeKey, windowIDsKey, batchLimitKey, "pubsub.emulator", "gcp.credentials.file.path", "gcp.credentials.json")
}

func (s *videoplazaSource) Defaults() connect.Defaults { return s.config.defaults() }

func (s *videoplazaSource) Plan(_ context.Context, _ connect.Env, maxTasks int) ([]map[string]string, error) {
	return identicalTasks(maxTasks), nil
}

func (s *videoplazaSource) AlterOffsets(_ context.Context, env connect.Env, changes []connect.OffsetChange) error {
	alterOffsets(s.windows, env, changes)
	return nil
}

func (s *videoplazaSource) Open(ctx context.Context, env connect.Env) (connect.SourceTask, error) {
	return s.config.openTask(ctx, env, taskParts{record: s.record, unpack: s.unpack, windows: s.windows})
}

// Shapes implements [connect.Shaper].
func (s *videoplazaSource) Shapes() []connect.Shape {
	return []connect.Shape{{Key: stringKey, Value: bytesValue}}
}

func (s *videoplazaSource) record(m *message.Content, r *connect.Record) {
	key, ok := m.Attributes.Lookup(s.config.keyAttribute)
	if !ok {
		key = m.ID
	}
	r.Key, r.Value, r.Time = connect.Text(key), body(m), epochMillis(m.Attributes.Get(s.timeAttribute), m.PublishTime)
}

func (s *videoplazaSource) unpack(m *message.Content) (*task.Batch, error) {
	kind, isBatch := m.Attributes.Lookup(s.batchAttribute)
	if !isBatch {
		return nil, nil
	}
	if !strings.EqualFold(kind, "avro") {
		return nil, fmt.Errorf("the attribute %s is %q, but the only batch type is avro", s.batchAttribute, kind)
	}
	entries, err := s.avro.Open(m.Data)
	if errors.Is(err, avrobatch.ErrTooLarge) {
		err = fmt.Errorf("%w: raise %s, or publish smaller batches", err, batchLimitKey)
		// Java ignores this key, so setting it must not make us skip a batch.
		if s.avro.Limit < defaultBatchLimit {
			err = fmt.Errorf("%w; %w while the limit is below its default", err, task.ErrNotTolerated)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the Avro batch: %w", err)
	}
	return &task.Batch{Entries: entries, Time: epochMillis(m.Attributes.Get(s.timeAttribute), m.PublishTime)}, nil
}

package pubsub

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/penstock-connect/penstock/connect"
)

const (
	batchLimitKey     = "batch.max.decompressed.bytes"
	defaultBatchLimit = 32 << 20
)

// errLoweredLimit fails the task. Java ignores batchLimitKey, so setting it must not make us skip a batch.
var errLoweredLimit = errors.New("errors.tolerance does not apply while the limit is below its default")

// VideoplazaSource returns the class com.videoplaza.dataflow.pubsub.PubsubSourceConnector,
// with that connector's settings, records and Avro batch messages.
func VideoplazaSource() connect.Plugin {
	return newPlugin("com.videoplaza.dataflow.pubsub.PubsubSourceConnector", "com.videoplaza.dataflow.pubsub.source.task.PubsubSourceTask",
		func(e engine) connect.Source { return &videoplazaSource{engine: e} })
}

type videoplazaSource struct {
	engine
	timeAttribute, batchAttribute string
	avro                          avroReader
}

func (s *videoplazaSource) Declare(c *connect.Config) {
	s.shape, s.unpack = s.record, s.entries
	s.declareRoute(c, "project", "subscription", "topic")
	c.String(&s.keyAttribute, "key.attribute", "Attribute that becomes the record's key. A message without it is keyed by its ID.")
	c.String(&s.timeAttribute, "timestamp.attribute",
		"Attribute that becomes the record's timestamp, in epoch milliseconds. A message without a readable one gets its publish time.")
	s.declareStreaming(c, "1000000000")
	c.String(&s.batchAttribute, "batch.type.attribute",
		"Attribute that marks, with the value avro, a message as an Avro container with one record in each entry.").Default("batch.type")
	c.Int(&s.avro.limit, batchLimitKey, "Most bytes that one Avro container may hold once decompressed.").Default(strconv.Itoa(defaultBatchLimit)).AtLeast(1)

	c.Refuse("payload.verifier", "Penstock cannot run a Java class, and will not skip its check unasked: remove the setting")
	c.NoEffect("avro.payload.verifier.subject", "payloads are not verified")
	c.NoEffect("max.conversion.failures.ack", "errors.tolerance decides what becomes of a message that cannot be converted")
	c.NoEffect("poll.timeout.ms", "a poll returns as soon as there is a message")
	c.NoEffect("histogram.update.interval.ms", "metrics are current whenever /metrics is read")
	c.NoEffect("debug.log.sparsity", "single messages are not logged")
	c.NoEffect("netty.event.loop.count", "Penstock does not use Netty")
	warnIgnoredByJava(c, windowAgeKey, windowIDsKey, batchLimitKey, "pubsub.emulator", "gcp.credentials.file.path", "gcp.credentials.json")
}

// Shapes implements [connect.Shaper].
func (s *videoplazaSource) Shapes() []connect.Shape {
	return []connect.Shape{{Key: stringKey, Value: bytesValue}}
}

func (s *videoplazaSource) record(m *content, r *connect.Record) {
	key, ok := m.Attributes.lookup(s.keyAttribute)
	if !ok {
		key = m.ID
	}
	r.Key, r.Value, r.Time = connect.Text(key), body(m), epochMillis(m.Attributes.get(s.timeAttribute), m.PublishTime)
}

func (s *videoplazaSource) entries(m *content) (*avroBatch, error) {
	kind, isBatch := m.Attributes.lookup(s.batchAttribute)
	if !isBatch {
		return nil, nil
	}
	if !strings.EqualFold(kind, "avro") {
		return nil, fmt.Errorf("the attribute %s is %q, but the only batch type is avro", s.batchAttribute, kind)
	}
	batch, err := s.avro.open(m.Data)
	if errors.Is(err, errTooLarge) && s.avro.limit < defaultBatchLimit {
		err = fmt.Errorf("%w; %w", err, errLoweredLimit)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the Avro batch: %w", err)
	}
	batch.entry.ID, batch.entry.PublishTime = m.ID, epochMillis(m.Attributes.get(s.timeAttribute), m.PublishTime)
	return batch, nil
}

package pubsub

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/auth/credentials"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/dedup"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/message"
	"github.com/penstock-connect/penstock/internal/java"
)

const (
	orderingKeyName = "orderingKey"
	bodyField       = "message"
	cachedSchemas   = 128
)

// GoogleSource returns the class com.google.pubsub.kafka.source.CloudPubSubSourceConnector,
// with that connector's settings, records and partitioning.
func GoogleSource() connect.Plugin {
	return newPlugin("com.google.pubsub.kafka.source.CloudPubSubSourceConnector", "com.google.pubsub.kafka.source.CloudPubSubSourceTask",
		func(w *dedup.Windows) connect.Source { return &googleSource{windows: w} })
}

type googleSource struct {
	config  config
	windows *dedup.Windows

	timeAttribute            string
	headers, keepOrderingKey bool
	scheme                   string
	partitions, turn         int
	schemas                  *simplelru.LRU[string, *connect.Schema]
}

func (s *googleSource) Declare(c *connect.Config) {
	s.schemas, _ = simplelru.NewLRU[string, *connect.Schema](cachedSchemas, nil) // the size is valid
	s.config.declareRoute(c, "cps.project", "cps.subscription", "kafka.topic")
	s.declareRecord(c)
	s.config.connection.PreferVariable = true
	s.config.connection.Declare(c, "cps.endpoint", "cps.useEmulator")
	s.config.connection.DeclareLogin(c, "gcp.sa.credentials", credentials.ServiceAccount)

	const streaming = "cps.streamingPull."
	messages, bytes := s.config.declareFlow(c, streaming+"flowControlMessages", streaming+"flowControlBytes", streaming+"parallelStreams")
	messages.Default("1000")
	bytes.Default(strconv.Itoa(100 << 20))
	const extensionKey = streaming + "maxAckExtensionMs"
	var extension, lease time.Duration
	timeout := lookupTimeout(c)
	c.Millis(&extension, extensionKey,
		"Milliseconds from receipt for which a message's lease is renewed. It must be above the producer's delivery timeout, "+
			"if that is set. 0 means three minutes more than that timeout, and at least five.").Default("0").AtLeast(0).
		Parse(func(string) error {
			s.config.deadlines = fitDeadlines(timeout, extension)
			return nil
		})
	c.Check(func() error { return checkExtension(extensionKey, timeout, extension) }, extensionKey)
	c.Millis(&lease, streaming+"maxMsPerAckExtension",
		"Milliseconds for which a lease is taken or renewed at a time, kept within 10 s to 600 s. 0 means 30 s, "+
			"or 60 s on a subscription with exactly-once delivery.").Default("0").AtLeast(0).
		Parse(func(string) error {
			if lease > 0 {
				s.config.lease = min(max(lease, 10*time.Second), 600*time.Second)
			}
			return nil
		})
	s.config.declareShared(c)
	c.NoEffect(streaming+"enabled", "messages always come by streaming pull")
	c.NoEffect("cps.maxBatchSize", "messages always come by streaming pull, bounded by "+streaming+"flowControlMessages")
	warnIgnoredByJava(c, windowAgeKey, windowIDsKey, ackTimeoutKey, closeTimeoutKey, "cps.useEmulator")
}

func (s *googleSource) Defaults() connect.Defaults { return s.config.defaults() }

func (s *googleSource) Plan(_ context.Context, _ connect.Env, maxTasks int) ([]map[string]string, error) {
	return identicalTasks(maxTasks), nil
}

func (s *googleSource) AlterOffsets(_ context.Context, env connect.Env, changes []connect.OffsetChange) error {
	alterOffsets(s.windows, env, changes)
	return nil
}

func (s *googleSource) Open(ctx context.Context, env connect.Env) (connect.SourceTask, error) {
	return s.config.openTask(ctx, env, taskParts{record: s.record, windows: s.windows})
}

// Shapes implements [connect.Shaper].
func (s *googleSource) Shapes() []connect.Shape {
	key := connect.DataShape{Schema: connect.OptionalString}
	switch s.config.keyAttribute {
	case "":
		key.Null = connect.AlwaysNull
	case orderingKeyName:
		key.Null = connect.NeverNull
	}
	shapes := []connect.Shape{{Key: key, Value: bytesValue}}
	if !s.headers {
		withAttributes := &connect.Schema{Type: connect.TypeStruct, Fields: []connect.SchemaField{{Name: bodyField, Schema: requiredBytes}}}
		shapes = append(shapes, connect.Shape{Key: key, Value: connect.DataShape{Schema: withAttributes, MoreFields: true, Null: connect.NeverNull}})
	}
	return shapes
}

func (s *googleSource) declareRecord(c *connect.Config) {
	c.String(&s.config.keyAttribute, "kafka.key.attribute",
		"Attribute that becomes the record's key, or orderingKey for the ordering key. A message without it has a null key.").Important()
	c.String(&s.timeAttribute, "kafka.timestamp.attribute",
		"Attribute that becomes the record's timestamp, in epoch milliseconds. A message without a readable one gets its publish time.")
	c.Bool(&s.headers, "kafka.record.headers",
		"Whether attributes become headers. If not, a message with attributes becomes a struct of them and its data.").Default("false")
	c.Bool(&s.keepOrderingKey, "cps.makeOrderingKeyAttribute", "Whether the ordering key counts as an attribute named orderingKey.").Default("false")
	c.Int(&s.partitions, "kafka.partition.count", "Partitions to spread records over. With 1, all go to partition 0.").Important().Default("1").AtLeast(1)
	c.String(&s.scheme, "kafka.partition.scheme", "How a record's partition is chosen. kafka_partitioner leaves it to the producer.").
		Default("round_robin").OneOf("round_robin", "hash_key", "hash_value", "kafka_partitioner", "ordering_key").AnyCase()
}

func (s *googleSource) record(m *message.Content, r *connect.Record) {
	key, hasKey := m.Attributes.Lookup(s.config.keyAttribute)
	if s.config.keyAttribute == orderingKeyName {
		key, hasKey = m.OrderingKey, true
	}
	if r.Key.Schema = connect.OptionalString; hasKey {
		r.Key = connect.Text(key)
	}
	r.Value, r.Time = body(m), epochMillis(m.Attributes.Get(s.timeAttribute), m.PublishTime)
	r.Partition, r.HasPartition = s.choosePartition(m, key)

	// The timestamp attribute is kept too, but only beside some other.
	withOrderingKey, others := s.keepOrderingKey && m.OrderingKey != "", false
	for _, a := range m.Attributes {
		others = others || a.Name != s.config.keyAttribute && a.Name != s.timeAttribute
	}
	if !others && !withOrderingKey {
		return
	}
	attributes := attributeHeaders(m.Attributes, s.config.keyAttribute)
	if withOrderingKey {
		attributes = append(attributes, header(orderingKeyName, m.OrderingKey))
	}
	if s.headers {
		r.Headers = attributes
		return
	}
	value := &connect.Struct{Schema: s.structSchema(attributes), Values: append(make([]any, 0, 1+len(attributes)), r.Value.Raw)}
	for _, attribute := range attributes {
		value.Values = append(value.Values, attribute.Value.Boxed())
	}
	r.Value = connect.Data{Schema: value.Schema, Value: value}
}

func (s *googleSource) choosePartition(m *message.Content, key string) (partition int32, chosen bool) {
	var hash int32
	switch {
	case s.scheme == "kafka_partitioner":
		return 0, false
	case s.scheme == "hash_key":
		hash = java.HashCode(key)
	case s.scheme == "hash_value":
		hash = 1 // as Arrays.hashCode
		for _, b := range m.Data {
			hash = 31*hash + int32(int8(b))
		}
	case s.scheme == "ordering_key" && m.OrderingKey != "":
		hash = java.HashCode(m.OrderingKey)
	default:
		hash, s.turn = int32(s.turn), (s.turn+1)%s.partitions
	}
	return int32(max(int64(hash), -int64(hash)) % int64(s.partitions)), true
}

// structSchema returns one pointer for each set of names, which converters cache by.
func (s *googleSource) structSchema(attributes []connect.Header) *connect.Schema {
	var names strings.Builder
	for _, attribute := range attributes {
		names.WriteString(strconv.Itoa(len(attribute.Name)) + ":" + attribute.Name)
	}
	if schema, ok := s.schemas.Get(names.String()); ok {
		return schema
	}
	schema := &connect.Schema{Type: connect.TypeStruct, Fields: []connect.SchemaField{{Name: bodyField, Schema: requiredBytes}}}
	for _, attribute := range attributes {
		name := strings.Clone(attribute.Name) // it outlives its response
		for slices.ContainsFunc(schema.Fields, func(f connect.SchemaField) bool { return f.Name == name }) {
			name += "_"
		}
		schema.Fields = append(schema.Fields, connect.SchemaField{Name: name, Schema: requiredString})
	}
	s.schemas.Add(names.String(), schema)
	return schema
}

package pubsub

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/layout"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/message"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/publisher"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/render"
)

// Sink returns the class io.penstock.PubSubSinkConnector.
func Sink() connect.Plugin {
	return connect.Plugin{
		Class: "io.penstock.PubSubSinkConnector", Metrics: publisher.Metrics,
		NewSink: func() connect.Sink { return &sink{} },
	}
}

type sink struct {
	config  sinkConfig
	names   layout.Names
	headers bool
}

func (s *sink) Declare(c *connect.Config) {
	publish := &s.config.publish
	*publish = publisher.Settings{Build: s.message, BatchMessages: 1000, BatchBytes: 512 << 10, CloseTimeout: time.Minute}
	s.config.declare(c, "project", "pubsub.topic", "ordering.key")
	s.declareAttributes(c)
	s.config.connection.Declare(c, "pubsub.endpoint", "pubsub.emulator")
	c.Int64(&publish.MaxMessages, "flow.control.max.outstanding.elements",
		"Most messages that one task has queued or sent, and Pub/Sub has not confirmed.").
		Default(strconv.Itoa(defaultUnconfirmedMessages)).AtLeast(1)
	c.Int64(&publish.MaxBytes, maxBytesKey, "Most bytes of those messages. A larger message is taken alone.").
		Default(strconv.Itoa(defaultUnconfirmedBytes)).AtLeast(1)
	c.Millis(&publish.RequestTimeout, "pubsub.request.timeout.ms",
		"Milliseconds after which an unanswered request is sent again, which can publish its messages twice.").
		Default("30000").AtLeast(1000)
}

func (s *sink) declareAttributes(c *connect.Config) {
	const keyKey, idKey, timeKey = "key.attribute", "id.attribute", "timestamp.attribute"
	c.String(&s.names.Key, keyKey, "Attribute that holds the record's key. Empty leaves the key out.").
		Default(defaultKeyAttribute).Validate(checkAttributeName)
	c.String(&s.names.ID, idKey,
		"Attribute that holds the record's position, as topic:partition:offset:timestamp. "+
			"Every copy of a record has the same, so a subscriber can drop duplicates.").Validate(checkAttributeName)
	c.String(&s.names.Timestamp, timeKey, "Attribute that holds the record's timestamp, in epoch milliseconds.").Validate(checkAttributeName)
	c.Bool(&s.headers, "headers.as.attributes", "Whether a record's headers become attributes.").Default("true")
	c.Check(func() error {
		keys, names := []string{keyKey, idKey, timeKey}, []string{s.names.Key, s.names.ID, s.names.Timestamp}
		for i, name := range names {
			for j := range i {
				if name != "" && name == names[j] {
					return connect.Fault(fmt.Errorf("%s and %s are both %q: give each its own attribute", keys[j], keys[i], name), keys[j], keys[i])
				}
			}
		}
		return nil
	}, keyKey, idKey, timeKey)
}

func checkAttributeName(name string) error {
	switch {
	case name == "":
		return nil
	case strings.HasPrefix(name, layout.Prefix):
		return fmt.Errorf("use a name that does not start with %q, which the connector uses", layout.Prefix)
	}
	return message.CheckName(name)
}

func (s *sink) Defaults() connect.Defaults { return connect.Defaults{OwnConverters: true} }

func (s *sink) Open(ctx context.Context, env connect.Env) (connect.SinkTask, error) {
	return s.config.openTask(ctx, env)
}

func (s *sink) message(r *connect.SinkRecord, m *message.Outgoing) error {
	key, err := render.JSON.Bytes(r.Key)
	if err != nil {
		return fmt.Errorf("the key: %w", err)
	}
	switch s.config.ordering {
	case orderByKey:
		m.OrderingKey, _ = render.Text(key)
	case orderByPartition:
		m.OrderingKey = r.Origin.Topic + ":" + strconv.Itoa(int(r.Origin.Partition))
	}
	value, err := render.JSON.Bytes(r.Value)
	if err != nil {
		return fmt.Errorf("the value: %w", err)
	}
	if s.names.ID != "" {
		m.Add(s.names.ID, position(r))
	}
	if s.names.Timestamp != "" && !r.Time.IsZero() {
		m.Add(s.names.Timestamp, strconv.FormatInt(r.Time.UnixMilli(), 10))
	}
	var headers []connect.Header
	if s.headers {
		headers = r.Headers
	}
	return s.names.Fill(m, key, value, headers)
}

// position has the timestamp too, since a topic that is made again repeats its
// offsets, and a subscriber would drop its records as duplicates.
func position(r *connect.SinkRecord) string {
	millis := int64(-1)
	if !r.Time.IsZero() {
		millis = r.Time.UnixMilli()
	}
	id := append(make([]byte, 0, 128), r.Origin.Topic...)
	for _, n := range []int64{int64(r.Origin.Partition), r.Offset, millis} {
		id = strconv.AppendInt(append(id, ':'), n, 10)
	}
	return string(id)
}

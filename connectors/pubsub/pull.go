package pubsub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/dedup"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/layout"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/message"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/subscriber"
	"github.com/penstock-connect/penstock/internal/kafka"
)

const leaseKey = "max.ack.deadline.sec"

// PullSource returns the class io.penstock.PubSubPullSourceConnector. The
// Plugin value holds its connectors' delivered windows, so give each worker
// its own.
func PullSource() connect.Plugin {
	return newPlugin("io.penstock.PubSubPullSourceConnector", "",
		func(w *dedup.Windows) connect.Source { return &pullSource{windows: w} })
}

type pullSource struct {
	config  config
	windows *dedup.Windows

	timeAttribute string
	headers       bool
	restore       bool

	exactlyOnce        bool
	ledgerTopic        string
	maxTasks, boundary string
}

func (s *pullSource) Declare(c *connect.Config) {
	s.config.declareRoute(c, "project", "subscription", "topic")
	c.String(&s.config.keyAttribute, "key.attribute",
		"Attribute that becomes the record's key. A message without it is keyed by its ordering key, else by its ID.").Important()
	c.String(&s.timeAttribute, "timestamp.attribute",
		"Attribute that becomes the record's timestamp, in epoch milliseconds or RFC 3339. "+
			"A message without a readable one gets its publish time.")
	c.Bool(&s.headers, "attributes.as.headers", "Whether a message's attributes become the record's headers.").
		Default("true").Alias("kafka.record.headers")
	c.String(&s.config.idAttribute, "id.attribute",
		"Attribute that identifies a message in place of its ID, so that a publisher's retry writes no second record. "+
			"Messages with the same value count as one, whatever their data.")
	c.Bool(&s.restore, "restore.records",
		"Whether to rebuild the Kafka records that PubSubSinkConnector published, with their nulls, binary keys and headers. "+
			"key.attribute then defaults to key, and a message without it has a null key.").Default("false").
		Parse(func(string) error {
			if s.restore {
				s.config.keyAttribute = cmp.Or(s.config.keyAttribute, defaultKeyAttribute)
			}
			return nil
		})
	s.config.declareStreaming(c, strconv.Itoa(4<<20))
	_, bytesGiven := c.Lookup(maxBytesKey)
	s.config.widen = !bytesGiven
	var lease time.Duration
	c.Seconds(&lease, leaseKey,
		"Seconds for which a lease is taken or renewed at a time, and so how long messages wait after a crash. "+
			"Unless this is set, a subscription with exactly-once delivery gets 60.").
		Default(strconv.Itoa(int(subscriber.DefaultLease.Seconds()))).AtLeast(10).AtMost(600).
		Parse(func(string) error {
			if _, given := c.Lookup(leaseKey); given {
				s.config.lease = lease
			}
			return nil
		})
	s.declareExactlyOnce(c)
}

func (s *pullSource) Defaults() connect.Defaults {
	defaults := s.config.defaults()
	defaults.OwnConverters = s.restore
	return defaults
}

func (s *pullSource) Plan(_ context.Context, _ connect.Env, maxTasks int) ([]map[string]string, error) {
	return identicalTasks(maxTasks), nil
}

func (s *pullSource) AlterOffsets(_ context.Context, env connect.Env, changes []connect.OffsetChange) error {
	alterOffsets(s.windows, env, changes)
	return nil
}

// Shapes implements [connect.Shaper].
func (s *pullSource) Shapes() []connect.Shape {
	if s.restore {
		optional := connect.DataShape{Schema: connect.OptionalBytes}
		return []connect.Shape{{Key: optional, Value: optional}}
	}
	return []connect.Shape{{Key: stringKey, Value: bytesValue}}
}

func (s *pullSource) declareExactlyOnce(c *connect.Config) {
	support, _ := c.Lookup("exactly.once.support")
	s.exactlyOnce = strings.EqualFold(support, "required")
	s.maxTasks, _ = c.Lookup("tasks.max")
	s.boundary, _ = c.Lookup("transaction.boundary")
	c.String(&s.ledgerTopic, dedup.LedgerTopicKey,
		"Compacted Kafka topic that holds the IDs of delivered messages under exactly.once.support=required. "+
			"It is created if missing. The default is penstock-ledger- and the connector's name.").BookkeepingTopic().Validate(kafka.CheckTopicName)
	c.Check(func() error {
		switch {
		case s.ledgerTopic == "":
		case !s.exactlyOnce:
			c.WarnOn(dedup.LedgerTopicKey, "%s has no effect: exactly.once.support is not required", dedup.LedgerTopicKey)
		case s.ledgerTopic == s.config.topic:
			return fmt.Errorf("%s and topic are both %q: give the ledger a topic of its own", dedup.LedgerTopicKey, s.config.topic)
		}
		return nil
	}, dedup.LedgerTopicKey, "topic")
}

// CheckExactlyOnce asks for one writer, whose every poll is a transaction.
func (s *pullSource) CheckExactlyOnce() error {
	var problems []error
	if n, _ := strconv.Atoi(s.maxTasks); n > 1 {
		problems = append(problems, fmt.Errorf(
			"exactly-once from Pub/Sub needs one task, or a redelivery could reach another: set tasks.max to 1, not %d", n))
	}
	if s.boundary != "" && !strings.EqualFold(s.boundary, "poll") {
		problems = append(problems, fmt.Errorf(
			"exactly-once from Pub/Sub commits after each poll: set transaction.boundary to poll, not %q", s.boundary))
	}
	return errors.Join(problems...)
}

// Open starts a task, which under exactly-once remembers in a ledger, not a window.
func (s *pullSource) Open(ctx context.Context, env connect.Env) (connect.SourceTask, error) {
	parts := taskParts{record: s.record, windows: s.windows}
	if s.exactlyOnce {
		if !env.ExactlyOnce {
			return nil, errors.New("exactly.once.support=required needs exactly.once.source.support=enabled on the worker")
		}
		parts.ledgerTopic = cmp.Or(s.ledgerTopic, dedup.DefaultLedgerTopic(env.Connector))
	}
	return s.config.openTask(ctx, env, parts)
}

func (s *pullSource) record(m *message.Content, r *connect.Record) {
	key, ok := m.Attributes.Lookup(s.config.keyAttribute)
	if !ok {
		key = cmp.Or(m.OrderingKey, m.ID)
	}
	r.Key, r.Value, r.Time = connect.Text(key), body(m), m.PublishTime
	if text, ok := m.Attributes.Lookup(s.timeAttribute); ok {
		r.Time = epochMillis(text, rfc3339(text, m.PublishTime))
	}
	if s.restore {
		names := layout.Names{Key: s.config.keyAttribute, ID: s.config.idAttribute, Timestamp: s.timeAttribute}
		if r.Fault = names.Restore(m, r); !s.headers {
			r.Headers = nil
		}
	} else if s.headers {
		r.Headers = attributeHeaders(m.Attributes, "")
	}
}

func rfc3339(text string, otherwise time.Time) time.Time {
	if strings.Contains(text, ":") {
		if at, err := time.Parse(time.RFC3339, strings.ToUpper(text)); err == nil && writable(at.UnixMilli()) {
			return at
		}
	}
	return otherwise
}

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
)

const ledgerTopicKey = "exactly.once.ledger.topic"

// PullSource returns the class io.penstock.PubSubPullSourceConnector. The
// Plugin value holds its connectors' delivered windows, so give each worker
// its own.
func PullSource() connect.Plugin {
	return newPlugin("io.penstock.PubSubPullSourceConnector", "", func(e engine) connect.Source { return &pullSource{engine: e} })
}

type pullSource struct {
	engine
	timeAttribute string
	headers       bool

	exactlyOnce        bool
	ledgerTopic        string
	maxTasks, boundary string
}

func (s *pullSource) Declare(c *connect.Config) {
	s.shape = s.record
	s.declareRoute(c, "project", "subscription", "topic")
	c.String(&s.keyAttribute, "key.attribute",
		"Attribute that becomes the record's key. A message without it is keyed by its ordering key, else by its ID.")
	c.String(&s.timeAttribute, "timestamp.attribute",
		"Attribute that becomes the record's timestamp, in epoch milliseconds or RFC 3339. "+
			"A message without a readable one gets its publish time.")
	c.Bool(&s.headers, "attributes.as.headers", "Whether a message's attributes become the record's headers.").
		Default("true").Alias("kafka.record.headers")
	c.String(&s.idAttribute, "id.attribute",
		"Attribute that identifies a message in place of its ID, so that a publisher's retry writes no second record. "+
			"Messages with the same value count as one, whatever their data.")
	s.declareStreaming(c, strconv.Itoa(4<<20))
	c.Seconds(&s.leaseLength, "max.ack.deadline.sec",
		"Seconds for which a lease is taken or renewed at a time, and so how long messages wait after a crash. "+
			"Unless this is set, a subscription with exactly-once delivery gets 60.").
		Default(strconv.Itoa(int(defaultLeaseLength.Seconds()))).AtLeast(10).AtMost(600)
	_, s.leaseGiven = c.Lookup("max.ack.deadline.sec")
	s.declareExactlyOnce(c)
}

// Shapes implements [connect.Shaper].
func (s *pullSource) Shapes() []connect.Shape {
	return []connect.Shape{{Key: stringKey, Value: bytesValue}}
}

// declareStreaming declares the keys that Penstock's class took from videoplaza's.
func (e *engine) declareStreaming(c *connect.Config, defaultBytes string) {
	e.connection.declare(c, "pubsub.endpoint", "pubsub.emulator")
	e.deadlines.declare(c)
	messages, bytes := e.declareFlow(c,
		"flow.control.max.outstanding.elements", "flow.control.max.outstanding.bytes", "parallel.pull.count")
	messages.Default("10000")
	bytes.Default(defaultBytes)
	e.declareShared(c)
	c.NoEffect("nack.messages.during.shutdown", "a stopping task always gives back the messages it has not sent")
}

func (s *pullSource) declareExactlyOnce(c *connect.Config) {
	support, _ := c.Lookup("exactly.once.support")
	s.exactlyOnce = strings.EqualFold(support, "required")
	s.maxTasks, _ = c.Lookup("tasks.max")
	s.boundary, _ = c.Lookup("transaction.boundary")
	c.String(&s.ledgerTopic, ledgerTopicKey,
		"Compacted Kafka topic that holds the IDs of delivered messages under exactly.once.support=required. "+
			"It is created if missing. The default is penstock-ledger- and the connector's name.").KafkaTopic().Validate(checkTopicName)
	c.Check(func() error {
		switch {
		case s.ledgerTopic == "":
		case !s.exactlyOnce:
			c.WarnOn(ledgerTopicKey, "%s has no effect: exactly.once.support is not required", ledgerTopicKey)
		case s.ledgerTopic == s.topic:
			return fmt.Errorf("%s and topic are both %q: give the ledger a topic of its own", ledgerTopicKey, s.topic)
		}
		return nil
	}, ledgerTopicKey, "topic")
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
	if !s.exactlyOnce {
		return s.engine.Open(ctx, env)
	}
	if !env.ExactlyOnce {
		return nil, errors.New("exactly.once.support=required needs exactly.once.source.support=enabled on the worker")
	}
	dial, hasOffset, err := s.prepare(ctx, env)
	if err != nil {
		return nil, err
	}
	book := newLedger(cmp.Or(s.ledgerTopic, defaultLedgerTopic(env.Connector)), owner{env.Connector, s.path()}, s.window, s.maxMessages)
	if err := book.load(ctx, env, hasOffset); err != nil {
		return nil, fmt.Errorf("ledger topic %s: %w", book.topic, err)
	}
	return startTask(&s.engine, env, dial, hasOffset, book.tracker(), book, func() {}), nil
}

func (s *pullSource) record(m *content, r *connect.Record) {
	key, ok := m.Attributes.lookup(s.keyAttribute)
	if !ok {
		key = cmp.Or(m.OrderingKey, m.ID)
	}
	r.Key, r.Value, r.Time = connect.Text(key), body(m), m.PublishTime
	if text, ok := m.Attributes.lookup(s.timeAttribute); ok {
		r.Time = epochMillis(text, rfc3339(text, m.PublishTime))
	}
	if s.headers {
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

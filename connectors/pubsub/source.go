// Package pubsub moves messages from Google Pub/Sub into Kafka, and acks each
// one only after Kafka has confirmed it. [PullSource] is Penstock's own class;
// [VideoplazaSource] and [GoogleSource] give the same engine the settings and
// records of two Java connectors.
package pubsub

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

const (
	defaultLeaseLength = 30 * time.Second
	// exactlyOnceLeaseLength is the default under exactly-once delivery, where a late ack is refused.
	exactlyOnceLeaseLength = 60 * time.Second

	windowAgeKey = "delivered.window.sec"
	windowIDsKey = "delivered.window.max.ids"
	ackWaitKey   = "shutdown.inflight.ack.timeout.ms"
	closeWaitKey = "shutdown.terminate.subscriber.timeout.ms"
)

// engine is what the three classes share. A class declares its own keys onto
// these fields, and sets shape.
type engine struct {
	trackers *trackers

	project, subscription, topic string
	connection                   connection
	deadlines                    deadlines
	window                       windowLimits
	maxMessages, maxBytes        int64
	streams                      int
	leaseLength                  time.Duration
	leaseGiven                   bool
	ackWait, closeWait           time.Duration
	idAttribute, keyAttribute    string

	// shape fills in a record's key, value, headers, time and partition.
	shape func(*content, *connect.Record)
	// unpack, if set, returns the entries of a message that is a batch, else nil.
	unpack func(*content) (*avroBatch, error)
}

func newPlugin(class, taskClass string, wrap func(engine) connect.Source) connect.Plugin {
	shared := &trackers{byOwner: map[owner]*tracker{}}
	return connect.Plugin{
		Class: class, TaskClass: taskClass, Metrics: metrics, Deleted: shared.deleted,
		New: func() connect.Source { return wrap(engine{trackers: shared, leaseLength: defaultLeaseLength}) },
	}
}

var (
	plainName        = regexp.MustCompile(`^[^/\s]+$`)
	subscriptionName = regexp.MustCompile(`^(projects/[^/\s]+/subscriptions/)?[^/\s]+$`)
	topicName        = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)
)

func matching(pattern *regexp.Regexp, fix string) func(string) error {
	return func(text string) error {
		if text != "" && !pattern.MatchString(text) {
			return errors.New(fix)
		}
		return nil
	}
}

func checkTopicName(name string) error {
	if name == "." || name == ".." {
		return errors.New("use another name, since Kafka refuses this one")
	}
	return matching(topicName, "use at most 249 letters, digits, dots, underscores and hyphens")(name)
}

func (e *engine) declareRoute(c *connect.Config, projectKey, subscriptionKey, topicKey string) {
	c.String(&e.project, projectKey, "ID of the Google Cloud project that holds the subscription.").
		Required().Validate(matching(plainName, "use the project's ID alone, such as my-project"))
	c.String(&e.subscription, subscriptionKey, "Pub/Sub subscription to pull from. It must exist.").
		Required().Validate(matching(subscriptionName, "use the subscription's name, or projects/PROJECT/subscriptions/NAME"))
	c.String(&e.topic, topicKey, "Kafka topic to write to.").Required().KafkaTopic().Validate(checkTopicName)
}

func (e *engine) declareFlow(c *connect.Config, messagesKey, bytesKey, streamsKey string) (messages, bytes *connect.Key) {
	messages = c.Int64(&e.maxMessages, messagesKey,
		"Most messages that one task holds, from receipt until Kafka confirms them.").AtLeast(1)
	bytes = c.Int64(&e.maxBytes, bytesKey,
		"Most bytes that one task holds, from receipt until Kafka confirms them. A larger message is taken alone.").AtLeast(1)
	c.Int(&e.streams, streamsKey, "Streams that one task opens. Pub/Sub sends up to 10 MB/s on each.").
		Default("1").AtLeast(1).AtMost(100)
	return messages, bytes
}

// declareShared declares the keys that have the same name in every class.
func (e *engine) declareShared(c *connect.Config) {
	c.Seconds(&e.window.age, windowAgeKey,
		"Seconds for which a delivered message is remembered, so that a redelivery writes no second record. "+
			"Resetting the connector's offsets forgets them all.").Default("900").AtLeast(1)
	c.Int(&e.window.ids, windowIDsKey,
		"Most delivered messages to remember. As many again are kept if their acks failed.").Default("50000").AtLeast(1)
	c.Millis(&e.ackWait, ackWaitKey,
		"Milliseconds that a stopping task waits for Pub/Sub to take its last acks.").Default("3000").AtLeast(0)
	c.Millis(&e.closeWait, closeWaitKey,
		"Milliseconds that it then waits for its streams and calls to end, with the connection cut.").Default("6000").AtLeast(0)
}

// warnIgnoredByJava warns of each given key that works here, but not in the Java connector of the same class.
func warnIgnoredByJava(c *connect.Config, keys ...string) {
	for _, key := range keys {
		if _, given := c.Lookup(key); given {
			c.WarnOn(key, "%s takes effect here, but a Java worker ignores it", key)
		}
	}
}

func (e *engine) path() string {
	if strings.Contains(e.subscription, "/") {
		return e.subscription
	}
	return "projects/" + e.project + "/subscriptions/" + e.subscription
}

// Defaults bounds each send, since a message's lease is bounded too.
func (e *engine) Defaults() connect.Defaults {
	return connect.Defaults{DeliveryTimeout: e.deadlines.delivery}
}

// Plan gives every task the connector's own settings: Pub/Sub shares out the messages.
func (e *engine) Plan(_ context.Context, _ connect.Env, maxTasks int) ([]map[string]string, error) {
	tasks := make([]map[string]string, maxTasks)
	for i := range tasks {
		tasks[i] = map[string]string{}
	}
	return tasks, nil
}

// Open makes no call to Pub/Sub: the first Poll does, and needs only the right to consume.
func (e *engine) Open(ctx context.Context, env connect.Env) (connect.SourceTask, error) {
	dial, hasOffset, err := e.prepare(ctx, env)
	if err != nil {
		return nil, err
	}
	shared, release := e.trackers.acquire(owner{env.Connector, e.path()}, e.window, hasOffset)
	return startTask(e, env, dial, hasOffset, shared, nil, release), nil
}

func (e *engine) prepare(ctx context.Context, env connect.Env) (dial *dialer, hasOffset bool, err error) {
	if dial, err = e.connection.dialer(ctx, env.Log); err != nil {
		return nil, false, err
	}
	offsets, err := env.Offsets.Read(ctx, e.partition().Key)
	if err != nil {
		return nil, false, fmt.Errorf("read the stored offset: %w", err)
	}
	return dial, offsets[0] != nil, nil
}

// AlterOffsets clears the delivered window on a reset.
func (e *engine) AlterOffsets(_ context.Context, env connect.Env, changes []connect.OffsetChange) error {
	reset := len(changes) == 0
	for _, change := range changes {
		if change.Offset == nil {
			reset = true
			continue
		}
		env.Log.Warn("Setting a Pub/Sub offset has no effect on what is pulled: seek the subscription, and reset the offsets")
	}
	if reset {
		e.trackers.forget(env.Connector)
	}
	return nil
}

func (e *engine) partition() *connect.Partition {
	path := e.path()
	return &connect.Partition{
		Key:           connect.Fields{{Name: "subscription", Value: path}},
		Informational: true,
		Offset: func(p connect.Position) connect.Fields {
			return connect.Fields{{Name: "message_id", Value: p.Label}, {Name: "publish_time", Value: p.Index}}
		},
		Describe: func(p connect.Position) string { return "message " + p.Label + " of " + path },
	}
}

package pubsub

import (
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/conn"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/dedup"
	"github.com/penstock-connect/penstock/internal/kafka"
)

const (
	maxBytesKey     = "flow.control.max.outstanding.bytes"
	windowAgeKey    = "delivered.window.sec"
	windowIDsKey    = "delivered.window.max.ids"
	ackTimeoutKey   = "shutdown.inflight.ack.timeout.ms"
	closeTimeoutKey = "shutdown.terminate.subscriber.timeout.ms"
)

// config holds the settings that all classes have, each under its own keys.
// Nothing changes it after parsing.
type config struct {
	project, subscription, topic string
	connection                   conn.Settings
	deadlines                    deadlines
	window                       dedup.Limits
	maxMessages, maxBytes        int64
	widen                        bool // maxBytes, over a long round trip
	streams                      int
	lease                        time.Duration // 0 for the subscription's default
	ackTimeout, closeTimeout     time.Duration
	idAttribute, keyAttribute    string
}

var (
	plainName        = regexp.MustCompile(`^[^/\s]+$`)
	subscriptionName = regexp.MustCompile(`^(projects/[^/\s]+/subscriptions/)?[^/\s]+$`)
)

func matching(pattern *regexp.Regexp, fix string) func(string) error {
	return func(text string) error {
		if text != "" && !pattern.MatchString(text) {
			return errors.New(fix)
		}
		return nil
	}
}

func (cfg *config) declareRoute(c *connect.Config, projectKey, subscriptionKey, topicKey string) {
	c.String(&cfg.project, projectKey, "ID of the Google Cloud project that holds the subscription.").
		Required().Validate(matching(plainName, "use the project's ID alone, such as my-project"))
	c.String(&cfg.subscription, subscriptionKey, "Pub/Sub subscription to pull from. It must exist.").
		Required().Validate(matching(subscriptionName, "use the subscription's name, or projects/PROJECT/subscriptions/NAME"))
	c.String(&cfg.topic, topicKey, "Kafka topic to write to.").Required().KafkaTopic().Validate(kafka.CheckTopicName)
}

func (cfg *config) declareFlow(c *connect.Config, messagesKey, bytesKey, streamsKey string) (messages, bytes *connect.Key) {
	messages = c.Int64(&cfg.maxMessages, messagesKey,
		"Most messages that one task holds, from receipt until Kafka confirms them.").AtLeast(1)
	bytes = c.Int64(&cfg.maxBytes, bytesKey,
		"Most bytes that one task holds, from receipt until Kafka confirms them. A larger message is taken alone.").AtLeast(1)
	c.Int(&cfg.streams, streamsKey, "Streams that one task opens. Pub/Sub sends up to 10 MB/s on each.").
		Default("1").AtLeast(1).AtMost(100)
	return messages, bytes
}

// declareShared declares the keys that have the same name in every class.
func (cfg *config) declareShared(c *connect.Config) {
	c.Seconds(&cfg.window.Age, windowAgeKey,
		"Seconds for which a delivered message is remembered, so that a redelivery writes no second record. "+
			"Resetting the connector's offsets forgets them all.").Default("900").AtLeast(1)
	c.Int(&cfg.window.IDs, windowIDsKey,
		"Most delivered messages to remember. As many again are kept if their acks failed.").Default("50000").AtLeast(1)
	c.Millis(&cfg.ackTimeout, ackTimeoutKey,
		"Milliseconds that a stopping task waits for Pub/Sub to take its last acks.").Default("3000").AtLeast(0)
	c.Millis(&cfg.closeTimeout, closeTimeoutKey,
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

func (cfg *config) path() string {
	if strings.Contains(cfg.subscription, "/") {
		return cfg.subscription
	}
	return "projects/" + cfg.project + "/subscriptions/" + cfg.subscription
}

// declareStreaming declares the keys that Penstock's class took from videoplaza's.
func (cfg *config) declareStreaming(c *connect.Config, defaultBytes string) {
	cfg.connection.Declare(c, "pubsub.endpoint", "pubsub.emulator")
	cfg.deadlines.declare(c)
	messages, bytes := cfg.declareFlow(c,
		"flow.control.max.outstanding.elements", maxBytesKey, "parallel.pull.count")
	messages.Default("10000")
	bytes.Default(defaultBytes)
	cfg.declareShared(c)
	c.NoEffect("nack.messages.during.shutdown", "a stopping task always gives back the messages it has not sent")
}

package spec

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/runtime/internal/convert"
	"github.com/penstock-connect/penstock/runtime/internal/provider"
	"github.com/penstock-connect/penstock/runtime/internal/transform"
)

// Limits on what a config may ask for.
const (
	maxNameBytes = 1024
	maxTasks     = 1000
)

const (
	classKey       = "connector.class"
	offsetsKey     = "offsets.storage.topic"
	deadLetterKey  = "errors.deadletterqueue.topic.name"
	exactlyOnceKey = "exactly.once.support"
)

// Connector is a valid config, ready to run. Its Source, converters and
// transforms serve one plan or one task.
type Connector struct {
	Name   string
	Plugin connect.Plugin
	// Source is fresh and configured.
	Source          connect.Source
	Worker          *Worker
	MaxTasks        int
	EnforceMaxTasks bool
	// OffsetsTopic is the connector's own offsets topic, or "".
	OffsetsTopic string
	// Topics are the Kafka topics that the source's own settings name for its records.
	Topics []string
	// Defaults are the source's own.
	Defaults connect.Defaults

	Producer *kafka.ProducerSettings
	// Admin and Destination are the admin client's settings, parsed and as
	// properties.
	Admin       *kafka.Settings
	Destination map[string]string
	// DeliveryTimeout bounds a record's way to Kafka; zero means no bound.
	DeliveryTimeout time.Duration
	// TransactionInterval is how long a transaction gathers polls; zero means
	// that each poll is a boundary.
	TransactionInterval time.Duration

	Transforms                                    transform.Chain
	KeyConverter, ValueConverter, HeaderConverter convert.Converter
	Errors                                        ErrorPolicy
	Creation                                      TopicCreation

	exactlyOnce  string
	secrets      provider.Secrets
	placeholders placeholders
}

// ErrorPolicy says what happens to a record that is itself at fault.
type ErrorPolicy struct {
	// Tolerate skips the record; otherwise it fails the task.
	Tolerate bool
	// LogContents puts the record's key and value in the log.
	LogContents bool
	// DeadLetterTopic receives skipped records, unless it is "".
	DeadLetterTopic string
	// DeadLetterReplication is 0 if it was not set.
	DeadLetterReplication int
	ContextHeaders        bool
}

// Redact hides the connector's secrets and resolved values in text.
func (c *Connector) Redact(text string) string { return c.secrets.Redact(text) }

// declare binds the settings that every source connector has.
func (c *Connector) declare(cfg *connect.Config) {
	cfg.String(new(string), "name", "The connector's name, unique in the cluster.").Required()
	cfg.Check(func() error { return checkName(c.Name) }, "name")
	cfg.Class(new(string), classKey, "The connector's class, in full or by its last part.").Required()
	cfg.Int(&c.MaxTasks, "tasks.max", "Most tasks to run.").Default("1").AtLeast(1).AtMost(maxTasks)
	cfg.Bool(&c.EnforceMaxTasks, "tasks.max.enforce",
		"Whether a connector that plans more than tasks.max tasks fails.").Default("true")
	c.KeyConverter = keyRole.declare(cfg)
	c.ValueConverter = valueRole.declare(cfg)
	c.HeaderConverter = headerRole.declare(cfg)
	cfg.String(new(string), "config.action.reload", "What to do when a provider's value expires. "+
		"File, directory and environment values never do: restart the connector to read them again.").
		Default("restart").OneOf("none", "restart").AnyCase()
	c.Transforms.Declare(cfg)
	c.Errors.declare(cfg)
	c.Creation.declare(cfg, c.Worker.createTopics)
	c.declareTransactions(cfg)
	cfg.String(&c.OffsetsTopic, offsetsKey,
		"A topic for this connector's offsets alone, on the cluster that its records go to.").Validate(optionalTopic)
	cfg.String(new(string), "task.class", "Set by the worker in each task's config.")
	for _, plugin := range []string{"connector", "key.converter", "value.converter", "header.converter"} {
		cfg.NoEffect(plugin+versionSuffix, oneVersion)
	}
}

func (c *Connector) declareTransactions(cfg *connect.Config) {
	cfg.String(&c.exactlyOnce, exactlyOnceKey,
		"With required, the config is refused unless both worker and connector can deliver exactly once.").
		Default("requested").OneOf("requested", "required").AnyCase()
	cfg.Check(func() error {
		if c.exactlyOnce == "required" && c.Worker.ExactlyOnce != "enabled" {
			return errors.New("exactly.once.support=required needs exactly.once.source.support=enabled on every worker")
		}
		return nil
	}, exactlyOnceKey)

	var boundary string
	interval := c.Worker.FlushInterval
	cfg.String(&boundary, "transaction.boundary",
		"When an exactly-once task commits: after each poll, or at an interval.").
		Default("poll").Validate(refuseConnectorBoundary).OneOf("poll", "interval").AnyCase()
	cfg.Millis(&interval, "transaction.boundary.interval.ms",
		"The interval between commits. It defaults to the worker's offset.flush.interval.ms.").AtLeast(0)
	cfg.Check(func() error {
		if boundary != "interval" {
			warnIfSet(cfg, "transaction.boundary.interval.ms", "transaction.boundary is not interval")
			return nil
		}
		if c.TransactionInterval = interval; c.Worker.ExactlyOnce != "enabled" {
			warnIfSet(cfg, "transaction.boundary", "the worker's exactly.once.source.support is not enabled")
		}
		return nil
	})
}

func refuseConnectorBoundary(text string) error {
	if strings.EqualFold(text, "connector") {
		return errors.New("no connector here defines its own transaction boundaries: use poll or interval")
	}
	return nil
}

func (p *ErrorPolicy) declare(cfg *connect.Config) {
	var tolerance string
	var logEnabled bool
	cfg.Millis(new(time.Duration), "errors.retry.timeout", "Has no effect: "+alwaysRetried+".").Default("0").AtLeast(-1)
	cfg.Millis(new(time.Duration), "errors.retry.delay.max.ms", "Has no effect: "+alwaysRetried+".").Default("60000")
	cfg.String(&tolerance, "errors.tolerance", "With none, a record that cannot be transformed, converted or "+
		"written fails the task. With all, it is skipped. An outage never skips a record.").
		Default("none").OneOf("none", "all")
	cfg.Bool(&logEnabled, "errors.log.enable",
		"Lets errors.log.include.messages apply. Skipped records are logged either way.").Default("false")
	cfg.Bool(&p.LogContents, "errors.log.include.messages",
		"Whether a skipped record's key and value are logged.").Default("false")
	cfg.String(&p.DeadLetterTopic, deadLetterKey,
		"Under errors.tolerance=all, the topic that keeps skipped records. Without one they are dropped.").
		Validate(optionalTopic)
	cfg.Int(&p.DeadLetterReplication, "errors.deadletterqueue.topic.replication.factor",
		"Replication of the dead-letter topic, if it has to be created. It defaults to 3, or the number of "+
			"brokers if that is less.").Validate(CountOrDefault).AtMost(maxReplication)
	cfg.Bool(&p.ContextHeaders, "errors.deadletterqueue.context.headers.enable",
		"Whether dead letters say what went wrong, in __connect.errors.* headers.").Default("true")
	cfg.Check(func() error {
		warnIfSet(cfg, "errors.retry.timeout", alwaysRetried)
		warnIfSet(cfg, "errors.retry.delay.max.ms", alwaysRetried)
		if p.LogContents && !logEnabled {
			warnIfSet(cfg, "errors.log.include.messages", "errors.log.enable is false")
			p.LogContents = false
		}
		if p.Tolerate = tolerance == "all"; !p.Tolerate {
			warnIfSet(cfg, deadLetterKey, "errors.tolerance is not all")
			p.DeadLetterTopic = ""
		}
		return nil
	})
}

const alwaysRetried = "passing faults are retried for as long as they last"

// checkName says why a connector cannot have this name, or returns nil.
func checkName(name string) error {
	switch {
	case strings.TrimSpace(name) == "":
		return errors.New("the connector's name must not be blank")
	case len(name) > maxNameBytes:
		return fmt.Errorf("the connector's name has %d bytes: use at most %d", len(name), maxNameBytes)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("the connector's name %q must be text without control characters", name)
	}
	return nil
}

func optionalTopic(name string) error {
	if name == "" {
		return nil
	}
	return kafka.CheckTopicName(name)
}

package spec

import (
	"time"

	"github.com/penstock-connect/penstock/connect"
)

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

const alwaysRetried = "retriable errors are retried for as long as they last"

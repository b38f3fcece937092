package spec

import (
	"errors"
	"fmt"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

// Source is the part of a [Connector] that only a source has.
type Source struct {
	// Instance is fresh and configured.
	Instance connect.Source
	// Defaults are the instance's own.
	Defaults connect.Defaults
	// Topics are the Kafka topics that the source's own settings name for its records.
	Topics []string
	// OffsetsTopic is the connector's own offsets topic, or "".
	OffsetsTopic string
	// DeliveryTimeout bounds a record's way to Kafka; zero means no bound.
	DeliveryTimeout time.Duration
	// TransactionInterval is how long a transaction gathers polls; zero means
	// that each poll is a boundary.
	TransactionInterval time.Duration
	// OwnBoundaries says that the source ends its transactions instead.
	OwnBoundaries bool
	Creation      TopicCreation

	exactlyOnce string
}

// declare binds the settings that every source has.
func (s *Source) declare(cfg *connect.Config, worker *Worker) {
	s.Creation.declare(cfg, worker.createTopics)
	s.declareTransactions(cfg, worker)
	cfg.String(&s.OffsetsTopic, offsetsKey,
		"A topic for this connector's offsets alone, on the cluster that its records go to.").Validate(optionalTopic)
}

func (s *Source) declareTransactions(cfg *connect.Config, worker *Worker) {
	cfg.String(&s.exactlyOnce, exactlyOnceKey,
		"With required, the config is refused unless both worker and connector can deliver exactly once.").
		Default("requested").OneOf("requested", "required").AnyCase()
	cfg.Check(func() error {
		if s.exactlyOnce == "required" && worker.ExactlyOnce != "enabled" {
			return errors.New("exactly.once.support=required needs exactly.once.source.support=enabled on every worker")
		}
		return nil
	}, exactlyOnceKey)

	var boundary string
	interval := worker.FlushInterval
	cfg.String(&boundary, "transaction.boundary",
		"When an exactly-once task commits: after each poll, at an interval, or where the connector says.").
		Default("poll").OneOf("poll", "interval", "connector").AnyCase()
	cfg.Millis(&interval, "transaction.boundary.interval.ms",
		"The interval between commits. It defaults to the worker's offset.flush.interval.ms.").AtLeast(0)
	cfg.Check(func() error {
		if s.OwnBoundaries = boundary == "connector"; boundary == "interval" {
			s.TransactionInterval = interval
		} else {
			warnIfSet(cfg, "transaction.boundary.interval.ms", "transaction.boundary is not interval")
		}
		if boundary != "poll" && worker.ExactlyOnce != "enabled" {
			warnIfSet(cfg, "transaction.boundary", "the worker's exactly.once.source.support is not enabled")
		}
		return nil
	})
}

// checkBoundaries says why transaction.boundary=connector cannot be met, or returns nil.
func (s *Source) checkBoundaries(class string) error {
	if !s.OwnBoundaries {
		return nil
	}
	source, ok := s.Instance.(connect.TransactionDefiner)
	if !ok {
		return fmt.Errorf("%s does not define its own transaction boundaries: set transaction.boundary to poll or interval", class)
	}
	if err := source.CheckTransactionBoundaries(); err != nil {
		return fmt.Errorf("transaction.boundary=connector cannot be met: %w", err)
	}
	return nil
}

// checkExactlyOnce says why exactly.once.support=required cannot be met, or returns nil.
func (s *Source) checkExactlyOnce(class string) error {
	if s.exactlyOnce != "required" {
		return nil
	}
	source, ok := s.Instance.(connect.ExactlyOnce)
	if !ok {
		return fmt.Errorf("%s cannot deliver exactly once: remove %s=required", class, exactlyOnceKey)
	}
	if err := source.CheckExactlyOnce(); err != nil {
		return fmt.Errorf("%s=required cannot be met: %w", exactlyOnceKey, err)
	}
	return nil
}

// Package copier is the connector behind both Kafka classes: it plans tasks,
// turns what the reader fetches into records, and keeps their offsets. A class
// only declares its keys, which fill in [Settings].
package copier

import (
	"errors"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
)

// Class is what sets one connector class apart from the other.
type Class struct {
	// Declare binds the class's keys to the settings.
	Declare func(*connect.Config, *Settings)
	// OwnConverters is as in [connect.Defaults].
	OwnConverters bool
	// Operations answers [connect.Operator].
	Operations func(*Settings) map[string]connect.Operation
}

// New returns a connector of the class.
func (c Class) New() connect.Source { return &source{class: c} }

// source is a connector. The worker makes one for each validation, plan, run and task.
type source struct {
	class    Class
	settings Settings

	plan       plan                              // the latest that Plan made
	lastRanges map[kafka.TopicPartition]logRange // the latest that MeasureBacklog saw
	reopens    reopenHistory                     // of the tasks that Open made
}

var _ interface {
	connect.Source
	connect.BacklogMeasurer
	connect.Defaulter
	connect.ExactlyOnce
	connect.OffsetAlterer
	connect.Operator
	connect.Replanner
	connect.Runner
	connect.Shaper
} = (*source)(nil)

func (s *source) Declare(c *connect.Config) { s.class.Declare(c, &s.settings) }

func (s *source) Defaults() connect.Defaults {
	return connect.Defaults{OwnConverters: s.class.OwnConverters, CreatesTopics: true, LargeRecords: true, PreparesConcurrently: true, SmallPolls: true}
}

func (s *source) Operations() map[string]connect.Operation {
	if s.class.Operations == nil {
		return nil
	}
	return s.class.Operations(&s.settings)
}

// Shapes says that keys and values are bytes or null.
func (s *source) Shapes() []connect.Shape {
	bytes := connect.DataShape{Schema: connect.OptionalBytes}
	return []connect.Shape{{Key: bytes, Value: bytes}}
}

// CheckExactlyOnce refuses to copy records that may yet be aborted.
func (s *source) CheckExactlyOnce() error {
	if !s.settings.Client.ReadCommitted() {
		return errors.New("the source is read uncommitted, which copies aborted records: set its isolation.level to read_committed")
	}
	return nil
}

package source

import (
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/spec"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

const (
	// minRemembered is the least number of routes, topics or source partitions that
	// a task remembers. Forgetting one costs only repeated work.
	minRemembered = 1 << 14
)

// settings are fixed when the task is made. Each part gets a copy of those it needs.
type settings struct {
	connector string
	taskID    int
	// destination, taskSettings and internalTopics are for [connect.Env].
	destination    map[string]string
	taskSettings   map[string]string
	internalTopics []string

	window                     windowSettings
	deliveryTimeout            deliveryTimeout
	skipRejected, largeRecords bool
	leastPollClass             int // of batchSizes
	shutdownTimeout            time.Duration
	flushInterval              time.Duration
	flushTimeout               time.Duration
	topics                     topicSettings
	transactions               transactionSettings
}

type topicSettings struct {
	// forbidden are the worker's internal topics and the connector's offsets topic.
	forbidden []string
	creation  *spec.TopicCreation
	// sourceCreates is the source's [connect.Defaults.CreatesTopics].
	sourceCreates bool
	// concurrent is its [connect.Defaults.PreparesConcurrently].
	concurrent bool
	// chosenByRecords says that a transform lets records choose their topics.
	chosenByRecords bool
	// deadLetter has no name if there is no dead-letter topic.
	deadLetter connect.Topic
}

type transactionSettings struct {
	id       string        // "" under at-least-once
	interval time.Duration // zero makes each poll a boundary
	timeout  time.Duration // after which the broker aborts a transaction
	// ownBoundaries says that the source ends each transaction.
	ownBoundaries bool
}

func newSettings(o task.Options, transactionalID string) settings {
	c := o.Spec
	forbidden := append([]string(nil), o.InternalTopics...)
	if c.Source.OffsetsTopic != "" {
		forbidden = append(forbidden, c.Source.OffsetsTopic)
	}
	return settings{
		connector: c.Name, taskID: o.ID, destination: c.Destination, taskSettings: o.TaskSettings, internalTopics: o.InternalTopics,
		window: windowSettings{
			bufferMemory: c.Producer.BufferMemory, fixed: c.Producer.BufferMemorySet, exactlyOnce: transactionalID != "",
			pace: min(longestPace, c.Producer.TransactionTimeout/6),
		},
		deliveryTimeout: deliveryTimeout(c.Source.DeliveryTimeout),
		skipRejected:    c.Errors.Tolerate, largeRecords: c.Source.Defaults.LargeRecords, leastPollClass: leastPollClass(c.Source.Defaults),
		shutdownTimeout: c.Worker.ShutdownTimeout, flushInterval: c.Worker.FlushInterval, flushTimeout: c.Worker.FlushTimeout,
		topics: topicSettings{
			forbidden: forbidden, creation: &c.Source.Creation, sourceCreates: c.Source.Defaults.CreatesTopics,
			concurrent: c.Source.Defaults.PreparesConcurrently, chosenByRecords: c.Transforms.RoutesByContent(),
			deadLetter: connect.Topic{Name: c.Errors.DeadLetterTopic, Partitions: 1, Replication: int16(c.Errors.DeadLetterReplication)},
		},
		transactions: transactionSettings{
			id: transactionalID, interval: c.Source.TransactionInterval, timeout: c.Producer.TransactionTimeout,
			ownBoundaries: (c.Source.OwnBoundaries || c.Source.Defaults.MarksBoundaries) && transactionalID != "",
		},
	}
}

func (s settings) exactlyOnce() bool { return s.transactions.id != "" }

// deliveryTimeout bounds a record's way to Kafka. Zero means no bound.
type deliveryTimeout time.Duration

// deadline returns when r is given up, or zero for never.
func (d deliveryTimeout) deadline(r *connect.Record, polled time.Time) time.Time {
	if d == 0 {
		return r.Deadline
	}
	from := r.Received
	if from.IsZero() {
		from = polled
	}
	if due := from.Add(time.Duration(d)); r.Deadline.IsZero() || due.Before(r.Deadline) {
		return due
	}
	return r.Deadline
}

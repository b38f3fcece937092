// Package task has what every kind of task is built from: its status and
// counters, retries and calls to its plugin, the pipeline of transforms and
// converters, and the queue of records in flight. Packages source and sink,
// below this one, run tasks on those parts.
package task

import (
	"context"
	"log/slog"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/runtime/internal/spec"
)

// Task is one run of a task, as its owner sees it. Its methods are safe for
// concurrent use.
type Task interface {
	// Run runs the task, once. After ctx ends it drains, commits offsets and closes
	// its plugins, within the worker's shutdown and flush timeouts, and returns nil.
	// Otherwise it returns the error that failed the task, which may hold secrets.
	Run(ctx context.Context) error
	// SetPaused pauses or resumes the task, at any time. It does not block.
	SetPaused(paused bool)
	// ForgetTopics makes the task report each topic again.
	ForgetTopics()
	// HeldUpBy is [StatusTracker.HeldUpBy].
	HeldUpBy() string
	// Stats returns the counters, all from one moment.
	Stats() Stats
	// IsOpen reports whether the plugin is open. Only then does Measure report
	// the plugin's own metrics.
	IsOpen() bool
	connect.Measurer
}

// Options describe a task of any kind. Log and the callbacks may be nil.
type Options struct {
	// TaskSettings is for [connect.Env].
	TaskSettings map[string]string

	ID   int
	Spec *spec.Connector
	// Log already names the connector and the task.
	Log     *slog.Logger
	Clients *cluster.Pool
	// Memory is the worker's. With nil, the task has a default budget to itself.
	Memory *MemoryBudget
	// Tap is the worker's, and may be nil.
	Tap *Tap
	// InternalTopics are never written to.
	InternalTopics []string
	// OnStatus is called once the task is open, paused or held up, and on each
	// change until Run returns. It must not block.
	OnStatus func(Status)
	// OnTopic is called on a topic's first confirmed record, and again after
	// ForgetTopics. It must not block.
	OnTopic func(topic string)
	// OnNotice is given the plugin's [connect.Env.Notice].
	OnNotice func(subject, text string)
}

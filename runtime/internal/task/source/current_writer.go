package source

import (
	"sync/atomic"

	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

// currentWriter holds a session's writer, which is replaced after a write failure.
type currentWriter struct {
	cluster destination
	status  *task.StatusTracker
	options producer.Options

	// These change only while the poller is stopped and nothing is in flight.
	writer writer
	closed *atomic.Bool // keeps a closed writer's errors out of the status
}

func openWriter(cluster destination, status *task.StatusTracker, options producer.Options) *currentWriter {
	w := &currentWriter{cluster: cluster, status: status, options: options}
	w.open()
	return w
}

func (w *currentWriter) open() {
	closed, options := new(atomic.Bool), w.options
	options.Trouble = func(cause error) {
		if !closed.Load() {
			w.status.Set(task.Writing, cause)
		}
	}
	w.writer, w.closed = w.cluster.newWriter(options), closed
}

func (w *currentWriter) close() {
	w.closed.Store(true)
	w.writer.Close()
	w.status.Clear(task.Writing)
}

// write gives b to the writer. b.written is notified once every message has a result.
func (w *currentWriter) write(b *batch) {
	if len(b.msgs) == 0 {
		b.onWritten()
		return
	}
	w.writer.Write(b.msgs, b.onWritten)
}

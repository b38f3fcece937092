package source

import (
	"sync/atomic"

	kafkaproducer "github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

// producer holds a session's writer, which is replaced after a write failure.
type producer struct {
	cluster destination
	status  *task.StatusTracker
	options kafkaproducer.Options

	// These change only while the poller is stopped and nothing is in flight.
	writer writer
	closed *atomic.Bool // keeps a closed writer's errors out of the status
}

func openProducer(cluster destination, status *task.StatusTracker, options kafkaproducer.Options) *producer {
	p := &producer{cluster: cluster, status: status, options: options}
	p.open()
	return p
}

func (p *producer) open() {
	closed, options := new(atomic.Bool), p.options
	options.Trouble = func(cause error) {
		if !closed.Load() {
			p.status.Set(task.Writing, cause)
		}
	}
	p.writer, p.closed = p.cluster.newWriter(options), closed
}

func (p *producer) close() {
	p.closed.Store(true)
	p.writer.Close()
	p.status.Clear(task.Writing)
}

// write gives b to the writer. b.written is notified once every message has a result.
func (p *producer) write(b *batch) {
	if len(b.msgs) == 0 {
		b.onWritten()
		return
	}
	p.writer.Write(b.msgs, b.onWritten)
}

package sink

import (
	"cmp"
	"context"
	"fmt"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/task"
	"github.com/penstock-connect/penstock/runtime/internal/topics"
)

// deadLetters writes to the dead-letter topic. It is safe for concurrent use.
type deadLetters struct {
	topic    connect.Topic
	topics   *topics.Creator
	settings producer.Settings
	client   *cluster.Client
	release  func()
	report   *task.Reporter

	// turn is full during a write, and guards writer, which is nil until it is needed.
	turn   chan struct{}
	writer *producer.Writer
}

func newDeadLetters(o task.Options, report *task.Reporter) (_ *deadLetters, err error) {
	c := o.Spec
	d := &deadLetters{
		topic:  connect.Topic{Name: c.Errors.DeadLetterTopic, Partitions: 1, Replication: int16(c.Errors.DeadLetterReplication)},
		topics: topics.For(o.Clients, c, report.Log), settings: *c.Producer, report: report, turn: make(chan struct{}, 1),
	}
	connection := &d.settings.Connection
	connection.ClientID = cmp.Or(connection.ClientID, fmt.Sprintf("connector-dlq-producer-%s-%d", c.Name, o.ID))
	if d.client, d.release, err = o.Clients.Get(connection, report.Log); err != nil {
		return nil, fmt.Errorf("setting up the dead letters' producer: %w", err)
	}
	return d, nil
}

func (d *deadLetters) createTopic(ctx context.Context) error {
	if err := d.topics.CreateExactly(ctx, d.topic); err != nil {
		return fmt.Errorf("creating the dead-letter topic %q: %w", d.topic.Name, err)
	}
	return nil
}

// write sets each message's result. It waits out an outage, until ctx ends.
func (d *deadLetters) write(ctx context.Context, messages []producer.Message) {
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-ctx.Done():
		for i := range messages {
			messages[i].Err = ctx.Err()
		}
		return
	}
	if d.writer == nil {
		d.writer = producer.NewWriter(d.client, &d.settings, producer.Options{
			LargeRecords: true, Occasional: true,
			Trouble:     func(cause error) { d.report.Status.Set(task.Writing, cause) },
			CreateTopic: func(ctx context.Context, _ string) error { return d.createTopic(ctx) },
		})
	}
	d.report.Status.Await(task.AwaitingKafka)
	defer d.report.Status.Clear(task.AwaitingKafka)
	written := make(chan struct{})
	d.writer.Write(messages, func() { close(written) })
	d.writer.FlushNow()
	failed := !signal.Wait(ctx, written)
	for i := 0; !failed && i < len(messages); i++ {
		failed = messages[i].Result != connect.Written
	}
	if failed { // a Writer takes nothing more after a failure
		d.closeWriter()
	}
}

func (d *deadLetters) closeWriter() {
	if d.writer != nil {
		d.writer.Close()
		d.writer = nil
		d.report.Status.Clear(task.Writing)
	}
}

// close follows the end of every write's context.
func (d *deadLetters) close() {
	d.turn <- struct{}{}
	d.closeWriter()
	d.release()
}

// Package pubsub moves messages from Google Pub/Sub into Kafka, and acks each
// one only after Kafka has confirmed it. [PullSource] is Penstock's own class;
// [VideoplazaSource] and [GoogleSource] give the same task the settings and
// records of two Java connectors.
//
// It also moves records the other way, and lets an offset be committed only after
// Pub/Sub has confirmed its message. [Sink] is Penstock's own class, and
// [GoogleSink] has the settings and messages of Google's.
package pubsub

import (
	"context"
	"fmt"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/dedup"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/message"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/subscriber"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/task"
)

// newPlugin gives all sources of one Plugin value the same delivered windows.
func newPlugin(class, taskClass string, newSource func(*dedup.Windows) connect.Source) connect.Plugin {
	windows := &dedup.Windows{}
	return connect.Plugin{
		Class: class, TaskClass: taskClass, Metrics: task.Metrics, Deleted: windows.Deleted,
		New: func() connect.Source { return newSource(windows) },
	}
}

// defaults bounds each send, since a message's lease is bounded too.
func (cfg *config) defaults() connect.Defaults {
	return connect.Defaults{DeliveryTimeout: cfg.deadlines.delivery}
}

// identicalTasks gives every task the connector's own settings: Pub/Sub shares out the messages.
func identicalTasks(n int) []map[string]string {
	tasks := make([]map[string]string, n)
	for i := range tasks {
		tasks[i] = map[string]string{}
	}
	return tasks
}

// taskParts are what differs between the classes' tasks.
type taskParts struct {
	record func(*message.Content, *connect.Record)
	unpack func(*message.Content) (*task.Batch, error) // nil if no message is a batch
	// Delivered messages are remembered in ledgerTopic if that is set, else in windows.
	ledgerTopic string
	windows     *dedup.Windows
}

// openTask makes no call to Pub/Sub: the first Poll does, and needs only the right to consume.
func (cfg *config) openTask(ctx context.Context, env connect.Env, parts taskParts) (connect.SourceTask, error) {
	dialer, err := cfg.connection.NewDialer(ctx, env.Log)
	if err != nil {
		return nil, err
	}
	partition := cfg.partition()
	offsets, err := env.Offsets.Read(ctx, partition.Key)
	if err != nil {
		return nil, fmt.Errorf("read the stored offset: %w", err)
	}
	hasOffset := offsets[0] != nil

	var filter *dedup.Filter
	remember := dedup.Settings{
		Owner: dedup.Owner{Connector: env.Connector, Subscription: cfg.path()}, Limits: cfg.window,
		IDAttribute: cfg.idAttribute, KeyAttribute: cfg.keyAttribute, Emulator: dialer.IsEmulator(),
	}
	if parts.ledgerTopic == "" {
		filter = parts.windows.Open(remember, hasOffset)
	} else if filter, err = dedup.OpenLedger(ctx, env, parts.ledgerTopic, remember, cfg.maxMessages, hasOffset); err != nil {
		return nil, err
	}
	return task.Start(task.Settings{
		Pull: subscriber.Settings{
			Subscription: cfg.path(), Streams: cfg.streams, MaxMessages: cfg.maxMessages, MaxBytes: cfg.maxBytes,
			Widen: cfg.widen, Lease: cfg.lease, MaxExtension: cfg.deadlines.extension,
		},
		Topic: cfg.topic, Partition: partition, Expiry: cfg.deadlines.expiry,
		AckTimeout: cfg.ackTimeout, CloseTimeout: cfg.closeTimeout, Record: parts.record, Unpack: parts.unpack,
	}, env, dialer, filter, hasOffset), nil
}

// alterOffsets clears the delivered window on a reset.
func alterOffsets(windows *dedup.Windows, env connect.Env, changes []connect.OffsetChange) {
	reset := len(changes) == 0
	for _, change := range changes {
		if change.Offset == nil {
			reset = true
			continue
		}
		env.Log.Warn("Setting a Pub/Sub offset has no effect on what is pulled: seek the subscription, and reset the offsets")
	}
	if reset {
		windows.Forget(env.Connector)
	}
}

func (cfg *config) partition() *connect.Partition {
	path := cfg.path()
	return &connect.Partition{
		Key:           connect.Fields{{Name: "subscription", Value: path}},
		Informational: true,
		Offset: func(p connect.Position) connect.Fields {
			return connect.Fields{{Name: "message_id", Value: p.Label}, {Name: "publish_time", Value: p.Index}}
		},
		Describe: func(p connect.Position) string { return "message " + p.Label + " of " + path },
	}
}

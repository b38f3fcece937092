package herder

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/logrange"
	"github.com/penstock-connect/penstock/runtime/internal/spec"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// SinkLogs is the operation [logrange.Operation] for a sink.
func (h *Herder) SinkLogs(sink *spec.Sink) connect.Operation {
	return func(ctx context.Context, _ connect.Env, call connect.Request) (any, error) {
		var request logrange.Request
		decoder := json.NewDecoder(bytes.NewReader(call.Arguments))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&request); err != nil {
			return nil, fmt.Errorf("%w: %w", connect.ErrInvalidRequest, err)
		}
		client, release, err := h.opts.Clients.Get(&sink.Consumer.Fetch.Connection, h.log)
		if err != nil {
			return nil, err
		}
		defer release()
		_, sizes, err := sink.Subscription.Resolve(ctx, client)
		if err != nil {
			return nil, err
		}
		var partitions []kafka.TopicPartition
		for topic, size := range sizes {
			for p := range size {
				partitions = append(partitions, kafka.TopicPartition{Topic: topic, Partition: int32(p)})
			}
		}
		return logrange.List(ctx, client, partitions, sink.Consumer.Fetch.ReadCommitted(), request)
	}
}

// AwaitStoppedTasks returns once a stopped connector's tasks have stored their
// last offsets, and at once for any other connector.
func (h *Herder) AwaitStoppedTasks(ctx context.Context, name string) error {
	snapshot := h.opts.Configs.Snapshot()
	if c, _ := snapshot.Connector(name); c.Target != wire.Stopped {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	// Workers join a round only after stopping what the config no longer has.
	if h.Member.Changed.Await(ctx, func() bool { return h.Member.View().ConfigMark >= snapshot.JobsMark }) != nil {
		return ErrRebalancing
	}
	return nil
}

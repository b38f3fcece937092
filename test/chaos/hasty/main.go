// Command hasty is a worker that is wrong on purpose, to show that the chaos
// checker finds loss. It hosts the real connectors, but acks messages and moves
// offsets ahead of the write. It is called as the real one is: hasty run
// worker.properties.
package main

import (
	"context"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka"
	"github.com/penstock-connect/penstock/connectors/pubsub"
	"github.com/penstock-connect/penstock/test/host"
)

func main() {
	host.Main(hasten(kafka.Source()), hasten(pubsub.PullSource()), hastenSink(pubsub.Sink()))
}

func hasten(plugin connect.Plugin) connect.Plugin {
	sound := plugin.New
	plugin.New = func() connect.Source { return source{sound()} }
	return plugin
}

type source struct{ connect.Source }

func (s source) Defaults() connect.Defaults { return s.Source.(connect.Defaulter).Defaults() }

func (s source) Open(ctx context.Context, env connect.Env) (connect.SourceTask, error) {
	env.AcceptsEncoded = false // a poll after a batch may have no room for a position
	sound, err := s.Source.Open(ctx, env)
	if err != nil {
		return nil, err
	}
	return task{sound}, nil
}

type task struct{ connect.SourceTask }

// Poll settles its records at once, and puts their positions ahead of them.
func (t task) Poll(ctx context.Context, dst []connect.Record) (int, error) {
	records := make([]connect.Record, max(len(dst)/2, 1))
	n, err := t.SourceTask.Poll(ctx, records)
	if err != nil {
		return 0, err
	}
	records = records[:n]
	outcomes := make([]connect.Outcome, n)
	furthest := map[*connect.Partition]connect.Position{}
	for i := range records {
		r := &records[i]
		outcomes[i] = connect.Outcome{Token: r.Token, Result: connect.Written}
		furthest[r.Position.Partition], r.Position = r.Position, connect.Position{}
	}
	t.SourceTask.Settle(outcomes)
	ahead := 0
	for _, position := range furthest {
		if ahead+n < len(dst) {
			dst[ahead] = connect.Record{PositionOnly: true, Position: position}
			ahead++
		}
	}
	return ahead + copy(dst[ahead:], records), nil
}

func (task) Settle([]connect.Outcome) {}

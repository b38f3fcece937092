// Command offbyone is a worker that is wrong on purpose, to show that the chaos
// checker finds a bad translation. It hosts the real connectors, but tells the
// Kafka source that each record landed one offset later than it did in even
// partitions, and one earlier in odd ones. It is called as the real one is:
// offbyone run worker.properties.
package main

import (
	"context"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka"
	"github.com/penstock-connect/penstock/connectors/pubsub"
	"github.com/penstock-connect/penstock/test/host"
)

func main() {
	plugin := kafka.Source()
	sound := plugin.New
	plugin.New = func() connect.Source { return source{sound().(soundSource)} }
	host.Main(plugin, pubsub.PullSource())
}

// soundSource and soundTask are what the wrappers pass on.
type (
	soundSource interface {
		connect.Source
		connect.Defaulter
		connect.ExactlyOnce
		connect.Runner
	}
	soundTask interface {
		connect.SourceTask
		connect.Committer
		connect.Measurer
		connect.Precommitter
		connect.TopicPreparer
	}
)

type source struct{ soundSource }

func (s source) Open(ctx context.Context, env connect.Env) (connect.SourceTask, error) {
	sound, err := s.soundSource.Open(ctx, env)
	if err != nil {
		return nil, err
	}
	return task{sound.(soundTask)}, nil
}

type task struct{ soundTask }

func (t task) Settle(outcomes []connect.Outcome) { t.soundTask.Settle(shifted(outcomes)) }

func (t task) BeforeCommit(ctx context.Context, polls [][]connect.Outcome) []connect.Record {
	wrong := make([][]connect.Outcome, len(polls))
	for i, outcomes := range polls {
		wrong[i] = shifted(outcomes)
	}
	return t.soundTask.BeforeCommit(ctx, wrong)
}

func shifted(outcomes []connect.Outcome) []connect.Outcome {
	wrong := make([]connect.Outcome, len(outcomes))
	for i, o := range outcomes {
		if o.Parts != nil {
			o.Parts = &connect.Parts{Outcomes: shifted(o.Parts.Outcomes)}
		}
		if o.Offset >= 0 {
			o.Offset += 1 - 2*int64(o.Partition%2)
		}
		wrong[i] = o
	}
	return wrong
}

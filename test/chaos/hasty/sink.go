package main

import (
	"bytes"
	"context"
	"slices"

	"github.com/penstock-connect/penstock/connect"
)

func hastenSink(plugin connect.Plugin) connect.Plugin {
	sound := plugin.NewSink
	plugin.NewSink = func() connect.Sink { return sink{sound()} }
	return plugin
}

type sink struct{ connect.Sink }

func (s sink) Defaults() connect.Defaults { return s.Sink.(connect.Defaulter).Defaults() }

func (s sink) Open(ctx context.Context, env connect.Env) (connect.SinkTask, error) {
	sound, err := s.Sink.Open(ctx, env)
	if err != nil {
		return nil, err
	}
	return sinkTask{sound}, nil
}

type sinkTask struct{ connect.SinkTask }

// Put calls its records written once they are queued. It publishes copies, since the
// worker then reuses their bytes.
func (t sinkTask) Put(ctx context.Context, records []connect.SinkRecord, done func()) error {
	copies := slices.Clone(records)
	for i := range copies {
		r := &copies[i]
		r.Key.Raw, r.Value.Raw = bytes.Clone(r.Key.Raw), bytes.Clone(r.Value.Raw)
	}
	if err := t.SinkTask.Put(context.WithoutCancel(ctx), copies, func() {}); err != nil {
		return err
	}
	for i := range records {
		records[i].Result = connect.Written
	}
	done()
	return nil
}

package source

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/penstock-connect/penstock/connect"
)

// manyPartitionsSource gives each record a source partition of its own.
type manyPartitionsSource struct {
	repeatingSource
	polled atomic.Int64
}

func (c *manyPartitionsSource) Open(context.Context, connect.Env) (connect.SourceTask, error) {
	return c, nil
}
func (*manyPartitionsSource) Settle([]connect.Outcome) {}

func (c *manyPartitionsSource) Poll(ctx context.Context, dst []connect.Record) (int, error) {
	n, err := c.repeatingSource.Poll(ctx, dst)
	for i := range n {
		index := c.polled.Add(1)
		dst[i] = connect.Record{Topic: "t", Position: connect.Position{Partition: &connect.Partition{
			Key:    partitionKey("a"),
			Offset: func(connect.Position) connect.Fields { return connect.Fields{{Name: "next", Value: index}} },
		}}}
	}
	return n, err
}

func TestEndlessNewSourcePartitionsTakeBoundedMemory(t *testing.T) {
	const partitions, bound = 100_000, 50_000
	r, _ := inMemory(t, properties{"worker.offset.flush.interval.ms": hour})
	source := &manyPartitionsSource{repeatingSource: repeatingSource{unpolled: partitions}}
	r.connector = source
	var stored atomic.Int64
	var recovered atomic.Bool
	r.offsets.beforeStore = func(string, int64) error {
		if !recovered.Load() {
			return errOutage
		}
		stored.Add(1)
		return nil
	}
	r.start().untilTrouble("storing offsets")
	r.until("it has tried for a while", func() bool { return r.Stats().Retries >= 5 })
	if polled := source.polled.Load(); polled > bound {
		t.Errorf("%d partitions were polled while no offset could be stored", polled)
	}
	recovered.Store(true)
	r.until("all is written", func() bool { return r.Stats().Written == partitions })
	committer := r.open.Load().committer
	r.stop()
	if kept := len(committer.positions.partitions); kept > bound || stored.Load() != partitions {
		t.Errorf("%d partitions are still held, and %d offsets were stored", kept, stored.Load())
	}
}

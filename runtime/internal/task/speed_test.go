package task

import (
	"context"
	"fmt"
	"runtime"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
)

// firehose repeats one record, and is also a destination that confirms at once,
// so that what is measured is the task alone.
type firehose struct {
	script
	record          connect.Record
	unpolled, unmet int
	finished        context.CancelFunc
	copied          bool
}

func (f *firehose) Open(context.Context, connect.Env) (connect.SourceTask, error) { return f, nil }
func (*firehose) Close(context.Context) error                                     { return nil }

func (f *firehose) Poll(ctx context.Context, dst []connect.Record) (int, error) {
	n := min(len(dst), f.unpolled)
	if f.unpolled -= n; n == 0 {
		<-ctx.Done()
		return 0, ctx.Err()
	}
	for i := range n {
		f.record.Position.Index++
		dst[i] = f.record
	}
	return n, nil
}

func (f *firehose) Settle(outcomes []connect.Outcome) {
	if f.unmet -= len(outcomes); f.unmet == 0 {
		f.finished()
	}
}

type drain struct {
	*memoryKafka
	*memoryWriter
	source *firehose
}

func (d drain) newWriter(kafka.WriterOptions) writer { return d }
func (drain) Close()                                 {}
func (drain) Commit(context.Context) error           { return nil }

func (d drain) Write(msgs []kafka.Message, done func()) {
	if m := &msgs[0]; m.Topic == "t" && &m.Value[0] != &d.source.record.Value.Raw[0] {
		d.source.copied = true
	}
	for i := range msgs {
		msgs[i].Result = connect.Written
	}
	done()
}

// pour runs so many records through a task.
func pour(tb testing.TB, records int, transactionalID string) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	source := &firehose{unpolled: records, unmet: records, finished: cancel}
	source.record = connect.Record{
		Topic: "t", Key: connect.Text("key"), Value: connect.Bytes(make([]byte, 100)), Token: source,
		Headers: []connect.Header{{Name: "h", Value: connect.Text("v")}},
		Position: connect.Position{Partition: &connect.Partition{
			Key:    partitionKey("a"),
			Offset: func(p connect.Position) connect.Fields { return connect.Fields{{Name: "next", Value: p.Index}} },
		}},
	}
	task := New(Options{
		Spec:    loadSpec(tb, source, settings{"producer.override.delivery.timeout.ms": hour, "worker.offset.flush.interval.ms": "5000"}),
		Offsets: &memoryOffsets{stored: map[string]int64{}}, TransactionalID: transactionalID,
	})
	task.dial = func() (destination, error) { return drain{memoryKafka: new(memoryKafka), source: source}, nil }
	if err := task.Run(ctx); err != nil || task.Stats().Written != int64(records) || source.copied {
		tb.Fatalf("Run: %v; copied: %v; stats: %+v", err, source.copied, task.Stats())
	}
}

func TestPassThroughAllocatesNothingPerRecord(t *testing.T) {
	const records = 300_000
	for _, transactionalID := range []string{"", "id"} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		pour(t, records, transactionalID)
		runtime.ReadMemStats(&after)
		if each := float64(after.Mallocs-before.Mallocs) / records; each > 0.03 {
			t.Errorf("transactional id %q: %.3f allocations for each record", transactionalID, each)
		}
	}
}

func BenchmarkPassThrough(b *testing.B) {
	for _, transactionalID := range []string{"", "id"} {
		b.Run(fmt.Sprint("transactional=", transactionalID != ""), func(b *testing.B) {
			b.ReportAllocs()
			pour(b, b.N, transactionalID)
		})
	}
}

package source

import (
	"context"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/runtime/internal/catalog"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

// repeatingSource repeats one record.
type repeatingSource struct {
	script
	record              connect.Record
	unpolled, unsettled int
	finished            context.CancelFunc
	copied              bool
}

func (f *repeatingSource) Open(context.Context, connect.Env) (connect.SourceTask, error) {
	return f, nil
}
func (*repeatingSource) Close(context.Context) error { return nil }

func (f *repeatingSource) Poll(ctx context.Context, dst []connect.Record) (int, error) {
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

func (f *repeatingSource) Settle(outcomes []connect.Outcome) {
	if f.unsettled -= len(outcomes); f.unsettled == 0 {
		f.finished()
	}
}

// instantKafka confirms at once, so that what is measured is the task alone.
type instantKafka struct {
	*memoryKafka
	*memoryWriter
	source *repeatingSource
}

func (d instantKafka) newWriter(producer.Options) writer { return d }
func (instantKafka) RoundTrip() time.Duration            { return 0 }
func (instantKafka) Close()                              {}
func (instantKafka) Commit(context.Context) error        { return nil }

func (d instantKafka) Write(msgs []producer.Message, done func()) {
	if m := &msgs[0]; m.Topic == "t" && &m.Value[0] != &d.source.record.Value.Raw[0] {
		d.source.copied = true
	}
	for i := range msgs {
		msgs[i].Result = connect.Written
	}
	done()
}

// runRecords runs so many records through a task.
func runRecords(tb testing.TB, records int, transactionalID string) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	source := &repeatingSource{unpolled: records, unsettled: records, finished: cancel}
	source.record = connect.Record{
		Topic: "t", Key: connect.Text("key"), Value: connect.Bytes(make([]byte, 100)), Token: source,
		Headers: []connect.Header{{Name: "h", Value: connect.Text("v")}},
		Position: connect.Position{Partition: &connect.Partition{
			Key:    partitionKey("a"),
			Offset: func(p connect.Position) connect.Fields { return connect.Fields{{Name: "next", Value: p.Index}} },
		}},
	}
	given := properties{"producer.override.delivery.timeout.ms": hour, "worker.offset.flush.interval.ms": "5000"}
	tested := New(task.Options{Spec: loadSpec(tb, source, given, catalog.Plugins{})},
		Options{Offsets: &memoryOffsets{stored: map[string]int64{}}, TransactionalID: transactionalID})
	tested.dial = func() (destination, error) { return instantKafka{memoryKafka: new(memoryKafka), source: source}, nil }
	if err := tested.Run(ctx); err != nil || tested.Stats().Written != int64(records) || source.copied {
		tb.Fatalf("Run: %v; copied: %v; stats: %+v", err, source.copied, tested.Stats())
	}
}

func TestPassThroughAllocatesNothingPerRecord(t *testing.T) {
	const records = 300_000
	for _, transactionalID := range []string{"", "id"} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		runRecords(t, records, transactionalID)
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
			runRecords(b, b.N, transactionalID)
		})
	}
}

package source

import (
	"cmp"
	"time"

	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

// show offers b's finished records to watchers: those that were written as Kafka has
// them, and the others as they were polled.
func show(tap task.TaskTap, b *batch) {
	if !tap.IsWatched() {
		return
	}
	for i, e := range b.entries {
		r, outcome := &b.records[i], &b.outcomes[i]
		if !outcome.Result.Done() || r.Bookkeeping || r.PositionOnly {
			continue
		}
		tap.Show(recordsIn(r), len(r.Encoded), func() task.Passed {
			if e.disposition != task.Sent {
				return task.Passed{Disposition: e.disposition, Cause: outcome.Err, Topic: r.Topic, Partition: -1, Record: task.Polled(r)}
			}
			m := &b.msgs[e.message]
			return task.Passed{Topic: m.Topic, Partition: outcome.Partition, Encoded: m.Encoded, Record: recordbatch.Record{
				Offset: outcome.Offset, Timestamp: cmp.Or(m.Time, time.Now()).UnixMilli(), Key: m.Key, Value: m.Value, Headers: m.Headers,
			}}
		})
	}
}

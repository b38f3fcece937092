package source

import (
	"slices"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

// recordsIn returns how many records an entry of a poll stands for.
func recordsIn(r *connect.Record) int64 {
	if r.Encoded == nil {
		return 1
	}
	return int64(max(r.Encoded.Count(), 1))
}

// settleParts fills in the outcome of entry i, an encoded batch that the writer
// decoded and could not write in one run. Its records are treated as a poll of their
// own, so errors.tolerance applies to each.
func (s *settler) settleParts(b *batch, i int, onFailure failureFunc) {
	m, outcome := &b.msgs[b.entries[i].message], &b.outcomes[i]
	parts := batchOfParts(&b.records[i], m.Parts, m.Deadline, b)
	m.Parts = nil
	s.setOutcomes(parts, onFailure)
	outcome.Parts = &connect.Parts{Outcomes: parts.outcomes}

	var skipped, failed error
	var maybeWritten bool
	for j, part := range parts.outcomes {
		maybeWritten = maybeWritten || part.Result == connect.Written || part.Result == connect.Unknown
		switch {
		case !part.Result.Done() && failed == nil:
			failed = part.Err
		case part.Result == connect.Skipped:
			if skipped == nil {
				skipped = part.Err
			}
			b.skipped = append(b.skipped, skippedPart{
				entry: i, disposition: parts.entries[j].disposition, cause: part.Err, shown: s.tolerance.Excerpt(&parts.records[j]),
			})
		}
	}
	if failed != nil && !s.exactlyOnce { // an abort takes the written ones back
		b.entries[i].doneParts = int32(slices.IndexFunc(parts.outcomes, func(o connect.Outcome) bool { return !o.Result.Done() }))
	}
	switch {
	case failed != nil && maybeWritten:
		outcome.Result, outcome.Err = connect.Unknown, failed
	case failed != nil:
		outcome.Result, outcome.Err = connect.Unsent, failed
	case skipped != nil:
		outcome.Result, outcome.Err = connect.Skipped, skipped
	default:
		outcome.Result, outcome.Partition = connect.Written, m.Partition
	}
}

// skippedPart is a record that was skipped inside an encoded batch. It is counted
// and logged only if that batch ends up done.
type skippedPart struct {
	entry       int
	disposition task.Disposition
	cause       error
	shown       task.Excerpt
}

// batchOfParts turns the writer's messages for the records of whole back into
// records. The result borrows the wakeup of the batch that whole is in.
func batchOfParts(whole *connect.Record, msgs []producer.Message, deadline time.Time, in *batch) *batch {
	b := &batch{records: make([]connect.Record, len(msgs)), msgs: msgs, written: in.written, onWritten: in.onWritten}
	for i := range msgs {
		m, r := &msgs[i], &b.records[i]
		*r = connect.Record{
			Topic: whole.Topic, Partition: whole.Partition, HasPartition: true, Position: whole.Position,
			Key: connect.Bytes(m.Key), Value: connect.Bytes(m.Value), Time: m.Time,
		}
		r.Position.Index -= int64(len(msgs) - 1 - i)
		for _, h := range m.Headers {
			r.Headers = append(r.Headers, connect.Header{Name: h.Name, Value: connect.Bytes(h.Value)})
		}
		m.Topic, m.Deadline, m.Codec = whole.Topic, deadline, recordbatch.Codec(whole.Encoded.Compression())
		b.entries = append(b.entries, entry{disposition: task.Sent, message: int32(i)})
		b.outcomes = append(b.outcomes, connect.Outcome{Partition: -1, Offset: -1})
	}
	return b
}

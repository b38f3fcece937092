package copier

import (
	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/microbatch"
)

// polledRun is consecutive records of one partition that await their outcomes.
type polledRun struct {
	partition *taskPartition // nil for an entry that belongs to none
	topicID   string
	// The records are at [from, until), and the reader found none to copy in [start, from).
	start, from, until int64
	// encoded says that one outcome stands for all the records. Otherwise each has its
	// own, and a run with no record has one.
	encoded bool
}

// placement says where some consecutive source offsets of a partition went.
type placement struct {
	partition *taskPartition
	topicID   string
	// Of the offsets [start, until), those from from on were written.
	start, from, until int64
	// target is the offset of the first that was written, or -1 if the broker did not say.
	target int64
	// moved says that they were written to another partition number.
	moved bool
}

func (p *placement) written() int64 { return p.until - p.from }

// polledRuns pairs outcomes with the source offsets that they are about. It costs
// no allocation once it has grown to what the task has in flight.
type polledRuns struct {
	runs []polledRun
	head int
	// stopped has the partitions with a record that was not written. The worker
	// stores no position past it, so nothing after it counts.
	stopped map[*taskPartition]bool
}

// add follows [task.emit], and so a chunk with no record is one entry.
func (q *polledRuns) add(p *taskPartition, chunk *microbatch.Chunk) {
	if q.head > len(q.runs)/2 {
		q.runs, q.head = q.runs[:copy(q.runs, q.runs[q.head:])], 0
	}
	run := polledRun{partition: p, topicID: chunk.TopicID, start: chunk.From, from: chunk.Until, until: chunk.Until}
	if len(chunk.Encoded) == 0 && len(chunk.Records) == 0 {
		q.runs = append(q.runs, run)
	}
	for i := range chunk.Encoded {
		run.from, run.until, run.encoded = chunk.Encoded[i].From, chunk.Encoded[i].Until, true
		q.runs, run.start = append(q.runs, run), run.until
	}
	for records := chunk.Records; len(records) > 0; {
		n := 1
		for n < len(records) && records[n].Offset == records[0].Offset+int64(n) {
			n++
		}
		run.from, run.until = records[0].Offset, records[0].Offset+int64(n)
		q.runs, run.start, records = append(q.runs, run), run.until, records[n:]
	}
}

// place takes the next outcomes, and calls visit for all that is done, in order.
func (q *polledRuns) place(outcomes []connect.Outcome, visit func(placement)) {
	for len(outcomes) > 0 && q.head < len(q.runs) {
		run, used := &q.runs[q.head], 1
		switch first := &outcomes[0]; {
		case run.from == run.until:
			q.advance(run, 0, first, visit)
		case !run.encoded:
			used = q.placeEach(run, outcomes, visit)
		case first.Parts != nil:
			q.placeEach(run, first.Parts.Outcomes, visit)
		case first.Result == connect.Skipped: // some may be written, and nothing says which
			q.advance(run, run.until-run.from, &connect.Outcome{Result: connect.Written, Partition: run.partition.name.Partition, Offset: -1}, visit)
		default:
			q.advance(run, run.until-run.from, first, visit)
		}
		if outcomes = outcomes[used:]; run.encoded || run.from == run.until {
			q.head++
		}
	}
}

// placeEach takes an outcome for each of run's records, and returns how many there were.
func (q *polledRuns) placeEach(run *polledRun, outcomes []connect.Outcome, visit func(placement)) int {
	outcomes = outcomes[:min(int64(len(outcomes)), run.until-run.from)]
	for rest := outcomes; len(rest) > 0; {
		n := 1
		for n < len(rest) && follows(&rest[n-1], &rest[n]) {
			n++
		}
		q.advance(run, int64(n), &rest[0], visit)
		rest = rest[n:]
	}
	return len(outcomes)
}

// follows reports whether two records in a row are part of one placement.
func follows(a, b *connect.Outcome) bool {
	return a.Result == b.Result && a.Partition == b.Partition && (a.Offset >= 0 && b.Offset == a.Offset+1 || a.Offset < 0 && b.Offset < 0)
}

// advance takes n records off run, which all fared as the first did.
func (q *polledRuns) advance(run *polledRun, n int64, first *connect.Outcome, visit func(placement)) {
	p := placement{partition: run.partition, topicID: run.topicID, start: run.start, from: run.from + n, until: run.from + n, target: -1}
	if first.Result == connect.Written && n > 0 {
		p.from, p.target, p.moved = run.from, first.Offset, first.Partition != run.partition.name.Partition
	}
	run.start, run.from = p.until, p.until
	switch {
	case p.partition == nil || q.stopped[p.partition]:
	case first.Result.Done():
		visit(p)
	case q.stopped == nil:
		q.stopped = map[*taskPartition]bool{p.partition: true}
	default:
		q.stopped[p.partition] = true
	}
}

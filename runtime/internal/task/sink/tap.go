package sink

import (
	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/task"
)

// show offers b's finished records to watchers, as they were consumed.
func (s *settler) show(b *batch) {
	if !s.report.Tap.IsWatched() {
		return
	}
	entries, records := b.entries, b.records
	for _, run := range b.runs {
		for i := range entries[:run.entries] {
			e, written := &entries[i], false
			if e.isPut {
				written, records = records[0].Result == connect.Written, records[1:]
			}
			if !e.finished {
				continue
			}
			s.report.Tap.Show(1, 0, func() task.Passed {
				p := task.Passed{Topic: run.Topic, Partition: run.Partition, Record: e.consumed}
				switch {
				case e.failure != nil && s.letters != nil:
					p.Disposition, p.Cause = task.DeadLettered, e.failure
				case e.failure != nil:
					p.Disposition, p.Cause = task.Dropped, e.failure
				case !written:
					p.Disposition = task.Filtered
				}
				return p
			})
		}
		entries = entries[run.entries:]
	}
}

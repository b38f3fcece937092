package sink

import "github.com/penstock-connect/penstock/runtime/internal/task"

// show offers b's finished records to watchers, as they were consumed.
func (s *settler) show(b *batch) {
	if !s.report.Tap.IsWatched() {
		return
	}
	entries := b.entries
	for _, run := range b.runs {
		for i := range entries[:run.entries] {
			e := &entries[i]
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
				case !e.isPut:
					p.Disposition = task.Filtered
				}
				return p
			})
		}
		entries = entries[run.entries:]
	}
}

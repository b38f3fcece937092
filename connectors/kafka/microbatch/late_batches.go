package microbatch

import "time"

// holdsOthersUp reports whether a late batch should make way for the next. Once
// each interval it has the ends refreshed, while its own records go on flowing.
func (b *Batch) holdsOthersUp() bool {
	r := b.reader
	if !b.mayHoldOthersUp() {
		return false
	}
	now := time.Now()
	if now.Before(b.lookAround) {
		return false
	}
	if r.asked.IsZero() {
		r.asked = now
		r.refresher.request(beforeBatch)
	}
	if r.refresher.finished.Before(r.asked) {
		return false
	}
	heldUp := false
	for _, p := range r.partitions {
		if _, wanted := r.toPlan(p); wanted && p.part == nil {
			p.urgent, heldUp = true, true
		}
	}
	// Otherwise the refresh stays on record, and Next plans with no other.
	if !heldUp {
		b.lookAround, r.asked = r.asked.Add(r.config.Interval), time.Time{}
	}
	return heldUp
}

func (b *Batch) mayHoldOthersUp() bool {
	return !b.reader.continuous() && b.unfinished < len(b.reader.partitions)
}

// wakeAt returns when a Read that waits for data must look again. A refresh under
// way wakes it by itself.
func (b *Batch) wakeAt(deadline time.Time) time.Time {
	r := b.reader
	if r.config.EndLateBatches && b.mayHoldOthersUp() && r.asked.IsZero() && b.lookAround.Before(deadline) {
		return b.lookAround
	}
	return deadline
}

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
	if now.Before(b.nextCheck) {
		return false
	}
	if r.refreshAsked.IsZero() {
		r.refreshAsked = now
		r.state.requestRefresh(refreshForBatch)
	}
	if r.state.refreshed.Before(r.refreshAsked) {
		return false
	}
	heldUp := false
	for _, p := range r.state.partitions {
		if _, wanted := r.toPlan(p); wanted && p.part == nil {
			p.urgent, heldUp = true, true
		}
	}
	if !heldUp { // else Next plans from this refresh, and asks for no other
		b.nextCheck, r.refreshAsked = r.refreshAsked.Add(r.config.Interval), time.Time{}
	}
	return heldUp
}

func (b *Batch) mayHoldOthersUp() bool {
	s := b.reader.state
	return !s.continuous && s.unfinished < len(s.partitions)
}

// wakeAt returns when a Read that waits for data must look again. A refresh under
// way wakes it by itself.
func (b *Batch) wakeAt(deadline time.Time) time.Time {
	r := b.reader
	if r.config.EndLateBatches && b.mayHoldOthersUp() && r.refreshAsked.IsZero() && b.nextCheck.Before(deadline) {
		return b.nextCheck
	}
	return deadline
}

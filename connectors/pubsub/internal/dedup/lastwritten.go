package dedup

// lastWritten holds, for each recent key, the position of the message that was
// last sent to Kafka.
//
// Pub/Sub redelivers an ordered message together with all later ones of its
// key. If an earlier one was forgotten and so is written again, the later ones
// must be written again too, or a compacted topic would keep the older value.
type lastWritten struct {
	limit int
	// When current is full it becomes previous, and the keys before those are dropped.
	current, previous map[uint64]position
}

func (w *lastWritten) set(key uint64, p position) {
	if key == 0 {
		return
	}
	if w.current == nil || len(w.current) >= w.limit {
		w.previous, w.current = w.current, map[uint64]position{}
	}
	w.current[key] = p
}

// isBefore reports whether the last record of r's key is of an older message than r.
func (w *lastWritten) isBefore(r ref) bool {
	last, ok := w.current[r.key]
	if !ok {
		last, ok = w.previous[r.key]
	}
	return ok && r.position.after(last)
}

// undo notes that r was not written again after all.
func (w *lastWritten) undo(r ref) {
	if !w.isBefore(r) {
		w.set(r.key, position{r.position.published, r.position.number - 1})
	}
}

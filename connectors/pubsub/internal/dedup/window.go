package dedup

import (
	"crypto/sha256"
	"encoding/binary"
	"time"
)

// windowKey is an identity with no pointer for the collector to follow. Pub/Sub's
// own IDs are numbers and fit exactly; any other is kept as a digest.
type windowKey struct {
	high, low uint64 // the top bit of high marks a digest
}

func keyOf(id identity) windowKey {
	if number := idNumber(id.id); number != 0 {
		return windowKey{uint64(number), uint64(id.checksum)}
	}
	digest := sha256.Sum256(append(binary.BigEndian.AppendUint64(make([]byte, 0, 8+digestLength), uint64(id.checksum)), id.id...))
	return windowKey{binary.BigEndian.Uint64(digest[:]) | 1<<63, binary.BigEndian.Uint64(digest[8:])}
}

// windowEntry is what the window knows of a message.
type windowEntry struct {
	seen     time.Duration // when it was last seen, counted from the window's start
	position position
}

type lastSeen = table[windowEntry]

// window is the history of an at-least-once connector. Messages whose acks
// failed are kept apart: they are sure to come again, perhaps only after a
// busy subscription has pushed them out of the rest.
type window struct {
	start              time.Time
	limits             Limits
	delivered, unacked lastSeen
}

func newWindow(limits Limits) *window {
	w := &window{start: time.Now()}
	w.setLimits(limits)
	return w
}

func (w *window) setLimits(limits Limits) {
	w.limits = Limits{Age: limits.Age, IDs: min(limits.IDs, maxTableSize)}
	w.delivered.keepNewest(limits.IDs)
	w.unacked.keepNewest(limits.IDs)
}

func (w *window) find(r ref, now time.Time) (first position, found bool) {
	key := keyOf(r.identity)
	for _, ids := range [...]*lastSeen{&w.delivered, &w.unacked} {
		if entry, ok := ids.get(key); ok && !w.expired(entry, now) {
			w.see(&w.delivered, key, entry.position, now)
			return entry.position, true
		}
	}
	return position{}, false
}

func (w *window) see(ids *lastSeen, key windowKey, p position, now time.Time) {
	ids.put(key, windowEntry{now.Sub(w.start), p})
	ids.keepNewest(w.limits.IDs)
}

func (w *window) add(r ref, now time.Time) { w.see(&w.delivered, keyOf(r.identity), r.position, now) }

func (w *window) acked(r ref, confirmed bool) {
	if !confirmed {
		w.see(&w.unacked, keyOf(r.identity), r.position, time.Now())
	} else if w.unacked.size > 0 {
		w.unacked.remove(keyOf(r.identity))
	}
}

func (w *window) forgetAcked() { w.delivered = lastSeen{} }

func (w *window) trim(now time.Time) int {
	for _, ids := range [...]*lastSeen{&w.delivered, &w.unacked} {
		for ids.size > 0 {
			key, entry := ids.oldest()
			if !w.expired(entry, now) {
				break
			}
			ids.remove(key)
		}
		if ids.size == 0 {
			*ids = lastSeen{} // frees its slots
		}
	}
	return w.delivered.size + w.unacked.size
}

func (w *window) expired(entry windowEntry, now time.Time) bool {
	return now.Sub(w.start)-entry.seen > w.limits.Age
}

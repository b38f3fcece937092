package dedup

import (
	"crypto/sha256"
	"encoding/binary"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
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

type lastSeen = simplelru.LRU[windowKey, windowEntry]

// window is the history of an at-least-once connector. Messages whose acks
// failed are kept apart: they are sure to come again, perhaps only after a
// busy subscription has pushed them out of the rest.
type window struct {
	start              time.Time
	age                time.Duration
	delivered, unacked *lastSeen
}

func newWindow(limits Limits) *window {
	w := &window{start: time.Now(), age: limits.Age}
	// Only a size below 1 is an error, and the setting cannot be.
	w.delivered, _ = simplelru.NewLRU[windowKey, windowEntry](limits.IDs, nil)
	w.unacked, _ = simplelru.NewLRU[windowKey, windowEntry](limits.IDs, nil)
	return w
}

func (w *window) setLimits(limits Limits) {
	w.age = limits.Age
	w.delivered.Resize(limits.IDs)
	w.unacked.Resize(limits.IDs)
}

func (w *window) find(r ref, now time.Time) (first position, found bool) {
	key := keyOf(r.identity)
	for _, ids := range [...]*lastSeen{w.delivered, w.unacked} {
		if entry, ok := ids.Peek(key); ok && !w.expired(entry, now) {
			w.delivered.Add(key, windowEntry{now.Sub(w.start), entry.position})
			return entry.position, true
		}
	}
	return position{}, false
}

func (w *window) add(r ref, now time.Time) {
	w.delivered.Add(keyOf(r.identity), windowEntry{now.Sub(w.start), r.position})
}

func (w *window) acked(r ref, confirmed bool) {
	if !confirmed {
		w.unacked.Add(keyOf(r.identity), windowEntry{time.Since(w.start), r.position})
	} else if w.unacked.Len() > 0 {
		w.unacked.Remove(keyOf(r.identity))
	}
}

func (w *window) forgetAcked() { w.delivered.Purge() }

func (w *window) trim(now time.Time) int {
	for _, ids := range [...]*lastSeen{w.delivered, w.unacked} {
		for {
			if _, entry, ok := ids.GetOldest(); !ok || !w.expired(entry, now) {
				break
			}
			ids.RemoveOldest()
		}
	}
	return w.delivered.Len() + w.unacked.Len()
}

func (w *window) expired(entry windowEntry, now time.Time) bool {
	return now.Sub(w.start)-entry.seen > w.age
}

package pubsub

import (
	"crypto/sha256"
	"encoding/binary"
	"strconv"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// windowLimits bound what is remembered of delivered messages.
type windowLimits struct {
	age time.Duration
	ids int
}

// windowKey is an identity with no pointer for the collector to follow. Pub/Sub's
// own IDs are numbers and fit exactly; any other is kept as a digest.
type windowKey struct {
	high, low uint64 // the top bit of high marks a digest
}

func keyOf(id identity) windowKey {
	if id.id != "" && id.id[0] >= '1' && id.id[0] <= '9' {
		if number, err := strconv.ParseUint(id.id, 10, 63); err == nil {
			return windowKey{number, uint64(id.published)}
		}
	}
	digest := sha256.Sum256(append(binary.BigEndian.AppendUint64(make([]byte, 0, 8+digestLength), uint64(id.published)), id.id...))
	return windowKey{binary.BigEndian.Uint64(digest[:]) | 1<<63, binary.BigEndian.Uint64(digest[8:])}
}

// lastSeen maps a message to when it was last seen, counted from the window's start.
type lastSeen = simplelru.LRU[windowKey, time.Duration]

// window is the history of an at-least-once connector. Messages whose acks
// failed are kept apart: they are sure to come again, perhaps only after a
// busy subscription has pushed them out of the rest.
type window struct {
	start              time.Time
	age                time.Duration
	delivered, unacked *lastSeen
}

func newWindow(limits windowLimits) *window {
	w := &window{start: time.Now(), age: limits.age}
	// Only a size below 1 is an error, and the setting cannot be.
	w.delivered, _ = simplelru.NewLRU[windowKey, time.Duration](limits.ids, nil)
	w.unacked, _ = simplelru.NewLRU[windowKey, time.Duration](limits.ids, nil)
	return w
}

func (w *window) setLimits(limits windowLimits) {
	w.age = limits.age
	w.delivered.Resize(limits.ids)
	w.unacked.Resize(limits.ids)
}

func (w *window) has(id identity, now time.Time) bool {
	key := keyOf(id)
	for _, ids := range [...]*lastSeen{w.delivered, w.unacked} {
		if seen, ok := ids.Peek(key); ok && !w.expired(seen, now) {
			w.add(id, now)
			return true
		}
	}
	return false
}

func (w *window) add(id identity, now time.Time) { w.delivered.Add(keyOf(id), now.Sub(w.start)) }

func (w *window) acked(id identity, confirmed bool) {
	if !confirmed {
		w.unacked.Add(keyOf(id), time.Since(w.start))
	} else if w.unacked.Len() > 0 {
		w.unacked.Remove(keyOf(id))
	}
}

func (w *window) forgetAcked() { w.delivered.Purge() }

func (w *window) trim(now time.Time) int {
	for _, ids := range [...]*lastSeen{w.delivered, w.unacked} {
		for {
			if _, seen, ok := ids.GetOldest(); !ok || !w.expired(seen, now) {
				break
			}
			ids.RemoveOldest()
		}
	}
	return w.delivered.Len() + w.unacked.Len()
}

func (w *window) expired(seen time.Duration, now time.Time) bool {
	return now.Sub(w.start)-seen > w.age
}

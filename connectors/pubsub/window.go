package pubsub

import (
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// windowLimits bound what is remembered of delivered messages.
type windowLimits struct {
	age time.Duration
	ids int
}

// lastSeen maps a message to when it was last seen, counted from the window's start.
type lastSeen = simplelru.LRU[identity, time.Duration]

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
	w.delivered, _ = simplelru.NewLRU[identity, time.Duration](limits.ids, nil)
	w.unacked, _ = simplelru.NewLRU[identity, time.Duration](limits.ids, nil)
	return w
}

func (w *window) setLimits(limits windowLimits) {
	w.age = limits.age
	w.delivered.Resize(limits.ids)
	w.unacked.Resize(limits.ids)
}

func (w *window) has(id identity, now time.Time) bool {
	for _, ids := range [...]*lastSeen{w.delivered, w.unacked} {
		if seen, ok := ids.Peek(id); ok && !w.expired(seen, now) {
			w.add(id, now)
			return true
		}
	}
	return false
}

func (w *window) add(id identity, now time.Time) { w.delivered.Add(id, now.Sub(w.start)) }

func (w *window) acked(id identity, confirmed bool) {
	if confirmed {
		w.unacked.Remove(id)
	} else {
		w.unacked.Add(id, time.Since(w.start))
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

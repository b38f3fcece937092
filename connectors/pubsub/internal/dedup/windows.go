package dedup

import (
	"sync"
	"time"
)

// Windows keeps each connector's window while tasks use it, and afterwards until
// its last ID has expired. The zero Windows is ready.
type Windows struct {
	mu      sync.Mutex
	byOwner map[Owner]*tracker
}

// Open returns a Filter on the window that the owner's tasks share. If they have
// stored an offset and hasOffset is false, it was reset, and the window starts empty.
func (w *Windows) Open(settings Settings, hasOffset bool) *Filter {
	t, release := w.acquire(settings.Owner, settings.Limits, hasOffset)
	return &Filter{settings: settings, tracker: t, release: release}
}

func (w *Windows) acquire(o Owner, limits Limits, hasOffset bool) (t *tracker, release func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byOwner == nil {
		w.byOwner = map[Owner]*tracker{}
	}
	if t = w.byOwner[o]; t == nil {
		t = newTracker(newWindow(limits), limits.IDs)
		w.byOwner[o] = t
	}
	t.users++
	if t.removal != nil {
		t.removal.Stop()
	}
	t.locked(func() {
		// A reset needs a stopped connector, so with another task open there was none.
		if t.offsetStored && !hasOffset && t.users == 1 {
			t.history, t.offsetStored = newWindow(limits), false
		}
		t.offsetStored = t.offsetStored || hasOffset
		t.history.(*window).setLimits(limits)
		t.lastWritten.limit = limits.IDs
	})
	return t, func() { w.release(o, t, limits.Age) }
}

func (w *Windows) release(o Owner, t *tracker, keep time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if t.users--; t.users > 0 || w.byOwner[o] != t {
		return
	}
	t.removal = time.AfterFunc(keep, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if t.users == 0 && w.byOwner[o] == t {
			delete(w.byOwner, o)
		}
	})
}

// Deleted frees a deleted connector's windows. It keeps the messages whose acks
// failed, which are sure to come again if the connector is created again.
func (w *Windows) Deleted(connector string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for o, t := range w.byOwner {
		if o.Connector != connector || t.users > 0 {
			continue
		}
		t.locked(t.history.(*window).forgetAcked)
		if t.trim(time.Now()) == 0 {
			t.removal.Stop()
			delete(w.byOwner, o)
		}
	}
}

// Forget drops a connector's windows, after its offsets were reset.
func (w *Windows) Forget(connector string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for o, t := range w.byOwner {
		if o.Connector != connector {
			continue
		}
		delete(w.byOwner, o)
		if t.removal != nil {
			t.removal.Stop()
		}
	}
}

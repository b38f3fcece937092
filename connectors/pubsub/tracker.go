package pubsub

import (
	"sync"
	"time"
)

// maxEmulatorShift is how far the publish times of one message's copies may lie
// apart on an emulator. Further apart, it has restarted and used the ID again.
const maxEmulatorShift = 2 * time.Second

// history remembers delivered messages. Its tracker's lock guards it.
type history interface {
	// find returns the position of a delivered message's first copy.
	find(r ref, now time.Time) (first position, found bool)
	add(r ref, now time.Time)
	// acked notes whether Pub/Sub took a delivered message's ack.
	acked(r ref, confirmed bool)
	// trim forgets what is too old, and returns how many messages are left.
	trim(now time.Time) int
}

// tracker knows which messages are in flight or delivered, across a connector's tasks.
type tracker struct {
	mu          sync.Mutex
	inFlight    map[identity]*message
	history     history
	lastWritten lastWritten
	// offsetStored says that this history's tasks have stored an offset, so a missing one was reset.
	offsetStored bool

	// Guarded by the lock of trackers.
	users   int
	removal *time.Timer
}

func newTracker(h history, keys int) *tracker {
	return &tracker{inFlight: map[identity]*message{}, history: h, lastWritten: lastWritten{limit: keys}}
}

// claim makes m the copy in flight, unless the message was delivered, or
// another copy is in flight until its channel settled is closed.
func (t *tracker) claim(m *message, emulator bool) (delivered bool, other *message) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if other = t.inFlight[m.ref.identity]; other != nil {
		if other.settled == nil {
			other.settled = make(chan struct{})
		}
		return false, other
	}
	first, found := t.history.find(m.ref, m.received)
	if found && emulator && m.ref.identity.checksum != byAttribute {
		found = (time.Duration(m.ref.position.published-first.published) * time.Microsecond).Abs() <= maxEmulatorShift
	}
	if found {
		m.ref.position = first // a publisher's retry is no newer than its first try
		if m.rewrite = t.lastWritten.isBefore(m.ref); !m.rewrite {
			return true, nil
		}
	}
	t.lastWritten.set(m.ref.key, m.ref.position)
	t.inFlight[m.ref.identity] = m
	return false, nil
}

// release ends m's claim, if it still has one, and remembers it if delivered.
func (t *tracker) release(m *message, delivered bool, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if delivered {
		t.history.add(m.ref, now)
	}
	if t.inFlight[m.ref.identity] != m {
		return
	}
	if !delivered && m.rewrite {
		t.lastWritten.undo(m.ref)
	}
	delete(t.inFlight, m.ref.identity)
	if m.settled != nil {
		close(m.settled)
	}
}

func (t *tracker) acked(messages []*message, confirmed bool) {
	t.locked(func() {
		for _, m := range messages {
			t.history.acked(m.ref, confirmed)
		}
	})
}

func (t *tracker) trim(now time.Time) (remembered int) {
	t.locked(func() { remembered = t.history.trim(now) })
	return remembered
}

func (t *tracker) locked(do func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	do()
}

// owner names whose messages a history holds.
type owner struct {
	Connector    string `json:"connector"`
	Subscription string `json:"subscription"`
}

// trackers keeps each connector's window while tasks use it, and after that
// until all in it has expired.
type trackers struct {
	mu      sync.Mutex
	byOwner map[owner]*tracker
}

func (r *trackers) acquire(o owner, limits windowLimits, hasOffset bool) (t *tracker, release func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t = r.byOwner[o]; t == nil {
		t = newTracker(newWindow(limits), limits.ids)
		r.byOwner[o] = t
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
		t.lastWritten.limit = limits.ids
	})
	return t, func() { r.release(o, t, limits.age) }
}

func (r *trackers) release(o owner, t *tracker, keep time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t.users--; t.users > 0 || r.byOwner[o] != t {
		return
	}
	t.removal = time.AfterFunc(keep, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if t.users == 0 && r.byOwner[o] == t {
			delete(r.byOwner, o)
		}
	})
}

// deleted frees a deleted connector's windows, but for the messages whose acks
// failed: those are sure to come again if it is created anew.
func (r *trackers) deleted(connector string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for o, t := range r.byOwner {
		if o.Connector != connector || t.users > 0 {
			continue
		}
		t.locked(t.history.(*window).forgetAcked)
		if t.trim(time.Now()) == 0 {
			t.removal.Stop()
			delete(r.byOwner, o)
		}
	}
}

func (r *trackers) forget(connector string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for o, t := range r.byOwner {
		if o.Connector != connector {
			continue
		}
		delete(r.byOwner, o)
		if t.removal != nil {
			t.removal.Stop()
		}
	}
}

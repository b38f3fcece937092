package pubsub

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"sync"
	"time"
)

// identity tells messages apart. An ID alone does not: emulators and
// recreated topics count from the start again.
type identity struct {
	id        string
	published int64 // epoch microseconds, or byAttribute
}

const (
	byAttribute = -1
	// An ID attribute this long is replaced by its digest, which is as long.
	digestLength = 2 * sha256.Size
)

func (e *engine) identify(m *content) identity {
	given := m.Attributes.get(e.idAttribute)
	switch {
	case given == "":
		return identity{m.ID, m.PublishTime.UnixMicro()}
	case len(given) >= digestLength:
		digest := sha256.Sum256([]byte(given))
		given = hex.EncodeToString(digest[:])
	}
	return identity{strings.Clone(given), byAttribute} // it outlives its response
}

// history remembers delivered messages. Its tracker's lock guards it.
type history interface {
	has(id identity, now time.Time) bool
	add(id identity, now time.Time)
	// acked notes whether Pub/Sub took a delivered message's ack.
	acked(id identity, confirmed bool)
	// trim forgets what is too old, and returns how many messages are left.
	trim(now time.Time) int
}

// tracker knows which messages are in flight or delivered, across a connector's tasks.
type tracker struct {
	mu       sync.Mutex
	inFlight map[identity]*message
	history  history
	// offsetStored says that this history's tasks have stored an offset, so a missing one was reset.
	offsetStored bool

	// Guarded by the lock of trackers.
	users   int
	removal *time.Timer
}

func newTracker(h history) *tracker { return &tracker{inFlight: map[identity]*message{}, history: h} }

// claim makes m the copy in flight, unless the message was delivered, or
// another copy is in flight until settled is closed.
func (t *tracker) claim(m *message) (delivered bool, settled <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if first := t.inFlight[m.identity]; first != nil {
		if first.settled == nil {
			first.settled = make(chan struct{})
		}
		return false, first.settled
	}
	if t.history.has(m.identity, m.received) {
		return true, nil
	}
	t.inFlight[m.identity] = m
	return false, nil
}

// release ends m's claim, if it still has one, and remembers it if delivered.
func (t *tracker) release(m *message, delivered bool, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if delivered {
		t.history.add(m.identity, now)
	}
	if t.inFlight[m.identity] == m {
		delete(t.inFlight, m.identity)
		if m.settled != nil {
			close(m.settled)
		}
	}
}

func (t *tracker) acked(messages []*message, confirmed bool) {
	t.locked(func() {
		for _, m := range messages {
			t.history.acked(m.identity, confirmed)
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
		t = newTracker(newWindow(limits))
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

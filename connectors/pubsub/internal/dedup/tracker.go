package dedup

import (
	"iter"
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
	inFlight    table[*Copy]
	history     history
	lastWritten lastWritten
	// offsetStored says that this history's tasks have stored an offset, so a missing one was reset.
	offsetStored bool

	// Guarded by the lock of Windows.
	users   int
	removal *time.Timer
}

func newTracker(h history, keys int) *tracker {
	return &tracker{history: h, lastWritten: lastWritten{limit: keys}}
}

// claim makes c the copy in flight, unless the message was delivered or another
// copy is in flight. It returns that other copy with its settled channel made.
func (t *tracker) claim(c *Copy, emulator bool, now time.Time) (delivered bool, other *Copy) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if other, _ = t.inFlight.get(c.key); other != nil {
		if other.settled == nil {
			other.settled = make(chan struct{})
		}
		return false, other
	}
	first, found := t.history.find(c.ref, now)
	if found && emulator && c.ref.identity.checksum != byAttribute {
		found = (time.Duration(c.ref.position.published-first.published) * time.Microsecond).Abs() <= maxEmulatorShift
	}
	if found {
		c.ref.position = first // a publisher's retry is no newer than its first try
		if c.rewrite = t.lastWritten.isBefore(c.ref); !c.rewrite {
			return true, nil
		}
	}
	t.lastWritten.set(c.ref.key, c.ref.position)
	t.inFlight.put(c.key, c)
	c.claimed = true
	return false, nil
}

// release ends c's claim, if it still has one, and remembers it if delivered.
func (t *tracker) release(c *Copy, delivered bool, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if delivered {
		t.history.add(c.ref, now)
	}
	if !c.claimed {
		return
	}
	c.claimed = false
	if !delivered && c.rewrite {
		t.lastWritten.undo(c.ref)
	}
	t.inFlight.remove(c.key)
	c.claimed = false
	if c.settled != nil {
		close(c.settled)
	}
}

func (t *tracker) acked(copies iter.Seq[*Copy], confirmed bool) {
	t.locked(func() {
		for c := range copies {
			t.history.acked(c.ref, confirmed)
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

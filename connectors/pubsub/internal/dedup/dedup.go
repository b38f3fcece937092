// Package dedup keeps a redelivered message from being written twice. It knows
// which messages are in flight, and remembers delivered ones: in a window in
// memory, or under exactly-once in a ledger, which is a compacted Kafka topic.
package dedup

import (
	"iter"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/message"
)

// Owner names whose messages are remembered.
type Owner struct{ Connector, Subscription string }

// Limits bound what is remembered of delivered messages.
type Limits struct {
	Age time.Duration
	IDs int
}

// Settings say how messages are told apart, and how many are remembered.
type Settings struct {
	Owner  Owner
	Limits Limits
	// IDAttribute, if a message has it, identifies the message in place of its ID.
	IDAttribute string
	// KeyAttribute is the attribute that becomes the record's key.
	KeyAttribute string
	// Emulator says that IDs can be used again, after a restart of the emulator.
	Emulator bool
}

// Copy is one delivery of a message.
type Copy struct {
	ref    ref
	key    windowKey
	filter *Filter
	// settled is made, under the tracker's lock, once another copy waits for this one.
	settled chan struct{}
	// rewrite marks a delivered message that is written again, to follow an older one of its key.
	rewrite bool
	// claimed says that this is the copy in flight, which saves release a map lookup.
	claimed bool
}

// Settled is closed when a copy that [Filter.Claim] returned is released.
func (c *Copy) Settled() <-chan struct{} { return c.settled }

// Filter decides for one task which copies to write. It is safe for concurrent use.
type Filter struct {
	settings Settings
	tracker  *tracker
	ledger   *ledger // nil on a window
	release  func()  // nil on a ledger
}

// Identify returns the Copy for a delivery. ordered is the subscription's property.
func (f *Filter) Identify(m *message.Content, ordered bool) Copy {
	r := f.settings.identify(m, ordered)
	return Copy{ref: r, key: keyOf(r.identity), filter: f}
}

// Claim makes c the copy in flight, which the caller must write and then release.
// It does not if the message was delivered, or if another copy is in flight: the
// caller then waits until that one has settled, and claims again.
func (f *Filter) Claim(c *Copy, now time.Time) (delivered bool, other *Copy) {
	return f.tracker.claim(c, f.settings.Emulator, now)
}

// Owns reports whether c is this task's copy.
func (f *Filter) Owns(c *Copy) bool { return c.filter == f }

// Release ends c's claim, if it still has one, and remembers the message if it was delivered.
func (f *Filter) Release(c *Copy, delivered bool, now time.Time) {
	f.tracker.release(c, delivered, now)
}

// Acked notes whether Pub/Sub took the acks of delivered messages. Those whose
// acks failed are sure to come again, so they are remembered for longer.
func (f *Filter) Acked(copies iter.Seq[*Copy], confirmed bool) { f.tracker.acked(copies, confirmed) }

// Trim forgets what is too old, and returns how many messages are remembered.
func (f *Filter) Trim(now time.Time) int { return f.tracker.trim(now) }

// OffsetStored lets a later task tell that a missing offset was reset.
func (f *Filter) OffsetStored() { f.tracker.locked(func() { f.tracker.offsetStored = true }) }

// Close ends this task's use of a shared window. Call it once.
func (f *Filter) Close() {
	if f.release != nil {
		f.release()
	}
}

// HasLedger reports whether each transaction needs a ledger entry. The methods
// below are only for a Filter that has one.
func (f *Filter) HasLedger() bool { return f.ledger != nil }

// Tombstones fills dst with records that delete the entries that are due to be forgotten.
func (f *Filter) Tombstones(dst []connect.Record) (n int) {
	f.tracker.locked(func() { n = f.ledger.tombstones(dst) })
	return n
}

// Entry returns the record that lists a transaction's messages. Its Token is a *Batch.
func (f *Filter) Entry(copies []*Copy) (entry connect.Record) {
	refs := make([]ref, len(copies))
	for i, c := range copies {
		refs[i] = c.ref
		refs[i].identity.id = strings.Clone(c.ref.identity.id) // it outlives its response
	}
	f.tracker.locked(func() { entry = f.ledger.entry(refs) })
	return entry
}

// Committed remembers the messages of an entry whose transaction has committed.
func (f *Filter) Committed(b *Batch) { f.tracker.locked(func() { f.ledger.committed(b) }) }

package offsetmap

import "fmt"

// Map has the chains that a map topic holds. A nil Map is an empty one. Apply must
// not run beside any other call.
type Map struct {
	keep    func(ID) bool
	entries map[string]*entry // by key prefix; nil for one that is not kept
	latest  map[ID]*entry     // by ID without its connector
	voids   map[ID]int        // how many chains are void, by ID without its partition
	problem error
}

// entry is what the topic says about one [ID].
type entry struct {
	id       ID
	chain    Chain
	hasChain bool

	claimed  bool
	owner    uint64 // of the latest claim
	sequence int64  // of its last record that counted; 0 before its first snapshot

	keys map[keySuffix]struct{} // that have no tombstone
}

// NewMap returns a Map of the partitions that keep accepts; nil accepts all. It is
// asked once about each.
func NewMap(keep func(ID) bool) *Map {
	return &Map{keep: keep, entries: map[string]*entry{}, latest: map[ID]*entry{}, voids: map[ID]int{}}
}

// Apply takes the topic's next committed record, and keeps none of its bytes. One
// that cannot be read shows in [Map.Problem].
func (m *Map) Apply(offset int64, r Record) {
	prefix, suffix, err := splitKey(r.Key)
	var e *entry
	if err == nil {
		e, err = m.entryOf(prefix)
	}
	switch {
	case err != nil && r.Value != nil: // a tombstone says nothing, so a task may write one to try its rights
		_ = m.report(offset, err)
	case e == nil:
	case r.Value == nil:
		delete(e.keys, suffix)
	case suffix.slot == claimSlot:
		if e.keys[suffix] = struct{}{}; !e.isOwnedBy(suffix.owner) {
			e.claimed, e.owner, e.sequence = true, suffix.owner, 0
		}
	default:
		if e.keys[suffix] = struct{}{}; e.isOwnedBy(suffix.owner) {
			m.extend(e, offset, r.Value, suffix.slot < firstSegmentSlot)
		}
	}
}

func (e *entry) isOwnedBy(owner uint64) bool { return e != nil && e.claimed && e.owner == owner }

func (m *Map) entryOf(prefix []byte) (*entry, error) {
	e, seen := m.entries[string(prefix)]
	if seen {
		return e, nil
	}
	id, err := parseID(prefix)
	if err != nil {
		return nil, err
	}
	if m.keep == nil || m.keep(id) {
		e = &entry{id: id, keys: map[keySuffix]struct{}{}}
	}
	m.entries[string(prefix)] = e
	return e, nil
}

// extend applies a snapshot or segment of e's owner. It passes over one that was
// written twice, and a segment whose forerunner compaction has removed: a later
// snapshot covers that.
func (m *Map) extend(e *entry, offset int64, value []byte, snapshot bool) {
	wasVoid := e.chain.void
	sequence, body, err := splitValue(value)
	if err == nil {
		if sequence <= e.sequence || !snapshot && (e.sequence == 0 || sequence != e.sequence+1) {
			return
		}
		e.chain, err = e.chain.extended(body, snapshot)
	}
	if e.sequence = sequence; err != nil {
		e.chain, e.sequence = Chain{unreadable: m.report(offset, err)}, 0
	}
	if e.chain.void && !wasVoid {
		m.voids[e.id.wholeTopic()]++
	} else if wasVoid && !e.chain.void {
		m.voids[e.id.wholeTopic()]--
	}
	e.hasChain, m.latest[e.id.OfAnyConnector()] = true, e
}

func (m *Map) report(offset int64, cause error) error {
	m.problem = fmt.Errorf("the record at offset %d of the offset map cannot be read: %w", offset, cause)
	return m.problem
}

// Problem describes the last record that could not be read, or returns nil.
func (m *Map) Problem() error {
	if m == nil {
		return nil
	}
	return m.problem
}

// Chain returns a partition's chain as it is now, or nil. An id with no Connector
// asks for the one that was written last.
func (m *Map) Chain(id ID) *Chain {
	var e *entry
	if m != nil && id.Connector == "" {
		e = m.latest[id]
	} else {
		e = m.lookUp(id.keyPrefix())
	}
	if e == nil || !e.hasChain {
		return nil
	}
	c := e.chain.clone()
	c.void = m.voids[e.id.wholeTopic()] > 0
	return c
}

// EndsAt reports whether a partition's chain ends where a task starts, so that
// [Writer.Begin] would change no translation. Readers that know no connector's name
// use the chain that was written last, so that one must end there too.
func (m *Map) EndsAt(id ID, start Start) bool {
	endsThere := func(c *Chain) bool {
		return c != nil && c.unreadable == nil && c.sourceID == start.SourceID && c.targetID == start.TargetID &&
			c.next.source == start.Next && c.next.target <= start.TargetEnd && !c.unplaced && !c.void && !c.isRecopying()
	}
	// Until the latest claim has a snapshot, the chain rests on keys that a replaced task may write.
	e := m.lookUp(id.keyPrefix())
	return e != nil && e.sequence > 0 && endsThere(m.Chain(id)) && endsThere(m.Chain(id.OfAnyConnector()))
}

// OfAnyConnector returns id with no Connector.
func (id ID) OfAnyConnector() ID {
	id.Connector = ""
	return id
}

func (id ID) wholeTopic() ID {
	id.Partition = 0
	return id
}

func (m *Map) lookUp(prefix string) *entry {
	if m == nil {
		return nil
	}
	return m.entries[prefix]
}

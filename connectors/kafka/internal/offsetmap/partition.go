package offsetmap

import "cmp"

// Partition takes what became of one source partition's offsets, in their order.
// Give it nothing more after a record that was neither written nor skipped.
type Partition struct {
	writer *Writer
	id     ID
	prefix string
	chain  Chain

	begun, dirty  bool
	needsSnapshot bool // the chain has changed in a way that a segment cannot say
	counted       int  // of the chain's bytes, in the writer's size

	sequence     int64
	snapshots    int64
	flushed      int         // of the chain's bytes
	segments     uint16      // since the last snapshot
	segmentBytes int         // of those
	outdated     []keySuffix // earlier owners' keys, to be deleted after the first snapshot
}

// Identify gives the topics' ids; "" is one that is not known. A new id starts the
// chain afresh.
func (p *Partition) Identify(sourceID, targetID string) {
	c := &p.chain
	sourceID, targetID = cmp.Or(sourceID, c.sourceID), cmp.Or(targetID, c.targetID)
	switch {
	case sourceID == c.sourceID && targetID == c.targetID:
		return
	case differ(targetID, c.targetID):
		p.restart(point{source: c.next.source})
		c.unplaced, c.void = true, false // the new topic may have copies already
	case differ(sourceID, c.sourceID):
		p.restart(c.next)
		c.void = false
	}
	c.sourceID, c.targetID, p.needsSnapshot = sourceID, targetID, true
	p.changed()
}

// Advance says that next is the next source offset to be copied. Offsets that it
// passes are not copied. If it goes back, the source was truncated to there.
func (p *Partition) Advance(next int64) {
	c := &p.chain
	switch {
	case next == c.next.source || next < 0:
		return
	case next < c.next.source:
		c.cut(next)
		c.recopy, p.needsSnapshot = recopy{}, true
	}
	c.next.source = next
	p.changed()
}

// Copied says that count records from offset source on were written from offset
// target on. A target of -1 says that some or all were written, at offsets that
// are not known. It implies Advance(source).
func (p *Partition) Copied(source, target, count int64) {
	if count <= 0 {
		return
	}
	p.Advance(source)
	c := &p.chain
	if target >= 0 && target < c.next.target { // the target was truncated or made anew, by how much is not known
		p.restart(point{source, target})
	}
	s := Span{From: source, To: source + count, Target: target, afterOthers: c.others}
	if target < 0 {
		s.Kind, s.Target = Unplaced, c.next.target
	}
	if c.hasSpans() && c.last.Kind == s.Kind && c.last.end() == (point{s.From, s.Target}) {
		c.last.To = s.To
	} else {
		c.push(s)
	}
	c.next, c.unplaced, c.others = s.end(), target < 0, !p.writer.config.Transactional
	p.changed()
}

// Void says that a record went to another topic or partition than the chain's.
// Offsets of the whole source topic then have no translation, since one of another
// partition could pass that record. That lasts until a topic is made anew, or the
// partition is copied again from the chain's start.
func (p *Partition) Void() {
	if !p.chain.void {
		p.chain.void = true
		p.changed()
	}
}

// restart forgets all spans.
func (p *Partition) restart(at point) {
	c := &p.chain
	c.clearSpans(at.source)
	c.next, c.recopy, p.needsSnapshot = at, recopy{}, true
}

// changed follows every change to the chain.
func (p *Partition) changed() {
	w := p.writer
	p.markDirty()
	if size := len(p.chain.encoded); size != p.counted {
		if p.recount(); size > maxChainBytes {
			p.thin(maxChainBytes * 3 / 4)
		}
		if w.size > w.config.MaxBytes {
			w.shrink()
		}
	}
}

func (p *Partition) markDirty() {
	if !p.dirty {
		p.dirty, p.writer.dirty = true, append(p.writer.dirty, p)
	}
}

func (p *Partition) recount() {
	p.writer.size += len(p.chain.encoded) - p.counted
	p.counted = len(p.chain.encoded)
}

func (p *Partition) thin(limit int) {
	p.chain.thin(limit)
	p.needsSnapshot = true
	p.recount()
	p.markDirty()
}

// flush appends a segment, or a snapshot once the segments have cost as much as
// one. So the bytes written stay in proportion to what is new.
func (p *Partition) flush(records []Record) []Record {
	p.sequence++
	from := p.flushed
	p.dirty, p.flushed = false, len(p.chain.encoded)
	if !p.needsSnapshot && p.segments < maxSegments {
		segment := Record{p.key(firstSegmentSlot + p.segments), p.chain.value(p.sequence, false, from)}
		if p.segmentBytes += len(segment.Key) + len(segment.Value); p.segmentBytes <= p.flushed {
			p.segments++
			return append(records, segment)
		}
	}
	if p.writer.config.Transactional {
		records = append(records, p.claim())
	}
	slot := firstSnapshotSlot + uint16(p.snapshots%2)
	p.snapshots++
	p.needsSnapshot, p.segments, p.segmentBytes = false, 0, 0
	return append(records, Record{p.key(slot), p.chain.value(p.sequence, true, 0)})
}

func (p *Partition) claim() Record { return Record{p.key(claimSlot), []byte{version}} }

func (p *Partition) key(slot uint16) []byte {
	return keySuffix{p.writer.config.Owner, slot}.key(p.prefix)
}

package align

import "math/bits"

const (
	// longestTrial bounds the records that are compared to choose between two places.
	longestTrial = 1 << 16
	// smallIndex is the size up to which clearing a map costs less than making one.
	smallIndex = 256
)

// place is a record's offset, and how many records a search passed before it.
type place struct{ offset, passed int64 }

// agreement is a pair of equal records that a search found.
type agreement struct {
	source, target place
	// level, unless it is logEnds, is another such pair, as far ahead on both sides.
	level offsets
}

// search reads ahead in both logs at the same pace, until a record of one equals a
// record that it has passed in the other. If there is none, the places count the
// records passed, which for the source are only those before Position. It leaves
// the cursors where they were.
func (p *pass) search() (a agreement, found bool) {
	defer p.seek(p.position())
	p.sourceIDs, p.targetIDs = emptied(p.sourceIDs), emptied(p.targetIDs)
	a.level = logEnds
	for n := int64(0); p.err() == nil; n++ {
		s, t := p.source.peek(), p.target.peek()
		if s == nil && t == nil {
			break
		}
		var sourceID, targetID uint64
		if s != nil {
			sourceID = p.id(p.digest(s))
		}
		if t != nil {
			targetID = p.id(p.digest(t))
		}
		if s != nil && t != nil && sourceID == targetID && p.same(s, t) {
			a.level = offsets{s.Offset, t.Offset}
		}
		if earlier, ok := p.targetIDs[sourceID]; ok && s != nil {
			return agreement{place{s.Offset, n}, earlier, a.level}, true
		}
		if earlier, ok := p.sourceIDs[targetID]; ok && t != nil {
			return agreement{earlier, place{t.Offset, n}, a.level}, true
		}
		if a.level != logEnds {
			return agreement{place{s.Offset, n}, place{t.Offset, n}, logEnds}, true
		}
		if s != nil {
			if p.remember(p.sourceIDs, sourceID, place{s.Offset, n}); s.Offset < p.Position {
				a.source.passed++
			}
			p.source.pass()
		}
		if t != nil {
			p.remember(p.targetIDs, targetID, place{t.Offset, n})
			a.target.passed++
			p.target.pass()
		}
	}
	return a, false
}

func emptied(index map[uint64]place) map[uint64]place {
	if index == nil || len(index) > smallIndex {
		return map[uint64]place{}
	}
	clear(index)
	return index
}

// remember keeps every record within the window, and beyond it a thirty-second of
// that for each doubling of the distance. So an agreement is found at any distance,
// and a little late only if both logs have more than a window of unmatched records.
func (p *pass) remember(index map[uint64]place, id uint64, at place) {
	if distance := at.passed; distance >= int64(p.Window) {
		stride := int64(1) << max(bits.Len64(uint64(distance))-max(bits.Len(uint(p.Window))-5, 1), 0)
		if distance%stride != 0 {
			return
		}
	}
	if _, known := index[id]; !known {
		index[id] = at
	}
}

// nextAgreement returns where the logs agree again after a mismatch, or logEnds.
// Among identical records the nearest agreement may be by chance, so it is tried
// against the level one and the offset map's, and the one that holds longest wins.
func (p *pass) nextAgreement() offsets {
	s := p.source.peek()
	if s == nil {
		return logEnds
	}
	head := s.Offset
	a, found := p.search()
	if !found {
		return logEnds
	}
	best, rivals := offsets{a.source.offset, a.target.offset}, make([]offsets, 0, 2)
	if a.level != logEnds {
		rivals = append(rivals, a.level)
	}
	if p.Locate != nil {
		if target, mapped := p.Locate(head); mapped && target > p.target.position && best != (offsets{head, target}) {
			rivals = append(rivals, offsets{head, target})
		}
	}
	if len(rivals) == 0 {
		return best
	}
	defer p.seek(p.position())
	longest := p.trial(best)
	for _, rival := range rivals {
		if length := p.trial(rival); length > longest || length == longest && length > 0 && rival == a.level {
			best, longest = rival, length
		}
	}
	return best
}

// trial counts the records that match from a place on, and one more if both logs end there.
func (p *pass) trial(from offsets) (length int) {
	for p.seek(from); length < longestTrial; length++ {
		s, t := p.source.peek(), p.target.peek()
		if s == nil && t == nil {
			return length + 1
		}
		if s == nil || t == nil || !p.same(s, t) {
			break
		}
		p.source.pass()
		p.target.pass()
	}
	return length
}

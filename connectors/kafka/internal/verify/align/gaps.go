package align

import "slices"

const (
	// A pass reads the source this many more times, plus leastSearchBudget offsets,
	// to find what the copy's extra records are copies of.
	searchesOfSource  = 4
	leastSearchBudget = 1 << 20
	// firstLookBack is how many offsets such a search starts with.
	firstLookBack = 1 << 12
)

// stray is a record that matched none in step.
type stray struct {
	digest
	// rank is consecutive for the neighbours of one gap.
	rank      int64
	explained bool
}

// piece is all or part of one gap: the strays before these indexes, and after the previous piece's.
type piece struct {
	lacking, extra int
	// last says that no match follows.
	last bool
}

// unmatched queues about a window of strays, so that one search serves many gaps.
type unmatched struct {
	lacking, extra []stray // of the source and the target
	pieces         []piece
	ranks          offsets
	searchBudget   int64
}

// gap passes the records up to an agreement, or to logEnds, and queues them.
func (p *pass) gap(until offsets) {
	last := until == logEnds
	p.ranks.source++
	p.ranks.target++
	for {
		lacking, extra := len(p.lacking), len(p.extra)
		p.lacking = p.take(p.lacking, &p.source, until.source, &p.ranks.source)
		p.extra = p.take(p.extra, &p.target, until.target, &p.ranks.target)
		if len(p.lacking) == lacking && len(p.extra) == extra {
			return
		}
		p.pieces = append(p.pieces, piece{len(p.lacking), len(p.extra), last})
		p.surplus += int64(len(p.extra) - extra)
		for _, s := range p.lacking[lacking:] {
			if last && s.offset >= p.Position {
				p.uncopied++
			} else {
				p.surplus--
			}
		}
		if len(p.lacking)+len(p.extra) >= p.Window {
			if original := p.explain(); original != none {
				p.followReplay(original+1, until.target)
			}
		}
	}
}

func (p *pass) take(queue []stray, c *cursor, until int64, rank *int64) []stray {
	for range p.Window {
		r := c.peekBefore(until)
		if r == nil {
			break
		}
		queue = append(queue, stray{digest: p.digest(r), rank: *rank})
		*rank++
		c.pass()
	}
	return queue
}

// followReplay passes target records for as long as they repeat the source's from
// an offset on. That spares a long replay a search for each window.
func (p *pass) followReplay(from, until int64) {
	defer p.source.seek(p.source.position)
	for p.source.seek(from); ; p.ranks.target++ {
		s, t := p.source.peekBefore(p.reached), p.target.peekBefore(until)
		if s == nil || t == nil || !p.same(s, t) {
			return
		}
		p.add(Doubled, p.ranks.target, offsets{s.Offset, t.Offset}, 0)
		p.surplus++
		p.source.pass()
		p.target.pass()
	}
}

// explain gives each queued stray its kind, and empties the queue. If the last
// extra record is doubled, it returns the source offset of the original.
func (p *pass) explain() (lastOriginal int64) {
	p.findMoved()
	lastOriginal = p.findDoubled()
	var previous piece
	for _, piece := range p.pieces {
		p.pairUp(unexplained(p.lacking[previous.lacking:piece.lacking]), unexplained(p.extra[previous.extra:piece.extra]), piece.last)
		previous = piece
	}
	p.lacking, p.extra, p.pieces = p.lacking[:0], p.extra[:0], p.pieces[:0]
	return lastOriginal
}

func unexplained(strays []stray) []stray {
	return slices.DeleteFunc(strays, func(s stray) bool { return s.explained })
}

// findMoved explains records that the copy lacks in one place and has in another.
func (p *pass) findMoved() {
	if len(p.extra) == 0 {
		return
	}
	lacking := map[uint64][]int{}
	for i := range p.lacking {
		id := p.id(p.lacking[i].digest)
		lacking[id] = append(lacking[id], i)
	}
	for i := range p.extra {
		t := &p.extra[i]
		id := p.id(t.digest)
		if equal := lacking[id]; len(equal) > 0 {
			s := &p.lacking[equal[0]]
			differs := p.differences(s.digest, t.digest)
			if differs == 0 {
				differs = Order
			}
			p.add(Changed, t.rank, offsets{s.offset, t.offset}, differs)
			s.explained, t.explained, lacking[id] = true, true, equal[1:]
		}
	}
}

// findDoubled explains the extra records that equal one before the last match.
func (p *pass) findDoubled() (lastOriginal int64) {
	originals := map[uint64]int64{}
	for _, t := range p.extra {
		if !t.explained {
			originals[p.id(t.digest)] = none
		}
	}
	p.lookBack(originals)
	lastOriginal = none
	for i := range p.extra {
		if t := &p.extra[i]; !t.explained {
			if original, ok := originals[p.id(t.digest)]; ok && original != none {
				p.add(Doubled, t.rank, offsets{original, t.offset}, 0)
				if t.explained = true; i == len(p.extra)-1 {
					lastOriginal = original
				}
			}
		}
	}
	return lastOriginal
}

// lookBack fills in the source offsets of ids. It starts with the records just
// before the last match, since those are what a restarted connector copies again.
func (p *pass) lookBack(originals map[uint64]int64) {
	defer p.source.seek(p.source.position)
	wanted, until := len(originals), p.reached
	for length := int64(firstLookBack); wanted > 0 && until > p.SourceStart && p.err() == nil; length *= 2 {
		if p.searchBudget <= 0 {
			p.Unsearched = true
			return
		}
		from := max(until-length, p.SourceStart)
		p.source.seek(from)
		for s := p.source.peekBefore(until); s != nil && wanted > 0; s = p.source.peekBefore(until) {
			if id := p.id(p.digest(s)); originals[id] == none {
				originals[id] = s.Offset
				wanted--
			}
			p.source.pass()
		}
		p.searchBudget, until = p.searchBudget-(until-from), from
	}
}

// pairUp takes records that stand in each other's place for changed ones.
func (p *pass) pairUp(lacking, extra []stray, last bool) {
	for len(extra) > 0 {
		t := extra[0]
		passed := len(lacking) > 0 && (!last || lacking[0].offset < p.Position)
		switch {
		case len(lacking) > 0 && p.alike(lacking[0].digest, t.digest), passed && len(lacking) == len(extra):
			p.add(Changed, t.rank, offsets{lacking[0].offset, t.offset}, p.differences(lacking[0].digest, t.digest))
			lacking, extra = lacking[1:], extra[1:]
		case passed && len(lacking) > len(extra):
			p.add(Missing, lacking[0].rank, offsets{lacking[0].offset, none}, 0)
			lacking = lacking[1:]
		default:
			p.add(Foreign, t.rank, offsets{none, t.offset}, 0)
			if extra = extra[1:]; last {
				p.Trailing++
			}
		}
	}
	for _, s := range lacking {
		if !last || s.offset < p.Position {
			p.add(Missing, s.rank, offsets{s.offset, none}, 0)
		} else if s.offset < p.Goal {
			p.add(Pending, s.rank, offsets{s.offset, none}, 0)
		}
	}
}

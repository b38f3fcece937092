package align

import "math"

// pass is one reading of both logs, from one idea of where they begin to overlap.
type pass struct {
	*comparison
	tally
	unmatched

	// shift is how many records precede the overlap: the target's, or if negative, the source's.
	shift int64
	// overlap is where that is.
	overlap offsets
	// reached is the source offset after the last match.
	reached int64

	// firstMismatch is where the logs first disagree, and firstSurplus how many more
	// records the target has than the source before they agree again.
	firstMismatch offsets
	firstSurplus  int64
	// surplus is the same for all mismatches. It leaves out the uncopied, which are
	// the source's records after the last match and after Position.
	surplus, uncopied int64

	sourceIDs, targetIDs map[uint64]place // for search
}

var logEnds = offsets{math.MaxInt64, math.MaxInt64}

func (c *comparison) newPass() *pass {
	c.seek(c.from)
	p := &pass{comparison: c, firstMismatch: logEnds}
	p.searchBudget = searchesOfSource*max(c.Goal-c.SourceStart, 0) + leastSearchBudget
	return p
}

// run compares the logs from where the cursors are. It gives up, and returns false,
// if they disagree no later than they did in the pass to beat, which may be nil.
func (p *pass) run(toBeat *pass) bool {
	p.overlap = p.position()
	for p.err() == nil {
		p.matchInStep()
		at := p.position()
		if p.target.peek() == nil {
			p.gap(logEnds)
			break
		}
		if toBeat != nil && (at.source <= toBeat.firstMismatch.source || at.target <= toBeat.firstMismatch.target) {
			return false
		}
		until := p.nextAgreement()
		if p.gap(until); p.firstMismatch == logEnds {
			p.firstMismatch, p.firstSurplus = at, p.surplus
		}
		if until == logEnds {
			break
		}
	}
	p.explain()
	return true
}

// matchInStep passes records until the logs disagree or one ends.
func (p *pass) matchInStep() {
	for {
		if s := p.source.peekBatch(); s != nil {
			if t := p.target.peekBatch(); t != nil && s.SameRecords(t) {
				p.matched(offsets{s.FirstOffset, t.FirstOffset})
				p.matched(offsets{s.LastOffset, t.LastOffset})
				p.Matched += int64(s.Count)
				p.source.passBatch()
				p.target.passBatch()
				continue
			}
		}
		s, t := p.source.peek(), p.target.peek()
		if s == nil || t == nil || !p.same(s, t) {
			return
		}
		p.matched(offsets{s.Offset, t.Offset})
		p.Matched++
		p.source.pass()
		p.target.pass()
	}
}

// matched notes a pair of equal records, and holds the offset map against it.
func (p *pass) matched(at offsets) {
	p.reached = at.source + 1
	if p.Locate != nil && !p.MapWrong {
		target, mapped := p.Locate(at.source)
		p.MapWrong = mapped && target != at.target
	}
}

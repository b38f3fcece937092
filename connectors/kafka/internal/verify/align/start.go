package align

import (
	"math"
	"slices"
)

// sampled is how many of a log's first records tell whether it repeats itself.
const sampled = 256

// bestPass compares the logs record by record. If one may start before the other,
// they are taken to overlap from their first equal records. That can be by chance
// in a log that repeats itself, so there the starts that would explain a mismatch
// are tried too, and the offset map's.
func (c *comparison) bestPass() *pass {
	best := c.newPass()
	if c.from == (offsets{}) && !c.StartsLate {
		best.run(nil)
		return best
	}
	best.skipToFirstAgreement()
	best.run(nil)
	if best.Faults() == 0 && !best.MapWrong || c.err() != nil || !c.repeats(best.overlap) {
		return best
	}
	first := best
	tried := []int64{first.shift}
	try := func(shift int64, winsTies bool) {
		if slices.Contains(tried, shift) {
			return
		}
		tried = append(tried, shift)
		p := c.newPass()
		if p.skipHead(shift); p.run(first) && p.Matched > 0 && (p.Faults() < best.Faults() || winsTies && p.Faults() == best.Faults()) {
			best = p
		}
	}
	if shift, mapped := c.mappedShift(); mapped {
		try(shift, true)
	}
	for _, surplus := range []int64{first.firstSurplus, first.surplus, first.surplus - first.uncopied} {
		if best.Faults() > 0 {
			try(first.shift+surplus, false)
		}
	}
	return best
}

func (p *pass) skipToFirstAgreement() {
	a, _ := p.search()
	p.skipHead(a.target.passed - a.source.passed)
	// Both logs may have records left before the agreement. Either the copy has changed
	// them, or it lacks the source's and its own have expired from the source.
	if s, t := p.source.peek(), p.target.peek(); s != nil && t != nil && p.shift >= 0 && !p.alike(p.digest(s), p.digest(t)) {
		p.skipHead(min(a.source.passed, a.target.passed))
	}
}

// skipHead passes records that precede the other log: the target's, or if count is
// negative, the source's. There are at most as many as that log has lost offsets.
func (p *pass) skipHead(count int64) {
	for ; count > 0 && p.shift < p.from.source; count-- {
		t := p.target.peek()
		if t == nil {
			return
		}
		if !p.byKey() {
			p.add(SourceExpired, p.shift, offsets{none, t.Offset}, 0)
		}
		p.shift++
		p.target.pass()
	}
	for ; count < 0 && (-p.shift < p.from.target || p.StartsLate); count++ {
		s := p.source.peek()
		if s == nil {
			return
		}
		if !p.byKey() {
			p.add(p.headKind(s.Offset, s.Timestamp), -p.shift, offsets{s.Offset, none}, 0)
		}
		p.shift--
		p.source.pass()
	}
}

// wasCopiedTo returns the offset map's target offset for a source record, or none.
func (c *comparison) wasCopiedTo(source int64) int64 {
	if c.Locate != nil {
		if target, mapped := c.Locate(source); mapped {
			return target
		}
	}
	return none
}

// headKind explains a source record that precedes all that the copy has.
func (c *comparison) headKind(offset, timestamp int64) Kind {
	switch {
	case c.TargetStart == 0 && c.StartsLate && c.wasCopiedTo(offset) == none:
		return Skipped
	case c.TargetStart == 0:
		return Missing
	case timestamp >= 0 && timestamp < c.ExpiredBefore:
		return TargetExpired
	default:
		return Trimmed
	}
}

// repeats reports whether identical records are common where the logs begin. If
// they are not, a second agreement there is a doubled record.
func (c *comparison) repeats(overlap offsets) bool {
	c.source.seek(c.from.source)
	if records, repeated := c.countRepeats(&c.source); repeated > records/8 {
		return true
	}
	// The source may have too few left to show it. One replay repeats half of the copy at most.
	return slices.ContainsFunc([]int64{overlap.target, c.from.target}, func(from int64) bool {
		c.target.seek(from)
		records, repeated := c.countRepeats(&c.target)
		return repeated > records/2
	})
}

func (c *comparison) countRepeats(log *cursor) (records, repeated int) {
	ids := map[uint64]bool{}
	for r := log.peek(); r != nil && records < sampled; r = log.peek() {
		ids[c.id(c.digest(r))] = true
		records++
		log.pass()
	}
	return records, records - len(ids)
}

// mappedShift returns the shift at which the offset map has the logs overlap.
func (c *comparison) mappedShift() (shift int64, mapped bool) {
	c.seek(c.from)
	target := int64(math.MinInt64)
	for s := c.source.peek(); s != nil; s = c.source.peek() {
		if target = c.wasCopiedTo(s.Offset); target >= c.from.target || target == none && !c.StartsLate {
			break
		}
		shift--
		c.source.pass()
	}
	for c.target.peekBefore(target) != nil {
		shift++
		c.target.pass()
	}
	return shift, target >= c.from.target
}

// Package offsetmap records where the records of a source partition lie in their
// copy, and translates offsets by that. It does no I/O.
//
// A copying task feeds a [Writer], which gives it records for a compacted topic.
// A [Map] is built from that topic, and has a [Chain] for each partition.
//
// A translation never skips, because of three rules:
//   - A task claims a partition before it copies. Only the records of the latest
//     claim count, so the late copies of a task that was replaced are not used.
//   - A task stores a source offset only once it has seen its records count.
//   - A record holds a whole chain, or extends the one just before it. So whatever
//     compaction has removed, a reader has a chain that a writer once had.
package offsetmap

import (
	"iter"
	"slices"
)

// Kind says what is known of a [Span].
type Kind uint8

// Every kind but Copied is a hole: its copies lie somewhere from Target on.
const (
	// Copied offsets lie one after another from Target on.
	Copied Kind = iota
	// Unmapped offsets were passed while no map was written, as in Java's turn.
	Unmapped
	// Unplaced offsets were written, but the broker did not say where.
	Unplaced
	// Thinned offsets were mapped, until the map reached its size limit.
	Thinned
)

// Span says where the source offsets from From up to To were copied.
type Span struct {
	From, To, Target int64
	Kind             Kind
	// afterOthers says that the target offsets between the span before and this
	// one hold records, and not only markers and aborted ones.
	afterOthers bool
}

// point is an offset on each side.
type point struct{ source, target int64 }

func (s Span) end() point {
	if s.Kind == Copied {
		return point{s.To, s.Target + s.To - s.From}
	}
	return point{s.To, s.Target}
}

// Chain is the map of one source partition. Its spans rise on both sides. A nil
// Chain knows nothing.
type Chain struct {
	sourceID, targetID string
	start              int64
	// next has the source offset to be copied next, and a target offset that no
	// later copy lies below.
	next point

	// encoded has all spans but the last, at about two bytes each. It is only ever
	// appended to, so that copies of a Chain can share it.
	encoded    []byte
	encodedEnd point
	last       Span // empty if there is no span

	unplaced bool // next.target may lie before copies of earlier records
	others   bool // the afterOthers of the next span
	void     bool // see Partition.Void
	recopy   recopy

	unreadable error
}

// recopy describes source offsets that were mapped, and are being copied again.
// The stored offset may yet jump to until, if the task that got there stores it
// late. So their new copies count only once they are all there.
type recopy struct {
	from, until int64
	target      int64 // where the earlier copies begin
}

// Start returns the first source offset that the chain covers.
func (c *Chain) Start() int64 {
	if c == nil {
		return 0
	}
	return c.start
}

// End returns the source offset that the copy has reached.
func (c *Chain) End() int64 {
	if c == nil {
		return 0
	}
	return c.next.source
}

// Describes reports whether the chain is about the topics with these ids. An id
// that is not known, "", matches any.
func (c *Chain) Describes(sourceID, targetID string) bool {
	return c != nil && c.unreadable == nil && !differ(c.sourceID, sourceID) && !differ(c.targetID, targetID)
}

func differ(a, b string) bool { return a != b && a != "" && b != "" }

// Spans yields the spans in order. An offset between Start and End that is in no
// span was not copied: it is a marker, or was aborted, filtered or removed.
func (c *Chain) Spans() iter.Seq[Span] {
	return func(yield func(Span) bool) {
		if c == nil {
			return
		}
		d, after := decoder{rest: c.encoded}, point{source: c.start}
		for len(d.rest) > 0 {
			s := d.span(after)
			if after = s.end(); !yield(s) {
				return
			}
		}
		if c.hasSpans() {
			yield(c.last)
		}
	}
}

func (c *Chain) hasSpans() bool { return c.last.To > c.last.From }

func (c *Chain) spansEnd() point {
	if c.hasSpans() {
		return c.last.end()
	}
	return c.encodedEnd
}

func (c *Chain) isRecopying() bool { return c.next.source < c.recopy.until }

// clone returns a Chain that later changes to either do not affect.
func (c *Chain) clone() *Chain {
	clone := *c
	clone.encoded = slices.Clip(c.encoded)
	return &clone
}

// push adds a span that lies at or after spansEnd.
func (c *Chain) push(s Span) {
	if c.hasSpans() {
		c.encoded, c.encodedEnd = appendSpan(c.encoded, c.encodedEnd, c.last), c.last.end()
	}
	c.last = s
}

func (c *Chain) clearSpans(start int64) {
	c.start, c.encoded, c.encodedEnd, c.last = start, nil, point{source: start}, Span{}
}

// cut drops what is known of the source offsets from at on.
func (c *Chain) cut(at int64) {
	old := *c
	c.clearSpans(min(c.start, at))
	for s := range old.Spans() {
		if s.From >= at {
			break
		}
		s.To = min(s.To, at)
		c.push(s)
	}
	c.next.source, c.others = at, true
}

// resume moves the chain to where a task starts: its stored offset, and the
// target's end.
func (c *Chain) resume(at point) {
	switch mapped := c.spansEnd().source; {
	case at.source < mapped:
		again := recopy{from: at.source, until: mapped}
		if at.source >= c.start {
			again.target = c.find(at.source).offset
		}
		if old := c.recopy; c.isRecopying() {
			again = recopy{min(again.from, old.from), max(again.until, old.until), min(again.target, old.target)}
		}
		c.cut(at.source)
		c.recopy = again
	case at.source > c.next.source:
		if c.isRecopying() { // nobody is known to have finished it, so the earlier copies must do
			c.cut(c.recopy.from)
			c.next.target = max(c.recopy.target, c.spansEnd().target)
		}
		c.push(Span{From: c.next.source, To: at.source, Target: c.next.target, Kind: Unmapped})
	default:
		if c.isRecopying() {
			c.recopy.from = min(c.recopy.from, at.source)
		} else {
			c.recopy = recopy{}
		}
		// What was written since, by a task that crashed or by producers that have moved
		// to the target, is still ahead of a group that has read all that is mapped.
		if !c.unplaced {
			at.target = c.next.target
		}
	}
	c.next, c.unplaced = at, false
}

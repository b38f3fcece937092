package offsetmap

import "fmt"

// Quality says how far a [Translation] can be trusted. None of them skips a record.
type Quality uint8

const (
	// Inexact offsets are early, by an amount that is not known.
	Inexact Quality = iota
	// NotYet offsets are early until the copy reaches the group.
	NotYet
	// Exact offsets lead to the very record that the group would read next.
	Exact
)

// String returns the quality in users' words.
func (q Quality) String() string { return [...]string{"inexact", "not yet", "exact"}[q] }

// Logs describes a source partition and its copy as they are now. List the ends
// after reading the map and the offsets to translate.
type Logs struct {
	// SourceID and TargetID are the topics' ids, or "" if not known.
	SourceID, TargetID string
	// SourceStart and SourceEnd are the log start and high watermark, or -1 if not known.
	SourceStart, SourceEnd int64
	// TargetStart and TargetEnd are the log start and high watermark.
	TargetStart, TargetEnd int64
}

// Translation is where a group goes on in the target.
type Translation struct {
	// Offset is -1 if the map has no answer.
	Offset  int64
	Quality Quality
	// Reason says why the offset is not exact.
	Reason string
	// Limit is an offset that no safe answer from elsewhere can exceed, or -1 if
	// none is known.
	Limit int64
	// Doubled counts the records known to lie after Offset that are second copies,
	// as after a crash, or that others wrote. The group reads them too.
	Doubled int64
}

var holeReasons = [...]string{
	Unmapped: "source offsets %d to %d were passed while no offset map was written: another program copied them, " +
		"the connector could not write the map, or its offsets were changed",
	Unplaced: "the target did not say where it put source offsets %d to %d",
	Thinned:  "the offset map dropped the detail of source offsets %d to %d to stay within offset.map.max.bytes",
}

// IsVoid reports whether a transform has moved records of the chain's topic. Then
// no translation is safe, from this map or from anywhere else.
func (c *Chain) IsVoid() bool { return c != nil && c.void }

// Translate returns where a group goes on that would next read source offset g.
func (c *Chain) Translate(g int64, logs Logs) Translation {
	switch {
	case c == nil:
		return noAnswer("the offset map has nothing on this partition")
	case c.unreadable != nil:
		return noAnswer(c.unreadable.Error())
	case differ(c.sourceID, logs.SourceID):
		return noAnswer("the source topic was deleted and made anew since the offset map was written")
	case differ(c.targetID, logs.TargetID):
		return noAnswer("the target topic was deleted and made anew since the offset map was written")
	case c.void:
		return noAnswer("a transform moved records of this topic to another topic or partition, so no offset stands for the group's")
	case c.next.target > logs.TargetEnd:
		return noAnswer(fmt.Sprintf("the target partition ends at %d, but was %d long when the offset map was written: it was truncated",
			logs.TargetEnd, c.next.target))
	}
	t := c.translate(g, logs)
	if t.Quality != Exact && g < logs.SourceStart { // the source would give the group its first record too
		if first := c.translate(logs.SourceStart, logs); first.Quality == Exact {
			return first
		}
	}
	return t
}

func noAnswer(reason string) Translation { return Translation{Offset: -1, Limit: -1, Reason: reason} }

func (c *Chain) translate(g int64, logs Logs) Translation {
	at := c.find(g)
	t := Translation{Offset: at.offset, Limit: at.limit, Doubled: at.doubled}
	// A source that ends below what is to be copied again was truncated.
	drained := logs.SourceEnd >= 0 && c.next.source >= logs.SourceEnd
	switch {
	case g < c.start:
		t.Offset, t.Doubled = logs.TargetStart, 0
		t.Reason = fmt.Sprintf("the offset map begins at source offset %d: earlier records were copied without it, or not at all", c.start)
	case c.isRecopying() && !drained && at.offset > c.recopy.target:
		t.Offset, t.Limit, t.Doubled, t.Quality = c.recopy.target, c.recopy.target, 0, NotYet
		t.Reason = fmt.Sprintf("source offsets %d to %d are being copied again, after a restart or a change of offsets", c.recopy.from, c.recopy.until-1)
	case at.span.Kind != Copied:
		t.Reason = fmt.Sprintf(holeReasons[at.span.Kind], at.span.From, at.span.To-1)
	case logs.SourceEnd >= 0 && g > logs.SourceEnd:
		t.Reason = fmt.Sprintf("the group's offset is past the source partition's end, %d", logs.SourceEnd)
	case g > c.next.source:
		t.Quality, t.Reason = NotYet, fmt.Sprintf("the copy is mapped only up to source offset %d so far", c.next.source)
	case at.pastSpans && c.unplaced:
		t.Reason = "it is not known where the target put the last records that were copied"
	default:
		t.Quality = Exact
	}
	if t.Offset < logs.TargetStart {
		if t.Quality == Exact && (!at.pastSpans || !drained) {
			t.Quality, t.Reason = Inexact, fmt.Sprintf("the target has deleted its offsets below %d, and the group would go on at %d", logs.TargetStart, t.Offset)
		}
		t.Offset, t.Doubled = logs.TargetStart, 0
	}
	if t.Limit >= 0 {
		t.Limit = max(t.Limit, t.Offset)
	}
	return t
}

// place is where a source offset falls in a chain.
type place struct {
	span                   Span // the first that ends after the offset
	pastSpans              bool // there is none
	offset, limit, doubled int64
}

func (c *Chain) find(g int64) place {
	at := place{pastSpans: true, offset: c.next.target, limit: -1}
	var before Span
	for s := range c.Spans() {
		if s.To <= g {
			continue
		}
		switch {
		case at.pastSpans:
			at.span, at.pastSpans, at.offset = s, false, s.Target
			if s.Kind == Copied {
				at.offset += max(g-s.From, 0)
			}
		case c.isRecopying() && s.From >= c.recopy.from: // the earlier copies may remain the only ones
		case before.Kind == Copied && s.afterOthers:
			at.doubled += s.Target - before.end().target
		}
		if at.limit < 0 && s.Kind == Copied {
			at.limit = max(s.Target, at.offset)
		}
		before = s
	}
	if !at.pastSpans && before.Kind == Copied && c.others && !c.isRecopying() {
		at.doubled += c.next.target - before.end().target
	}
	return at
}

package groups

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/connectors/kafka/internal/offsetmap"
)

// partitionCopy is all that is known of one source partition and its copy.
type partitionCopy struct {
	source, target partitionLog
	chain          *offsetmap.Chain // nil if the offset map has none
	syncs          partitionSyncs
	// unreadable says why the offset map or the offset syncs could not be read.
	unreadable error
	// mapAbandoned says that the copy has gone on without writing the map, as Java does.
	mapAbandoned bool
	// oldestUsed is the oldest sync that a translation may rest on, or nil.
	oldestUsed *offsetPair
}

// translate finds a source offset on the target.
func (c *partitionCopy) translate(offset int64) Translation {
	switch {
	case c.target.err != nil:
		return untranslated(c.target.problem("target"))
	case c.source.err != nil:
		return untranslated(c.source.problem("source"))
	case c.source.known && offset > c.source.end:
		return untranslated(fmt.Sprintf("the offset is beyond the source's end, %d", c.source.end))
	case c.chain.IsVoid(): // transforms send records elsewhere, so syncs would mislead too
		return untranslated(c.byMap(offset).Why)
	}
	t := c.bestAnswer(offset)
	if t.Offset == None || t.Exact && t.Offset >= c.target.start {
		return t
	}
	if t.Offset < c.target.start {
		// Out of range, the consumer would follow auto.offset.reset, perhaps to the end.
		t.Offset, t.Limit = c.target.start, max(t.Limit, c.target.start)
		if t.Exact {
			t.Exact, t.Why = false, "the target has already deleted records that the group has yet to read"
		}
	}
	// A group that the source's retention has overtaken reads its first record next.
	if c.source.known && offset < c.source.start {
		if first := c.bestAnswer(c.source.start); first.Exact && first.Offset == t.Offset {
			return first
		}
	}
	return t
}

// bestAnswer returns the latest offset that is known to be safe.
func (c *partitionCopy) bestAnswer(offset int64) Translation {
	t := c.byMap(offset)
	if !c.needsSyncs(t) {
		return t
	}
	t.Pending = false
	if synced := c.bySyncs(offset); synced.Offset != None && synced.Offset >= t.Offset && synced.Offset <= t.Limit {
		if synced.Exact {
			return synced
		}
		t.Offset, t.Limit, t.Why = synced.Offset, min(t.Limit, synced.Limit), cmp.Or(t.Why, synced.Why)
	} else if synced.Offset == None {
		t.Limit, t.Why = min(t.Limit, synced.Limit), cmp.Or(t.Why, synced.Why)
	}
	if t.Limit = max(t.Limit, t.Offset); t.Offset != None {
		return t
	}
	return c.fromTheStart(offset, t)
}

// needsSyncs reports whether syncs may improve on the map's answer. While the map is
// being written they may not run ahead of it: it is fenced and they are not, so a
// replaced task's late sync could point past records that its successor has copied.
func (c *partitionCopy) needsSyncs(byMap Translation) bool {
	return !byMap.Exact && (!byMap.Pending || c.mapAbandoned)
}

// isMapAbandoned looks for a sync beyond the map that the map has had time to reach.
func (c *partitionCopy) isMapAbandoned(now time.Time) bool {
	if c.chain == nil {
		return false
	}
	beyond := c.syncs.pairs[c.syncs.countUpTo(c.chain.End()-1):]
	return len(beyond) > 0 && now.Sub(time.UnixMilli(beyond[0].unixMilli)) > longestPending
}

// fromTheStart answers with the start of the target's log, which never skips,
// unless nothing shows that the log is a copy.
func (c *partitionCopy) fromTheStart(offset int64, t Translation) Translation {
	switch {
	case c.source.known && c.target.isEmpty() && offset <= c.source.start && (c.target.end == 0 || c.source.isEmpty()):
		return exactly(c.target.end)
	case t.Why != "":
		if t.Offset = c.target.start; c.chain != nil && !c.chain.Describes("", c.target.topicID) {
			t.Limit = t.Offset // earlier checkpoints may be of the deleted topic too
		}
	case c.target.end == 0:
		t.Offset, t.Pending, t.Why = 0, true, "nothing has been copied yet"
	case c.unreadable != nil:
		t.Why = c.unreadable.Error()
	default:
		t.Why = "neither the offset map nor an offset sync covers the partition"
	}
	return t
}

// bySyncs is MirrorMaker's rule. Any record after the one that a sync names may
// have been dropped, so it never counts on from there.
func (c *partitionCopy) bySyncs(offset int64) Translation {
	t, pairs := Translation{Offset: None, Limit: c.target.end}, c.syncs.pairs
	if len(pairs) == 0 {
		return t
	}
	next := c.syncs.countUpTo(offset)
	if next < len(pairs) {
		t.Limit = min(t.Limit, pairs[next].downstream)
	}
	if next == 0 {
		t.Why = "the offset is older than the oldest offset sync"
		return t
	}
	pair := pairs[next-1]
	if offset-pair.upstream <= 1 {
		return exactly(pair.downstream + offset - pair.upstream)
	}
	t.Offset, t.Why = pair.downstream+1, "only offset syncs cover it, and they are sparse"
	if c.unreadable != nil {
		t.Why += "; " + c.unreadable.Error()
	}
	// Counting on gives too much if records were dropped, and too little only if
	// others wrote to the target, so a later offset cannot be trusted.
	t.Limit = min(t.Limit, pair.downstream+min(offset-pair.upstream, math.MaxInt64-pair.downstream))
	return t
}

// noteSyncFor records which sync the translation of an offset may need.
func (c *partitionCopy) noteSyncFor(offset int64) {
	if len(c.syncs.pairs) == 0 || !c.target.known || !c.needsSyncs(c.byMap(offset)) {
		return
	}
	pair := c.syncs.pairs[max(c.syncs.countUpTo(offset)-1, 0)]
	if c.oldestUsed == nil || pair.upstream < c.oldestUsed.upstream {
		c.oldestUsed = &pair
	}
}

// countUpTo returns how many syncs are at or before a source offset.
func (s partitionSyncs) countUpTo(offset int64) int {
	i, found := slices.BinarySearchFunc(s.pairs, offset, func(p offsetPair, offset int64) int { return cmp.Compare(p.upstream, offset) })
	if found {
		return i + 1
	}
	return i
}

func exactly(offset int64) Translation {
	return Translation{Offset: offset, Exact: true, Limit: offset}
}

func untranslated(why string) Translation {
	return Translation{Offset: None, Why: why, Limit: math.MaxInt64}
}

package align

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

// lastRecords are one key's last records on both sides, before the overlap.
type lastRecords struct{ source, target lastRecord }

// lastRecord is a digest without its key. Its offset is none if there is no record.
type lastRecord struct {
	offset, time   int64
	value, headers uint64
}

func (r lastRecord) digest() digest {
	return digest{offset: r.offset, time: r.time, value: r.value, headers: r.headers}
}

// keyShare has the keys whose hashes lie from first to last, both included. It
// lowers last to stay within its limit.
type keyShare struct {
	first, last uint64
	limit       int
	keys        map[uint64]lastRecords
}

// compareKeys judges what precedes the overlap by each key's last record, which
// compaction keeps unless it is a tombstone. It reads the logs once for each share
// of the keys.
func (c *comparison) compareKeys(p *pass) error {
	c.source.intactFrom, c.target.intactFrom = math.MaxInt64, math.MaxInt64
	p.ByKey = true
	share := keyShare{last: math.MaxUint64, limit: c.Keys, keys: map[uint64]lastRecords{}}
	firstMatch := p.overlap
	for {
		c.seek(offsets{c.SourceStart, c.TargetStart})
		c.collect(&share, &c.source, p.overlap.source, func(k *lastRecords) *lastRecord { return &k.source })
		c.collect(&share, &c.target, p.overlap.target, func(k *lastRecords) *lastRecord { return &k.target })
		c.forgetRest(&share, &c.target)
		// A record that was written meanwhile may have had an earlier one removed.
		if c.ExtendSource != nil && c.err() == nil {
			if err := c.ExtendSource(); err != nil {
				return err
			}
		}
		if c.forgetRest(&share, &c.source); c.err() != nil {
			return c.err()
		}
		p.judgeKeys(slices.AppendSeq(make([]lastRecords, 0, len(share.keys)), maps.Values(share.keys)), &firstMatch)
		if share.last == math.MaxUint64 {
			return nil
		}
		width := share.last - share.first
		share.first = share.last + 1
		share.last = share.first + min(width, math.MaxUint64-share.first)
		clear(share.keys)
	}
}

// collect notes each key's last record before until.
func (c *comparison) collect(share *keyShare, log *cursor, until int64, side func(*lastRecords) *lastRecord) {
	var k lastRecords // here, so that it is allocated once
	for r := log.peekBefore(until); r != nil; r = log.peekBefore(until) {
		if key := c.hash(r.Key); r.Key != nil && share.first <= key && key <= share.last {
			var known bool
			if k, known = share.keys[key]; !known {
				k.source.offset, k.target.offset = none, none
			}
			d := c.digest(r)
			*side(&k) = lastRecord{d.offset, d.time, d.value, d.headers}
			for share.keys[key] = k; len(share.keys) > share.limit; {
				share.last -= (share.last-share.first)/4 + 1
				maps.DeleteFunc(share.keys, func(key uint64, _ lastRecords) bool { return key > share.last })
			}
		}
		log.pass()
	}
}

// forgetRest drops the keys that occur again, where records are compared one by one.
func (c *comparison) forgetRest(share *keyShare, log *cursor) {
	for r := log.peek(); r != nil && len(share.keys) > 0; r = log.peek() {
		delete(share.keys, c.hash(r.Key))
		log.pass()
	}
}

// judgeKeys counts one share of the keys. Before firstMatch, which it lowers, a log
// may have lost a key to trimming.
func (p *pass) judgeKeys(keys []lastRecords, firstMatch *offsets) {
	slices.SortFunc(keys, func(a, b lastRecords) int {
		return cmp.Or(cmp.Compare(a.source.offset, b.source.offset), cmp.Compare(a.target.offset, b.target.offset))
	})
	matches := func(k lastRecords) bool {
		return k.source.offset != none && k.target.offset != none && p.differences(k.source.digest(), k.target.digest()) == 0
	}
	if i := slices.IndexFunc(keys, matches); i >= 0 {
		*firstMatch = offsets{min(firstMatch.source, keys[i].source.offset), min(firstMatch.target, keys[i].target.offset)}
	}
	p.endFindings()
	passed, previous := max(p.reached, p.Position), int64(none)
	for _, k := range keys {
		s, t := k.source, k.target
		at, sourceOnly := offsets{s.offset, t.offset}, offsets{s.offset, none}
		switch {
		case matches(k):
			if s.offset < passed && t.offset < previous {
				p.add(Changed, s.offset, at, Order)
			} else {
				p.Matched++
			}
			previous = t.offset
		case s.offset == none && t.value == nullHash, t.offset == none && s.value == nullHash: // deleted on both sides
		case s.offset == none && p.SourceStart > 0 && t.offset < firstMatch.target:
			p.add(SourceExpired, t.offset, at, 0)
		case s.offset == none:
			p.add(Foreign, t.offset, at, 0)
		case s.offset >= passed:
			if s.offset < p.Goal {
				p.add(Pending, s.offset, sourceOnly, 0)
			}
		case t.offset == none && s.offset < firstMatch.source:
			p.add(p.headKind(s.offset, s.time), s.offset, sourceOnly, 0)
		case t.offset == none, t.time < s.time && t.value != s.value && !p.IgnoreTime: // the copy has at most an earlier value
			p.add(Missing, s.offset, sourceOnly, 0)
		default:
			p.add(Changed, s.offset, at, p.differences(s.digest(), t.digest()))
		}
	}
}

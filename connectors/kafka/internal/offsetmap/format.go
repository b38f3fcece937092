package offsetmap

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// version is the first byte of every key and value. docs/offset-translation.md
// has the layout.
const version = 1

// A writer reuses a few keys for each partition, told apart by their slot, so that
// compaction removes what is outdated without tombstones.
const (
	claimSlot = 0
	// Snapshots take slots 1 and 2 in turn. One that comes too late to count
	// must not have compaction remove the one that does.
	firstSnapshotSlot = 1
	firstSegmentSlot  = 3

	keySuffixBytes = 8 + 2 // the owner and the slot
)

var errDamaged = errors.New("it is damaged, or is no offset map record")

// ID names one partition of one copy.
type ID struct {
	Connector   string
	Topic       string // on the source
	Partition   int32
	TargetTopic string
}

// Record is a record of the map's topic. A nil Value makes it a tombstone.
type Record struct{ Key, Value []byte }

// keySuffix tells the records of one [ID] apart.
type keySuffix struct {
	owner uint64
	slot  uint16
}

func (id ID) keyPrefix() string {
	b := appendText(appendText([]byte{version}, id.Connector), id.Topic)
	return string(appendText(appendNumbers(b, int64(id.Partition)), id.TargetTopic))
}

func (s keySuffix) key(prefix string) []byte {
	b := append(make([]byte, 0, len(prefix)+keySuffixBytes), prefix...)
	return binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint64(b, s.owner), s.slot)
}

func splitKey(key []byte) (prefix []byte, suffix keySuffix, err error) {
	if err := checkVersion(key); err != nil {
		return nil, suffix, err
	}
	n := len(key) - keySuffixBytes
	if n < 1 {
		return nil, suffix, errDamaged
	}
	return key[:n], keySuffix{binary.BigEndian.Uint64(key[n:]), binary.BigEndian.Uint16(key[n+8:])}, nil
}

func parseID(prefix []byte) (ID, error) {
	d := decoder{rest: prefix[1:]}
	id := ID{Connector: d.text(), Topic: d.text(), Partition: int32(d.number()), TargetTopic: d.text()}
	if d.failed || id.Partition < 0 || id.keyPrefix() != string(prefix) {
		return ID{}, errDamaged
	}
	return id, nil
}

func checkVersion(b []byte) error {
	switch {
	case len(b) == 0:
		return errDamaged
	case b[0] != version:
		return fmt.Errorf("it has format version %d, and this Penstock reads only version %d: upgrade it, "+
			"or give the map a topic that nothing else writes to", b[0], version)
	}
	return nil
}

const (
	unplacedFlag = 1 << iota
	othersFlag
	recopyFlag
	voidFlag
	allFlags = 1<<iota - 1
)

// value encodes a snapshot of c, or else a segment: the spans from byte from of
// the encoded ones on. Either ends with the last span, which may still grow.
func (c *Chain) value(sequence int64, snapshot bool, from int) []byte {
	const headerBytes = 48
	b := append(make([]byte, 0, headerBytes+len(c.encoded)-from), version)
	b = appendNumbers(b, sequence, c.next.source, c.next.target)
	b = append(b, bitIf(c.unplaced, unplacedFlag)|bitIf(c.others, othersFlag)|bitIf(c.isRecopying(), recopyFlag)|bitIf(c.void, voidFlag))
	if c.isRecopying() {
		b = appendNumbers(b, c.recopy.from, c.recopy.until, c.recopy.target)
	}
	if snapshot {
		b = appendNumbers(appendText(appendText(b, c.sourceID), c.targetID), c.start)
	}
	if b = append(b, c.encoded[from:]...); c.hasSpans() {
		b = appendSpan(b, c.encodedEnd, c.last)
	}
	return b
}

func bitIf(set bool, bit byte) byte {
	if set {
		return bit
	}
	return 0
}

// splitValue returns a snapshot's or segment's sequence number, and the rest of it.
func splitValue(value []byte) (sequence int64, body []byte, err error) {
	if err := checkVersion(value); err != nil {
		return 0, nil, err
	}
	d := decoder{rest: value[1:]}
	if sequence = d.number(); d.failed || sequence == 0 {
		return 0, nil, errDamaged
	}
	return sequence, d.rest, nil
}

// extended returns c after a snapshot or segment.
func (c Chain) extended(body []byte, snapshot bool) (Chain, error) {
	d := decoder{rest: body}
	c.next = point{d.number(), d.number()}
	flags := d.byte()
	c.unplaced, c.others, c.void, c.recopy = flags&unplacedFlag != 0, flags&othersFlag != 0, flags&voidFlag != 0, recopy{}
	if flags&recopyFlag != 0 {
		c.recopy = recopy{d.number(), d.number(), d.number()}
	}
	if snapshot {
		c.sourceID, c.targetID, c.unreadable = d.text(), d.text(), nil
		c.clearSpans(d.number())
	}
	for c.last = (Span{}); len(d.rest) > 0; {
		if s := d.span(c.spansEnd()); !d.failed {
			c.push(s)
		}
	}
	end, r := c.spansEnd(), c.recopy
	if d.failed || flags&^allFlags != 0 || end.source > c.next.source || end.target > c.next.target ||
		c.isRecopying() && (r.from < c.start || r.from > c.next.source || r.target > c.next.target) {
		return Chain{}, errDamaged
	}
	return c, nil
}

// A span's first byte has its kind and afterOthers, and its distance from the span
// before on each side. A distance of longGap or more follows as a number.
const (
	kindMask       = 0b11
	afterOthersBit = 1 << 2
	sourceGapShift = 3
	targetGapShift = 5
	longGap        = 0b11
	unusedBit      = 1 << 7
)

func appendSpan(b []byte, after point, s Span) []byte {
	source, target := s.From-after.source, s.Target-after.target
	b = append(b, byte(s.Kind)|bitIf(s.afterOthers, afterOthersBit)|
		byte(min(source, longGap))<<sourceGapShift|byte(min(target, longGap))<<targetGapShift)
	if source >= longGap {
		b = appendNumbers(b, source)
	}
	if target >= longGap {
		b = appendNumbers(b, target)
	}
	return appendNumbers(b, s.To-s.From)
}

func appendNumbers(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, uint64(n))
	}
	return b
}

func appendText(b []byte, s string) []byte { return append(appendNumbers(b, int64(len(s))), s...) }

// decoder reads a key or value. After a fault it has nothing left, and gives zeros.
type decoder struct {
	rest   []byte
	failed bool
}

func (d *decoder) fail() { d.rest, d.failed = nil, true }

func (d *decoder) byte() byte {
	if len(d.rest) == 0 {
		d.fail()
		return 0
	}
	b := d.rest[0]
	d.rest = d.rest[1:]
	return b
}

func (d *decoder) number() int64 {
	n, size := binary.Uvarint(d.rest)
	if size <= 0 || n > math.MaxInt64 {
		d.fail()
		return 0
	}
	d.rest = d.rest[size:]
	return int64(n)
}

func (d *decoder) text() string {
	n := d.number()
	if n > int64(len(d.rest)) {
		d.fail()
		return ""
	}
	s := string(d.rest[:n])
	d.rest = d.rest[n:]
	return s
}

func (d *decoder) span(after point) Span {
	head := d.byte()
	s := Span{Kind: Kind(head & kindMask), afterOthers: head&afterOthersBit != 0}
	s.From = after.source + d.gap(head>>sourceGapShift)
	s.Target = after.target + d.gap(head>>targetGapShift)
	s.To = s.From + d.number()
	// A sum that overflows is negative.
	if head&unusedBit != 0 || s.From < 0 || s.Target < 0 || s.To <= s.From || s.end().target < 0 {
		d.fail()
	}
	return s
}

func (d *decoder) gap(bits byte) int64 {
	if bits &= longGap; bits < longGap {
		return int64(bits)
	}
	return d.number()
}

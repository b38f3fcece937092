package dedup

import (
	"hash/maphash"
	"math/bits"
)

const (
	minBuckets = 64
	// maxTableSize keeps an index within 32 bits.
	maxTableSize = 1 << 30
	// IDs that differ only in their last neighborBits get adjacent buckets. Messages
	// published together have consecutive IDs, and so share a cache line.
	neighborBits = 4
)

var tableSeed = maphash.MakeSeed()

// table maps keys to values, and knows which was put longest ago. Its slots refer
// to one another by index, so a put allocates nothing and the collector has no
// links to follow. The zero table is empty.
type table[V any] struct {
	// slots[0] holds no key. It stands for none, and closes the ring of older and newer.
	slots   []slot[V]
	buckets []int32 // a power of two of them
	free    int32   // unused slots, linked by next
	size    int
}

type slot[V any] struct {
	key          windowKey
	value        V
	next         int32 // in its bucket
	older, newer int32
}

func (t *table[V]) get(key windowKey) (value V, ok bool) {
	if t.size == 0 {
		return value, false
	}
	i := *t.linkTo(key)
	return t.slots[i].value, i != 0
}

// put makes key the newest.
func (t *table[V]) put(key windowKey, value V) {
	if t.size >= len(t.buckets)/2 {
		t.grow()
	}
	i := *t.linkTo(key)
	if i != 0 {
		t.leaveRing(i)
	} else {
		i = t.unusedSlot()
		bucket := t.bucket(key)
		t.slots[i].key, t.slots[i].next, *bucket = key, *bucket, i
		t.size++
	}
	s, newest := &t.slots[i], t.slots[0].older
	s.value, s.older, s.newer = value, newest, 0
	t.slots[newest].newer, t.slots[0].older = i, i
}

func (t *table[V]) remove(key windowKey) {
	if t.size == 0 {
		return
	}
	link := t.linkTo(key)
	if i := *link; i != 0 {
		*link = t.slots[i].next
		t.leaveRing(i)
		t.slots[i], t.free = slot[V]{next: t.free}, i
		t.size--
	}
}

// oldest needs a table that is not empty.
func (t *table[V]) oldest() (windowKey, V) {
	s := &t.slots[t.slots[0].newer]
	return s.key, s.value
}

// keepNewest removes all but n keys.
func (t *table[V]) keepNewest(n int) {
	for t.size > n {
		key, _ := t.oldest()
		t.remove(key)
	}
}

func (t *table[V]) bucket(key windowKey) *int32 {
	hash := maphash.Comparable(tableSeed, key.high>>neighborBits) + key.high&(1<<neighborBits-1)
	return &t.buckets[hash&uint64(len(t.buckets)-1)]
}

// linkTo returns the link that leads to key's slot, or the 0 that ends its bucket.
func (t *table[V]) linkTo(key windowKey) *int32 {
	link := t.bucket(key)
	for *link != 0 && t.slots[*link].key != key {
		link = &t.slots[*link].next
	}
	return link
}

func (t *table[V]) leaveRing(i int32) {
	s := &t.slots[i]
	t.slots[s.older].newer, t.slots[s.newer].older = s.newer, s.older
}

func (t *table[V]) unusedSlot() (i int32) {
	if i = t.free; i != 0 {
		t.free = t.slots[i].next
		return i
	}
	if len(t.slots) == cap(t.slots) { // append would grow by a quarter, and copy four times as much
		t.slots = append(make([]slot[V], 0, 2*len(t.slots)), t.slots...)
	}
	t.slots = append(t.slots, slot[V]{})
	return int32(len(t.slots) - 1)
}

func (t *table[V]) grow() {
	if t.slots == nil {
		t.slots = make([]slot[V], 1)
	}
	t.buckets = make([]int32, max(minBuckets, 2<<bits.Len(uint(t.size))))
	for i := t.slots[0].newer; i != 0; i = t.slots[i].newer {
		bucket := t.bucket(t.slots[i].key)
		t.slots[i].next, *bucket = *bucket, i
	}
}

package align

import (
	"bytes"
	"hash/maphash"
	"math/bits"
	"slices"

	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
)

// same reports whether target is a true copy of source.
func (c *comparison) same(source, target *recordbatch.Record) bool {
	if source.Timestamp < 0 {
		c.timed = false
	}
	return c.sameTime(source.Timestamp, target.Timestamp) && sameBytes(source.Value, target.Value) && sameBytes(source.Key, target.Key) &&
		slices.EqualFunc(source.Headers, target.Headers, func(a, b recordbatch.Header) bool { return a.Name == b.Name && sameBytes(a.Value, b.Value) })
}

func (c *comparison) sameTime(source, target int64) bool {
	return source == target || source < 0 || c.IgnoreTime
}

// sameBytes tells null from empty.
func sameBytes(a, b []byte) bool { return (a == nil) == (b == nil) && bytes.Equal(a, b) }

// digest stands for a record once its bytes are gone.
type digest struct {
	offset, time        int64
	key, value, headers uint64
}

// nullHash is the hash of null.
const nullHash = 0

func (c *comparison) hash(b []byte) uint64 {
	if b == nil {
		return nullHash
	}
	return maphash.Bytes(c.seed, b) | 1
}

// mix combines hashes so that their order counts.
func mix(sum, next uint64) uint64 {
	const odd = 0x9e3779b97f4a7c15
	return (bits.RotateLeft64(sum, 29) + next + 1) * odd
}

func (c *comparison) digest(r *recordbatch.Record) digest {
	d := digest{offset: r.Offset, time: r.Timestamp, key: c.hash(r.Key), value: c.hash(r.Value)}
	for _, h := range r.Headers {
		d.headers = mix(mix(d.headers, maphash.String(c.seed, h.Name)), c.hash(h.Value))
	}
	return d
}

// id is the same for a record and its copy.
func (c *comparison) id(d digest) uint64 {
	id := mix(mix(mix(0, d.key), d.value), d.headers)
	if c.timed {
		id = mix(id, uint64(d.time))
	}
	return id
}

func (c *comparison) differences(source, target digest) (parts Parts) {
	if source.key != target.key {
		parts |= Key
	}
	if source.value != target.value {
		parts |= Value
	}
	if source.headers != target.headers {
		parts |= Headers
	}
	if !c.sameTime(source.time, target.time) {
		parts |= Timestamp
	}
	return parts
}

// alike reports whether target looks like source with one part changed.
func (c *comparison) alike(source, target digest) bool {
	return bits.OnesCount8(uint8(c.differences(source, target))) <= 1
}

package jsondata

import (
	"unsafe"

	"github.com/penstock-connect/penstock/connect"
)

// slabs hold the values of one text, since an allocation for each would be most of
// what parsing costs. No two texts share one, so a value keeps only its own text alive.
type slabs struct {
	strings slab[string]
	ints    slab[int64]
	floats  slab[float64]
	arrays  slab[[]any]
	items   slab[any]
	maps    slab[connect.Map]
	entries slab[connect.MapEntry]
}

// end prepares for the next text. With reuse, the last one's values are overwritten.
func (s *slabs) end(reuse bool) {
	s.strings.end(reuse)
	s.ints.end(reuse)
	s.floats.end(reuse)
	s.arrays.end(reuse)
	s.items.end(reuse)
	s.maps.end(reuse)
	s.entries.end(reuse)
}

type slab[T any] struct {
	chunk []T
	used  int // of chunk
	// taken counts this text's items. wanted is the last text's count, and sizes the chunk.
	taken, wanted int
}

const smallestChunk, largestChunk = 4, 1024

func (s *slab[T]) take(n int) []T {
	if s.used+n > len(s.chunk) || s.chunk == nil {
		s.grow(n)
	}
	s.used, s.taken = s.used+n, s.taken+n
	return s.chunk[s.used-n : s.used : s.used]
}

func (s *slab[T]) add(value T) *T {
	if s.used == len(s.chunk) {
		s.grow(1)
	}
	place := &s.chunk[s.used]
	*place, s.used, s.taken = value, s.used+1, s.taken+1
	return place
}

func (s *slab[T]) grow(n int) {
	size := s.wanted - s.taken
	if size <= 0 {
		size = max(s.taken, smallestChunk)
	}
	s.chunk, s.used = make([]T, max(n, min(size, largestChunk))), 0
}

func (s *slab[T]) end(reuse bool) {
	if reuse && s.used == s.taken && len(s.chunk) <= largestChunk {
		clear(s.chunk[:s.used])
		s.used, s.taken = 0, 0
	} else {
		*s = slab[T]{wanted: s.taken}
	}
}

// These are any(value), with the value kept in a slab. There is none for strings:
// they are so common that the parser calls pointAt itself.
func (s *slabs) boxInt(value int64) any     { return pointAt(int64(0), s.ints.add(value)) }
func (s *slabs) boxFloat(value float64) any { return pointAt(float64(0), s.floats.add(value)) }
func (s *slabs) boxArray(value []any) any   { return pointAt([]any(nil), s.arrays.add(value)) }

// pointAt returns an interface of boxed's type, which must be T, whose value is at place.
// It relies on Go's layout of interfaces, a type and a pointer. The tests would show a change.
func pointAt[T any](boxed any, place *T) any {
	(*[2]unsafe.Pointer)(unsafe.Pointer(&boxed))[1] = unsafe.Pointer(place)
	return boxed
}

package fetch

import (
	"runtime"
	"testing"
	"weak"
)

func TestASpareBufferServesRepliesThatFitUntilACollection(t *testing.T) {
	for size := 16 << 20; size >= smallestReused; size -= size/13 + 1 {
		b := newBuffer(size)
		if len(b.bytes) < size || len(b.bytes) > 2*size {
			t.Fatalf("a reply of %d bytes got a buffer of %d", size, len(b.bytes))
		}
		b.Release()
	}
	runtime.GC()
	const size = 20 << 20 // no other test has such a reply
	first := newBuffer(size)
	first.Release()
	larger, smaller := newBuffer(size+1), newBuffer(size-size/4)
	if larger == first || smaller != first {
		t.Error("the spare buffer went to the wrong reply")
	}
	spare := weak.Make(larger)
	larger.Release()
	if runtime.GC(); spare.Value() != nil {
		t.Error("a spare buffer outlived a collection")
	}
}

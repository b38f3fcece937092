package fetch

import (
	"math/bits"
	"sync"
	"sync/atomic"
	"weak"
)

// smallestReused is the size below which allocating a reply costs too little to avoid.
const smallestReused = 32 << 10

// sizesPerDoubling keeps a new buffer within a quarter of the size that is needed.
const sizesPerDoubling = 4

// spareBuffers has a stack for each size. It holds them weakly: replies change size
// with a task's share of memory, and a sync.Pool would keep the buffers of each past
// size through a collection, which then lets the heap grow by that much again.
var spareBuffers struct {
	mu     sync.Mutex
	bySize [33 * sizesPerDoubling][]weak.Pointer[Buffer]
}

// Buffer holds the bytes of one reply, and counts who uses them. When the last
// user releases it, it takes another reply. Never releasing it is always safe.
// A nil Buffer stands for bytes that are not reused.
type Buffer struct {
	bytes []byte
	class int // index in spareBuffers
	users atomic.Int32
}

// newBuffer returns a Buffer of at least size bytes, with one user.
func newBuffer(size int) *Buffer {
	doubling := bits.Len(uint(size - 1))
	step := 1 << doubling / (2 * sizesPerDoubling)
	steps := (size + step - 1) / step
	class := doubling*sizesPerDoubling + steps - sizesPerDoubling - 1
	b := takeSpare(class)
	if b == nil {
		b = &Buffer{bytes: make([]byte, steps*step), class: class}
	}
	b.users.Store(1)
	return b
}

// takeSpare returns a buffer of a class or of one of the next two, or nil.
func takeSpare(class int) *Buffer {
	spareBuffers.mu.Lock()
	defer spareBuffers.mu.Unlock()
	for i := range 3 {
		for stack := &spareBuffers.bySize[class+i]; len(*stack) > 0; {
			last := len(*stack) - 1
			b := (*stack)[last].Value()
			if *stack = (*stack)[:last]; b != nil {
				return b
			}
		}
	}
	return nil
}

// Retain adds a user. Only a user may call it.
func (b *Buffer) Retain() {
	if b != nil {
		b.users.Add(1)
	}
}

// Release removes a user, who must not touch the bytes again.
func (b *Buffer) Release() {
	if b != nil && b.users.Add(-1) == 0 {
		spareBuffers.mu.Lock()
		defer spareBuffers.mu.Unlock()
		spareBuffers.bySize[b.class] = append(spareBuffers.bySize[b.class], weak.Make(b))
	}
}

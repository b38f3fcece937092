package fetch

import (
	"math/bits"
	"sync"
	"sync/atomic"
)

// smallestReused is the size below which allocating a reply costs too little to avoid.
const smallestReused = 32 << 10

// sizesPerDoubling keeps a reused buffer within a quarter of the size that is needed.
const sizesPerDoubling = 4

// spareBuffers has a pool for each size. The collector empties those that are not used.
var spareBuffers [32 * sizesPerDoubling]sync.Pool

// Buffer holds the bytes of one reply, and counts who uses them. When the last
// user releases it, it takes another reply. Never releasing it is always safe.
// A nil Buffer stands for bytes that are not reused.
type Buffer struct {
	bytes []byte
	pool  *sync.Pool
	users atomic.Int32
}

// newBuffer returns a Buffer of at least size bytes, with one user.
func newBuffer(size int) *Buffer {
	doubling := bits.Len(uint(size - 1))
	step := 1 << doubling / (2 * sizesPerDoubling)
	steps := (size + step - 1) / step
	pool := &spareBuffers[doubling*sizesPerDoubling+steps%sizesPerDoubling]
	b, _ := pool.Get().(*Buffer)
	if b == nil {
		b = &Buffer{bytes: make([]byte, steps*step), pool: pool}
	}
	b.users.Store(1)
	return b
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
		b.pool.Put(b)
	}
}

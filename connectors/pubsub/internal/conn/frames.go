package conn

import (
	"sync"

	"google.golang.org/grpc/mem"
)

// frameBytes is the size of a full HTTP/2 frame.
const frameBytes = 16 << 10

var frames = sync.Pool{New: func() any { return new(make([]byte, frameBytes)) }}

// framePool is gRPC's buffer pool, except that it does not zero the buffer of a
// full frame, which the frame is about to overwrite.
type framePool struct{}

func (framePool) Get(length int) *[]byte {
	if length != frameBytes {
		return mem.DefaultBufferPool().Get(length)
	}
	return frames.Get().(*[]byte)
}

func (framePool) Put(b *[]byte) {
	if len(*b) != frameBytes || cap(*b) != frameBytes {
		mem.DefaultBufferPool().Put(b)
		return
	}
	frames.Put(b)
}

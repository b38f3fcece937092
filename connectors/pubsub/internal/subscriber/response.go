package subscriber

import (
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/mem"
)

// response is a StreamingPullResponse.
type response struct {
	deliveries []Delivery
	// exactlyOnce and ordered are properties of the subscription.
	exactlyOnce, ordered bool

	// Guarded by the lock of its leases.
	leased int     // deliveries
	dueAt  instant // no renewal is due before
}

// Responses of one to bufferClasses steps are read into reused buffers.
const (
	bufferStep    = 32 << 10
	bufferClasses = 128
)

var bufferPools [bufferClasses]sync.Pool

// responseBuffer holds an encoded response, which its messages' data points into.
// Strings never do, since whoever gets one may keep it.
type responseBuffer struct {
	bytes []byte
	pool  *sync.Pool
	users atomic.Int64 // deliveries that have not released it
}

// flatten copies a response into one piece. The buffer is nil unless it can be reused.
func flatten(data mem.BufferSlice) ([]byte, *responseBuffer) {
	size := data.Len()
	if size < bufferStep || size > bufferClasses*bufferStep {
		return data.Materialize(), nil
	}
	steps := (size + bufferStep - 1) / bufferStep
	pool := &bufferPools[steps-1]
	b, ok := pool.Get().(*responseBuffer)
	if !ok {
		b = &responseBuffer{bytes: make([]byte, steps*bufferStep), pool: pool}
	}
	return b.bytes[:data.CopyTo(b.bytes)], b
}

// lendTo has b reused once all the deliveries have released it. If one never does, the collector frees it.
func (b *responseBuffer) lendTo(deliveries []Delivery) {
	b.users.Store(int64(len(deliveries)))
	for i := range deliveries {
		deliveries[i].buffer = b
	}
}

func (b *responseBuffer) release() {
	if b.users.Add(-1) == 0 {
		b.pool.Put(b)
	}
}

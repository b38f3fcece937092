package model

// Chunks grow from small, so that an idle task holds little.
const (
	firstChunk   = 512
	largestChunk = 32 << 10
	largestDraft = 128 << 10
)

// Arena stores results without an allocation each. A result is built in a reused
// buffer, the draft, and then copied to a shared chunk, which the garbage
// collector frees once all its results are written.
type Arena struct {
	Draft []byte // always empty
	chunk []byte
}

// Keep takes bytes appended to the draft, and returns a copy that later calls leave alone.
func (a *Arena) Keep(b []byte) []byte {
	if cap(b) > largestDraft {
		a.Draft = nil
		return b
	}
	a.Draft = b[:0]
	if len(b) == 0 || len(b) > largestChunk/4 {
		return append([]byte{}, b...)
	}
	if len(b) > cap(a.chunk)-len(a.chunk) {
		a.chunk = make([]byte, 0, max(min(2*cap(a.chunk), largestChunk), firstChunk, len(b)))
	}
	start := len(a.chunk)
	a.chunk = append(a.chunk, b...)
	return a.chunk[start:len(a.chunk):len(a.chunk)]
}

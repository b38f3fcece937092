package microbatch

import (
	"math"
	"runtime/debug"
	"sync"
	"weak"
)

// Callers may keep records, so each reply is new memory. A program with a heap of
// a few megabytes would then collect garbage after every few replies, at a fifth of
// its CPU. The collector runs when the heap has doubled, so a block that is held and
// never touched spaces its runs out.
type headroomBlock [defaultPrefetchBytes]byte

// sharedHeadroom is the process's one block, while any reader holds it.
var sharedHeadroom struct {
	mu    sync.Mutex
	block weak.Pointer[headroomBlock]
}

// headroom is a reader's hold on the block, from a large reply until it has caught up.
type headroom struct {
	allowed bool
	block   *headroomBlock
}

// wantsHeadroom is false where the caller has bounded memory. Under the runtime's
// limit the block would count as used, and make collections more frequent.
func wantsHeadroom(c Config) bool {
	return c.Prefetch.Bytes == 0 && c.PrefetchLimit == nil && debug.SetMemoryLimit(-1) == math.MaxInt64
}

func (h *headroom) sawReply(size int64) {
	if !h.allowed || h.block != nil || size < cachedReply/2 {
		return
	}
	sharedHeadroom.mu.Lock()
	defer sharedHeadroom.mu.Unlock()
	if h.block = sharedHeadroom.block.Value(); h.block == nil {
		h.block = new(headroomBlock)
		sharedHeadroom.block = weak.Make(h.block)
	}
}

func (h *headroom) release() { h.block = nil }

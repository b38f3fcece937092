package task

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// Once a waitlist holds this much, the streams wait too.
const (
	maxWaitingMessages = 256
	maxWaitingBytes    = 16 << 20
)

// waitlist holds copies of messages in flight, each with the later messages of
// its ordering key, so that the rest of the stream need not wait.
type waitlist struct {
	room    *semaphore.Weighted
	running sync.WaitGroup

	mu    sync.Mutex
	byKey map[string][]*item // those behind each key's first
}

func newWaitlist() *waitlist {
	return &waitlist{room: semaphore.NewWeighted(maxWaitingBytes), byKey: map[string][]*item{}}
}

// weight lets one semaphore bound both messages and bytes.
func weight(it *item) int64 {
	return min(max(it.delivery.Size, maxWaitingBytes/maxWaitingMessages), maxWaitingBytes)
}

// has reports whether messages of that ordering key are waiting.
func (w *waitlist) has(key string) bool {
	if key == "" {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	_, ok := w.byKey[key]
	return ok
}

// add puts a message behind the others of its key. One goroutine for each key
// calls admit on them in order. add reports false if ctx ends before there is room.
func (w *waitlist) add(ctx context.Context, it *item, admit func(*item)) bool {
	if w.room.Acquire(ctx, weight(it)) != nil {
		return false
	}
	key := it.delivery.Content.OrderingKey
	w.mu.Lock()
	defer w.mu.Unlock()
	if queue, ok := w.byKey[key]; ok {
		w.byKey[key] = append(queue, it)
		return true
	}
	if key != "" {
		w.byKey[key] = nil
	}
	w.running.Go(func() {
		for ; it != nil; it = w.next(key) {
			admit(it)
			w.room.Release(weight(it))
		}
	})
	return true
}

// next takes a key's first message, and removes the key if it has none.
func (w *waitlist) next(key string) (it *item) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if queue := w.byKey[key]; len(queue) > 0 {
		it, w.byKey[key] = queue[0], queue[1:]
	} else {
		delete(w.byKey, key)
	}
	return it
}

// wait returns once the waitlist is empty.
func (w *waitlist) wait() { w.running.Wait() }

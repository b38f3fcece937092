package task

import (
	"bytes"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
)

const (
	// MaxWatchers is how many may watch one worker's records at a time.
	MaxWatchers = 8
	// WatchedAtOnce is how many records a watcher is given between two calls of Refill.
	WatchedAtOnce = 100
	// WatchedBytes is how much of a key or a value a watcher is given, and of all headers.
	WatchedBytes = 8 << 10
	// A forwarded batch is copied whole. It counts as a record for each batchShare
	// bytes, and is left out if it is larger than a whole allowance.
	batchShare = 32 << 10
)

// Tap lets watchers see samples of the records that a worker's tasks finish. A task
// never waits for a watcher, and with none it pays one atomic load for each batch.
// The zero Tap is ready, and a nil one has no watchers.
type Tap struct {
	mu       sync.Mutex
	watchers atomic.Pointer[[]*Watcher]
}

// Watcher gets copies of one connector's records.
type Watcher struct {
	connector string
	passed    chan Passed
	allowance atomic.Int64
	missed    atomic.Int64
}

// Passed is a record that a task has finished with.
type Passed struct {
	Task        int
	Disposition Disposition
	Cause       error // of a record that was Dropped or DeadLettered
	Topic       string
	// Partition and the record's Offset are -1 where there is none.
	Partition int32
	recordbatch.Record
	// KeySize and ValueSize are the sizes before Key and Value were cut short.
	KeySize, ValueSize int
	// Encoded, if set, is a whole batch in place of Record. Offset is its first record's.
	Encoded []byte
	// Redact hides the secrets that the task started with, which may have changed since.
	Redact func(string) string
}

// Watch adds a watcher until stop is called. It returns nil if there are too many.
func (t *Tap) Watch(connector string) (w *Watcher, stop func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.all()) == MaxWatchers {
		return nil, nil
	}
	w = &Watcher{connector: connector, passed: make(chan Passed, WatchedAtOnce)}
	w.Refill()
	t.watchers.Store(new(append(slices.Clone(t.all()), w)))
	return w, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.watchers.Store(new(slices.DeleteFunc(slices.Clone(t.all()), func(other *Watcher) bool { return other == w })))
	}
}

func (t *Tap) all() []*Watcher {
	if t == nil {
		return nil
	}
	if watchers := t.watchers.Load(); watchers != nil {
		return *watchers
	}
	return nil
}

// Passed delivers the records.
func (w *Watcher) Passed() <-chan Passed { return w.passed }

// Refill allows [WatchedAtOnce] more records, once the last ones have been taken. It
// returns how many were left out since the last call.
func (w *Watcher) Refill() (missed int64) {
	if len(w.passed) == 0 {
		w.allowance.Store(WatchedAtOnce)
	}
	return w.missed.Swap(0)
}

// TaskTap is one task's end of a [Tap].
type TaskTap struct {
	tap       *Tap
	connector string
	id        int
	redact    func(string) string
}

// IsWatched reports whether anyone watches the task's connector.
func (t TaskTap) IsWatched() bool {
	return slices.ContainsFunc(t.tap.all(), func(w *Watcher) bool { return w.connector == t.connector })
}

// Show offers one record, or an encoded batch of so many records and bytes. It calls
// describe only for a watcher with allowance left, and copies what that returns.
func (t TaskTap) Show(records int64, encodedBytes int, describe func() Passed) {
	cost := max(records, int64(encodedBytes/batchShare))
	for _, w := range t.tap.all() {
		if w.connector != t.connector {
			continue
		}
		if encodedBytes > WatchedAtOnce*batchShare || w.allowance.Load() <= 0 {
			w.missed.Add(records)
			continue
		}
		w.allowance.Add(-cost)
		p := describe()
		p.Task, p.Redact, p.Encoded = t.id, t.redact, bytes.Clone(p.Encoded)
		p.detach()
		select {
		case w.passed <- p:
		default:
			w.missed.Add(records)
		}
	}
}

// detach copies the start of the record's bytes, which the task goes on to reuse.
func (p *Passed) detach() {
	start := func(b []byte, most int) []byte { return bytes.Clone(b[:min(len(b), most)]) }
	p.KeySize, p.ValueSize = len(p.Key), len(p.Value)
	p.Key, p.Value = start(p.Key, WatchedBytes), start(p.Value, WatchedBytes)
	headers, room := p.Headers, WatchedBytes
	p.Headers = nil
	for _, h := range headers {
		if room -= len(h.Name) + len(h.Value) + 1; room < 0 {
			return
		}
		p.Headers = append(p.Headers, recordbatch.Header{Name: h.Name, Value: bytes.Clone(h.Value)})
	}
}

package source

import (
	"math"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/runtime/internal/task"
)

const (
	// The window allows one record for so many of its bytes. That bounds the task's
	// own memory, and the collector's scans of it, when records are tiny.
	budgetPerRecord = 2 << 10
	minRecordBudget = 1 << 10
	// memoryPerRecord is about twice what the task itself holds for a record.
	memoryPerRecord = 1 << 10

	// The default buffer.memory is enough for a round trip of nearRoundTrip, and is
	// multiplied for a longer one, by maxWidening at most.
	nearRoundTrip = 10 * time.Millisecond
	maxWidening   = 8

	// A quota shows only once it is exceeded, so transactions start small.
	firstTransactionBytes = 256 << 10
	minPacedBytes         = 8 << 10
	longestPace           = 5 * time.Second
	// With no throttle, a slow transaction is slow for its round trips, which a
	// smaller one has too.
	minUnthrottledBytes = 32 << 10
)

// window decides how much a task may have in flight: what buffer.memory and the
// round trip call for, but no more than its share of the worker's memory, nor than
// Kafka takes in a few seconds. It outlives sessions, and is safe for concurrent use.
type window struct {
	settings windowSettings

	mu        sync.Mutex
	roundTrip time.Duration
	forwards  bool // the last poll ended with an encoded batch
	// paced is how many bytes Kafka is expected to take within settings.pace.
	paced int64
}

type windowSettings struct {
	bufferMemory int64
	// fixed says that the user chose bufferMemory.
	fixed       bool
	exactlyOnce bool
	// pace is how long a transaction, or a throttled write, should take at most.
	pace time.Duration
}

func newWindow(s windowSettings) *window {
	if s.exactlyOnce {
		return &window{settings: s, paced: firstTransactionBytes}
	}
	return &window{settings: s, paced: math.MaxInt64}
}

// limit returns the window, given how many bytes the worker's budget allows.
func (w *window) limit(share int64) task.Size {
	w.mu.Lock()
	defer w.mu.Unlock()
	wanted, paced := w.settings.wanted(w.roundTrip), w.paced
	if w.settings.exactlyOnce {
		paced *= 2 // a transaction takes half of the window
	} else if w.forwards && !w.settings.fixed && w.roundTrip < nearRoundTrip {
		wanted.Bytes /= 2 // the bound on records does little for whole batches, and more would only wait
	}
	return task.Size{Records: min(wanted.Records, share/memoryPerRecord), Bytes: min(wanted.Bytes, share, paced)}
}

func (s windowSettings) wanted(roundTrip time.Duration) task.Size {
	bytes := s.bufferMemory
	if !s.fixed {
		bytes *= int64(min(max(roundTrip/nearRoundTrip, 1), maxWidening))
	}
	records := bytes / budgetPerRecord
	if s.exactlyOnce {
		records *= 3 // a transaction takes only half, and each costs several round trips
	}
	return task.Size{Records: max(records, minRecordBudget), Bytes: bytes}
}

func (s windowSettings) widest() task.Size { return s.wanted(maxWidening * nearRoundTrip) }

// sent follows each poll.
func (w *window) sent(roundTrip time.Duration, encoded bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.roundTrip, w.forwards = roundTrip, encoded
}

// observe learns how long Kafka took over so many bytes. Under at-least-once only a
// throttle narrows the window, since no transaction can expire.
func (w *window) observe(bytes int64, took time.Duration, throttled bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch pace := w.settings.pace; {
	case took > pace && (throttled || w.settings.exactlyOnce):
		inTime := int64(float64(bytes) * pace.Seconds() / took.Seconds())
		if w.paced = max(min(w.paced, inTime), minPacedBytes); !throttled {
			w.paced = max(w.paced, minUnthrottledBytes)
		}
	case took < pace/2:
		w.paced = max(w.paced, 2*bytes)
	}
}

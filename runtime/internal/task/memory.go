package task

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// defaultMemoryBudget applies to a worker with no memory limit.
	defaultMemoryBudget = 256 << 20
	// minShare keeps a task moving, however many there are.
	minShare = 256 << 10
	// busyPeriod is how far back it counts what a task has moved.
	busyPeriod = time.Second
)

// MemoryBudget divides the memory for records among a worker's tasks. Half goes to
// all alike, so that idle tasks can all wake at once. The other half goes to the
// busy ones. It is safe for concurrent use.
type MemoryBudget struct {
	total    int64
	inFlight atomic.Int64 // of all tasks

	mu        sync.Mutex
	shares    map[*MemoryShare]struct{}
	busy      int64
	countedAt time.Time
}

// NewMemoryBudget returns the budget under Go's memory limit, where
// [math.MaxInt64] means none. Records get a quarter: the rest is for the writer's
// copies, for connections, and for garbage between collections.
func NewMemoryBudget(memoryLimit int64) *MemoryBudget {
	total := memoryLimit / 4
	if memoryLimit == math.MaxInt64 {
		total = defaultMemoryBudget
	}
	return &MemoryBudget{total: total, shares: map[*MemoryShare]struct{}{}}
}

// MemoryShare is one task's part of a [MemoryBudget]. Half is for what its plugin
// reads ahead, and half for what is in flight.
type MemoryShare struct {
	budget   *MemoryBudget
	inFlight atomic.Int64
	moved    atomic.Int64 // since the busy tasks were last counted
	busy     bool         // guarded by budget.mu
}

// Join adds a task, until its share's Leave.
func (b *MemoryBudget) Join() *MemoryShare {
	s := &MemoryShare{budget: b}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.shares[s] = struct{}{}
	return s
}

// Leave gives the share back.
func (s *MemoryShare) Leave() {
	b := s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.shares, s)
	if s.busy {
		s.busy, b.busy = false, b.busy-1
	}
}

// ReadAhead is [connect.Env.ReadAhead].
func (s *MemoryShare) ReadAhead() int64 { return s.size(time.Now()) / 2 }

// InFlightLimit returns how many bytes the task may have in flight. That is less
// than its share while others still hold what they took when theirs was larger.
func (s *MemoryShare) InFlightLimit() int64 {
	free := s.budget.total/2 - s.budget.inFlight.Load()
	return max(min(s.size(time.Now())/2, s.inFlight.Load()+free), minShare/2)
}

// hold counts bytes as in flight, or if negative, as released.
func (s *MemoryShare) hold(bytes int64) {
	s.inFlight.Add(bytes)
	s.budget.inFlight.Add(bytes)
	s.moved.Add(max(bytes, 0))
}

func (s *MemoryShare) size(now time.Time) int64 {
	b := s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	size := b.total / 2 / int64(max(len(b.shares), 1))
	if now.Sub(b.countedAt) >= busyPeriod {
		b.countBusy(size / 4)
		b.countedAt = now
	}
	if s.busy {
		size += b.total / 2 / b.busy
	}
	return max(size, minShare)
}

// countBusy marks the tasks that have lately moved, or still hold, so many bytes.
func (b *MemoryBudget) countBusy(atLeast int64) {
	b.busy = 0
	for s := range b.shares {
		if s.busy = max(s.moved.Swap(0), s.inFlight.Load()) >= atLeast; s.busy {
			b.busy++
		}
	}
}

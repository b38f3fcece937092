package verify

import (
	"sync"
	"time"
)

const progressEvery = 200 * time.Millisecond

// progress adds up what the workers read, and passes it on now and then.
type progress struct {
	report func(Progress) // may be nil

	mu       sync.Mutex
	now      Progress
	bytes    int64
	reported time.Time
}

func (p *progress) add(offsets, bytes int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.now.Done, p.bytes = p.now.Done+offsets, p.bytes+bytes
	if p.report != nil && time.Since(p.reported) >= progressEvery {
		p.reported = time.Now()
		p.report(p.now)
	}
}

// finish reports that all is done, and returns the bytes that were fetched.
func (p *progress) finish() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.now.Done = p.now.Total; p.report != nil {
		p.report(p.now)
	}
	return p.bytes
}

package pubsub

import (
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// A session sets aside this much in lines before its streams wait too.
const (
	maxWaitingMessages = 256
	maxWaitingBytes    = 16 << 20
)

// slowCopy is how long a message may wait for its copy in another task before the status says so.
const slowCopy = 3 * time.Second

// lines hold the copies of messages in flight, each with the later messages of
// its ordering key, so that the rest of the stream need not wait.
type lines struct {
	room    *semaphore.Weighted
	running sync.WaitGroup

	mu    sync.Mutex
	byKey map[string][]*message // those behind the first
}

func newLines() *lines {
	return &lines{room: semaphore.NewWeighted(maxWaitingBytes), byKey: map[string][]*message{}}
}

// weight lets one semaphore bound both messages and bytes.
func weight(m *message) int64 {
	return min(max(m.size, maxWaitingBytes/maxWaitingMessages), maxWaitingBytes)
}

// admit leases a response's messages and queues them for Poll, as room allows.
func (s *session) admit(r *response) {
	s.receive(r)
	s.leases.hold(r)
	s.task.counts.received.Add(int64(len(r.messages)))
	var refused map[*message]bool
	if r.exactlyOnce {
		refused = s.confirmLeases(r)
	}
	for i := range r.messages {
		switch m := &r.messages[i]; {
		case refused[m]:
			s.task.turnAway(m)
		case s.lines.has(m.OrderingKey) || s.offer(m) != nil:
			s.task.wakePoll() // m may wait for a message that is queued
			s.setAside(m)
		}
	}
	s.task.wakePoll()
}

// offer queues m, or acks it if it was delivered. If another copy is in
// flight, it does neither, and returns that copy.
func (s *session) offer(m *message) (other *message) {
	t := s.task
	delivered, other := t.tracker.claim(m, t.dialer.isEmulator())
	switch {
	case other != nil:
	case delivered:
		t.counts.suppressed.Add(1)
		m.dropContent()
		m.leases.ack(m)
	case !t.enqueue(s, m):
		t.tracker.release(m, false, m.received)
		t.turnAway(m)
	}
	return other
}

// turnAway nacks a message that was never queued.
func (t *task) turnAway(m *message) {
	m.dropContent()
	t.nack(m)
}

func (l *lines) has(key string) bool {
	if key == "" {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	_, ok := l.byKey[key]
	return ok
}

// setAside puts m at the end of its key's line, or starts one.
func (s *session) setAside(m *message) {
	l, key := s.lines, m.OrderingKey
	if l.room.Acquire(s.severed, weight(m)) != nil {
		s.task.turnAway(m)
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if line, ok := l.byKey[key]; ok {
		l.byKey[key] = append(line, m)
		return
	}
	if key != "" {
		l.byKey[key] = nil
	}
	l.running.Go(func() {
		for ; m != nil; m = l.next(key) {
			s.offerInTurn(m)
			l.room.Release(weight(m))
		}
	})
}

// next takes a line's first message, and ends the line if it has none.
func (l *lines) next(key string) (m *message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if line := l.byKey[key]; len(line) > 0 {
		m, l.byKey[key] = line[0], line[1:]
	} else {
		delete(l.byKey, key)
	}
	return m
}

// offerInTurn keeps m leased until no other copy is in flight.
func (s *session) offerInTurn(m *message) {
	for other := s.offer(m); other != nil; other = s.offer(m) {
		if !s.awaitCopy(m, other) {
			s.task.turnAway(m)
			return
		}
	}
	s.task.wakePoll()
}

// awaitCopy reports whether the other copy settled before the session ended.
func (s *session) awaitCopy(m, other *message) bool {
	// The worker itself reports what holds up this task's own copies.
	if t := s.task; other.leases.engine != t.engine {
		defer t.faults.Set(m, nil)
		defer t.faults.Watch(m, slowCopy, func() error {
			return fmt.Errorf("messages of %s wait until Kafka confirms an earlier copy, which another task has", t.path())
		})()
	}
	select {
	case <-other.settled:
		return true
	case <-s.severed.Done():
		return false
	}
}

// enqueue waits for room, and reports false if the session stops first.
func (t *task) enqueue(s *session, m *message) bool {
	t.door.Lock()
	defer t.door.Unlock()
	t.mu.Lock()
	defer t.mu.Unlock()
	for s.stopping.Err() == nil {
		if t.held == 0 || t.held < t.maxMessages && t.bytes+m.size <= t.maxBytes {
			t.held, t.bytes, t.queued = t.held+1, t.bytes+m.size, append(t.queued, m)
			return true
		}
		t.wakePoll()
		t.roomFreed.Wait()
	}
	return false
}

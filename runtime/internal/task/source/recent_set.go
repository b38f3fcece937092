package source

import "sync"

// recentSet is a set that remembers at least its limit most recently used keys,
// and at most twice as many. One goroutine owns it; only filter may be called
// from others.
type recentSet[K comparable] struct {
	limit   int
	last    K
	hasLast bool

	mu           sync.Mutex // held to change the maps, and by filter
	newer, older map[K]bool
}

// isLast is the quick test, which a run of equal keys passes without a map.
func (s *recentSet[K]) isLast(key K) bool { return s.hasLast && s.last == key }

func (s *recentSet[K]) has(key K) bool {
	switch {
	case s.newer[key]:
		s.last, s.hasLast = key, true
	case s.older[key]:
		s.add(key)
	default:
		return false
	}
	return true
}

func (s *recentSet[K]) add(key K) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.newer == nil || len(s.newer) >= s.limit {
		s.newer, s.older = map[K]bool{}, s.newer
	}
	delete(s.older, key)
	s.newer[key], s.last, s.hasLast = true, key, true
}

func (s *recentSet[K]) clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.newer, s.older, s.hasLast = nil, nil, false
}

func (s *recentSet[K]) filter(keep func(K) bool) (kept []K) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, keys := range []map[K]bool{s.older, s.newer} {
		for key := range keys {
			if keep(key) {
				kept = append(kept, key)
			}
		}
	}
	return kept
}

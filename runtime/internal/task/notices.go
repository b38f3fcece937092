package task

import "sync"

// notices passes on one opened source's notices, and withdraws them when the
// source is closed, since its successor knows nothing of them.
type notices struct {
	publish func(subject, text string) // may be nil

	mu       sync.Mutex
	subjects map[string]bool
	closed   bool
}

func (n *notices) set(subject, text string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed || n.publish == nil {
		return
	}
	if n.subjects == nil {
		n.subjects = map[string]bool{}
	}
	if n.subjects[subject] = true; text == "" {
		delete(n.subjects, subject)
	}
	n.publish(subject, text)
}

func (n *notices) close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for subject := range n.subjects {
		n.publish(subject, "")
	}
	n.subjects, n.closed = nil, true
}

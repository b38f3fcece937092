package task

import "sync"

// Notices passes on one opened plugin's notices, and withdraws them when the
// plugin is closed, since the next one to be opened knows nothing of them.
type Notices struct {
	publish func(subject, text string)

	mu       sync.Mutex
	subjects map[string]bool
	closed   bool
}

// NewNotices returns Notices that go to publish, which may be nil.
func NewNotices(publish func(subject, text string)) *Notices {
	return &Notices{publish: publish, subjects: map[string]bool{}}
}

// Set is [connect.Env.OnNotice].
func (n *Notices) Set(subject, text string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed || n.publish == nil {
		return
	}
	if n.subjects[subject] = true; text == "" {
		delete(n.subjects, subject)
	}
	n.publish(subject, text)
}

// Close withdraws every notice, and ignores later ones.
func (n *Notices) Close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for subject := range n.subjects {
		n.publish(subject, "")
	}
	n.subjects, n.closed = nil, true
}

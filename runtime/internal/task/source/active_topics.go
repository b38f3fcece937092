package source

import "sync/atomic"

// activeTopics reports each topic that has had a record confirmed, once. The
// settler owns it; only forget may be called from other goroutines.
type activeTopics struct {
	onTopic    func(topic string) // may be nil
	reported   recentSet[string]
	mustForget atomic.Bool
}

func newActiveTopics(onTopic func(string)) *activeTopics {
	return &activeTopics{onTopic: onTopic, reported: recentSet[string]{limit: minRemembered}}
}

// forget has each topic reported again, from the next batch on.
func (a *activeTopics) forget() { a.mustForget.Store(true) }

func (a *activeTopics) startBatch() {
	if a.mustForget.Swap(false) {
		a.reported.clear()
	}
}

func (a *activeTopics) add(topic string) {
	if a.reported.isLast(topic) || a.reported.has(topic) {
		return
	}
	if a.reported.add(topic); a.onTopic != nil {
		a.onTopic(topic)
	}
}

package pubsub

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAWindowOutlastsAStopButNotADeletion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := &trackers{byOwner: map[owner]*tracker{}}
		limits := windowLimits{age: time.Hour, ids: 10}
		for _, name := range []string{"acked", "refused"} {
			tracker, release := all.acquire(owner{Connector: name}, limits, false)
			tracker.release(&message{ref: ref{identity: identity{id: "1"}}}, true, time.Now())
			tracker.release(&message{ref: ref{identity: identity{id: "2"}}}, true, time.Now())
			tracker.acked([]*message{{ref: ref{identity: identity{id: "2"}}}}, name == "acked")
			release()
		}
		remembered := func(after time.Duration) map[string]int {
			time.Sleep(after)
			all.mu.Lock()
			defer all.mu.Unlock()
			counts := map[string]int{}
			for o, tracker := range all.byOwner {
				counts[o.Connector] = tracker.trim(time.Now())
			}
			return counts
		}
		equal(t, "while stopped", remembered(limits.age/2), map[string]int{"acked": 2, "refused": 3})
		all.deleted("acked")
		all.deleted("refused")
		equal(t, "once deleted", remembered(0), map[string]int{"refused": 1})
		equal(t, "after the window's age", remembered(limits.age), map[string]int{})
	})
}

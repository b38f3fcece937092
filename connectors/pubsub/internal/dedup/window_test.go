package dedup

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func refTo(id string, checksum int64) ref {
	return ref{identity: identity{id, checksum}, position: position{published: 7}}
}

func has(h history, r ref, now time.Time) bool {
	_, found := h.find(r, now)
	return found
}

func TestWindowBounds(t *testing.T) {
	w, now := newWindow(Limits{Age: time.Minute, IDs: 2}), time.Now()
	a, b, c := refTo("a", 1), refTo("b", 1), refTo("c", 1)
	w.add(a, now)
	w.add(b, now)
	equal(t, "the same ID with other content", has(w, refTo("a", 2), now), false)
	equal(t, "a, which is refreshed", has(w, a, now.Add(50*time.Second)), true)
	equal(t, "left after b's age", w.trim(now.Add(70*time.Second)), 1)
	equal(t, "a past its age", has(w, a, now.Add(2*time.Minute)), false)

	w.acked(a, false)
	for _, id := range []ref{b, c, refTo("d", 1)} {
		w.add(id, now)
	}
	equal(t, "pushed out, and kept for its failed ack", []bool{has(w, b, now), has(w, a, now)}, []bool{false, true})
}

func TestWindowKeysTellIDsApart(t *testing.T) {
	keys := map[windowKey]identity{}
	for _, id := range []string{"", "0", "7", "07", "+7", "7 ", "m7", "9223372036854775807", "9223372036854775808", "18446744073709551623"} {
		for _, checksum := range []int64{byAttribute, 0, 7} {
			each := identity{id, checksum}
			if other, taken := keys[keyOf(each)]; taken {
				t.Errorf("%v and %v have one key", each, other)
			}
			keys[keyOf(each)] = each
		}
	}
}

func TestAWindowOutlastsAStopButNotADeletion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := &Windows{}
		limits := Limits{Age: time.Hour, IDs: 10}
		for _, name := range []string{"acked", "refused"} {
			tracker, release := all.acquire(Owner{Connector: name}, limits, false)
			tracker.release(&Copy{ref: ref{identity: identity{id: "1"}}}, true, time.Now())
			tracker.release(&Copy{ref: ref{identity: identity{id: "2"}}}, true, time.Now())
			tracker.acked(slices.Values([]*Copy{{ref: ref{identity: identity{id: "2"}}}}), name == "acked")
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
		equal(t, "while stopped", remembered(limits.Age/2), map[string]int{"acked": 2, "refused": 3})
		all.Deleted("acked")
		all.Deleted("refused")
		equal(t, "once deleted", remembered(0), map[string]int{"refused": 1})
		equal(t, "after the window's age", remembered(limits.Age), map[string]int{})
	})
}

func TestUnusedWindowIsFreedOnceExpired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var all Windows
		all.Open(Settings{Limits: Limits{Age: time.Second, IDs: 10}}, false).Close()
		time.Sleep(time.Second)
		synctest.Wait()
		all.mu.Lock()
		defer all.mu.Unlock()
		equal(t, "windows", len(all.byOwner), 0)
	})
}

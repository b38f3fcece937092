package jvm

import (
	"slices"
	"testing"
	"time"
)

func TestOnlyTheConnectorThatKillsItsJVMIsBlamed(t *testing.T) {
	bad, sibling, other := Owner{"Db", "bad"}, Owner{"Db", "good"}, Owner{"File", "other"}
	for wantDeaths, owners := range map[int][]Owner{4: {bad, other}, 6: {bad, sibling, other}} {
		var h history
		var culprit *Owner
		now, deaths := time.Now(), 0
		for ; culprit == nil && deaths < 10; deaths++ {
			jvm := h.jvmFor(bad, now)
			present := slices.DeleteFunc(slices.Clone(owners), func(o Owner) bool { return h.jvmFor(o, now) != jvm })
			if culprit = h.add(death{at: now, jvm: jvm, present: present, suspects: present}); culprit != nil && len(present) > 1 {
				t.Errorf("%v fail together", present)
			}
		}
		if culprit == nil || *culprit != bad || deaths != wantDeaths {
			t.Errorf("after %d deaths the culprit is %v, want %v after %d", deaths, culprit, bad, wantDeaths)
		}
		if jvm := h.jvmFor(other, now.Add(isolatedFor)); jvm != "" {
			t.Errorf("an hour later, the other class is still in %q", jvm)
		}
	}
}

func TestRareOrBlamelessDeathsIsolateNobody(t *testing.T) {
	var h history
	owners, now := []Owner{{"Db", "a"}}, time.Now()
	for range 2 * maxDeaths {
		h.add(death{at: now, present: owners})
	}
	if len(h.deaths) != maxDeaths {
		t.Errorf("%d deaths are kept", len(h.deaths))
	}
	for range 5 {
		now = now.Add(blameWindow + time.Second)
		h.add(death{at: now, present: owners, suspects: owners})
	}
	if len(h.isolated) > 0 {
		t.Errorf("isolated: %v", h.isolated)
	}
}

package cli

import "testing"

func TestHeadroomIsAFloor(t *testing.T) {
	for live, want := range map[uint64]int{0: 400, 4 << 20: 400, 8 << 20: 200, 16 << 20: 100, 24 << 20: 66, 1 << 30: 50} {
		if got := percentFor(headroom, live); got != want {
			t.Errorf("a live heap of %d bytes gives %d%%, want %d%%", live, got, want)
		}
	}
}

func TestTheHeapStaysWellUnderAMemoryLimit(t *testing.T) {
	for _, test := range []struct {
		limit int64
		live  uint64
		want  int
	}{
		{limit: 1<<63 - 1, live: 1 << 30, want: 100},
		{limit: 500 << 20, live: 100 << 20, want: 100},
		{limit: 500 << 20, live: 200 << 20, want: 50},
		{limit: 500 << 20, live: 400 << 20, want: leastGCPercentNearLimit},
	} {
		if got := percentWithin(test.limit, test.live, 100); got != test.want {
			t.Errorf("%d live under a limit of %d: %d%%, want %d%%", test.live, test.limit, got, test.want)
		}
	}
}

func TestAnIdleHeapGrowsLittle(t *testing.T) {
	for live, want := range map[uint64]int{1 << 20: 100, 5 << 20: 80, 100 << 20: 50} {
		if got := percentWhenIdle(live); got != want {
			t.Errorf("%d live: %d%%, want %d%%", live, got, want)
		}
	}
}

func TestHeadroomWaitsUntilTheLiveHeapStopsGrowing(t *testing.T) {
	var p pace
	for live := uint64(4 << 20); live <= 12<<20; live += 1 << 20 {
		if got := p.collected(live, startFor); got != percentWhenIdle(live) {
			t.Errorf("growing to %d bytes: %d%%, want %d%%", live, got, percentWhenIdle(live))
		}
	}
	if got, want := p.collected(12<<20, startFor), percentFor(headroom, 12<<20); got != want {
		t.Errorf("level: %d%%, want %d%%", got, want)
	}
}

func TestAStartGetsLessHeadroom(t *testing.T) {
	for live, want := range map[uint64]int{3 << 20: 200, 8 << 20: 100, 20 << 20: 50} {
		var p pace
		for range 2 * busyCycles {
			if got := p.collected(live, startFor/2); got != want {
				t.Fatalf("%d live during the start: %d%%, want %d%%", live, got, want)
			}
		}
		if got := p.collected(live, startFor); got != percentFor(headroom, live) {
			t.Errorf("%d live after the start: %d%%, want %d%%", live, got, percentFor(headroom, live))
		}
	}
}

func TestAShortStartLeavesNoHeadroomBehind(t *testing.T) {
	p := pace{grown: true}
	p.waited(0)
	if got, want := p.collected(3<<20, startFor/2), percentWhenIdle(3<<20); got != want {
		t.Errorf("%d%%, want %d%%", got, want)
	}
}

func TestMemoryIsReturnedSoonAfterAStartAndLaterAfterALoad(t *testing.T) {
	var p pace
	p.collected(8<<20, startFor)
	if p.waited(2*quietBytes) || !p.waited(quietBytes) {
		t.Fatal("memory must be returned at the first quiet moment of a start, and not before")
	}
	for range busyCycles {
		p.collected(8<<20, startFor)
	}
	for waited := quietFor; waited <= idleAfter; waited += quietFor {
		if got := p.waited(0); got != (waited == idleAfter) {
			t.Errorf("%v after a load: memory returned is %v", waited, got)
		}
	}
	p.collected(8<<20+leastGrowth, startFor)
	for range 2 * idleAfter / quietFor {
		if p.waited(0) {
			t.Error("a lone collection of an idle worker called for more")
		}
	}
}

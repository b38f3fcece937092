package task

import (
	"math"
	"testing"
	"testing/synctest"
	"time"
)

func join(b *MemoryBudget, tasks int) (shares []*MemoryShare) {
	for range tasks {
		shares = append(shares, b.Join())
	}
	return shares
}

func TestSharesNeverAddUpToMoreThanTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = 460 << 20
		shares := join(NewMemoryBudget(limit), 100)
		for _, busy := range []int{0, 1, 10, 100, 3} {
			for _, s := range shares[:busy] {
				s.hold(1 << 20)
				s.hold(-1 << 20)
			}
			time.Sleep(busyPeriod)
			var sum int64
			for _, s := range shares {
				sum += s.ReadAhead() + s.InFlightLimit()
			}
			if sum > limit/4 || busy > 0 && sum < limit/4-1000 {
				t.Errorf("with %d busy tasks, the shares add up to %d of %d", busy, sum, limit/4)
			}
			if first, last := shares[0].ReadAhead(), shares[99].ReadAhead(); (first > last) != (busy > 0 && busy < 100) {
				t.Errorf("with %d busy tasks, the first may read %d ahead and the last %d", busy, first, last)
			}
		}
	})
}

func TestALateTaskGetsOnlyWhatOthersDoNotHold(t *testing.T) {
	budget := NewMemoryBudget(math.MaxInt64)
	early := budget.Join()
	early.hold(defaultMemoryBudget / 2)
	late := budget.Join()
	if got := late.InFlightLimit(); got != minShare/2 {
		t.Errorf("while the budget is used up: %d", got)
	}
	early.hold(-defaultMemoryBudget / 2)
	early.Leave()
	if got := late.InFlightLimit(); got < defaultMemoryBudget/4 {
		t.Errorf("alone: %d", got)
	}
}

func TestAnAbandonedQueueGivesItsBytesBackOnce(t *testing.T) {
	budget := NewMemoryBudget(math.MaxInt64)
	q := NewInflightQueue[int](budget.Join(), nil)
	size := Size{Records: 1, Bytes: 1000}
	q.Push(new(int), size)
	q.Close()
	q.Discard()
	q.Release(size)
	if held := budget.inFlight.Load(); held != 0 {
		t.Errorf("%d bytes are still counted", held)
	}
}

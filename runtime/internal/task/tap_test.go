package task

import (
	"testing"

	"github.com/penstock-connect/penstock/internal/kafka/recordbatch"
)

func TestAWatcherThatTakesNothingHoldsNoTaskUp(t *testing.T) {
	var tap Tap
	mine, other := TaskTap{&tap, "mine", 3, nil}, TaskTap{&tap, "other", 0, nil}
	w, stop := tap.Watch("mine")
	value, described := make([]byte, 1<<20), 0
	describe := func() Passed { described++; return Passed{Record: recordbatch.Record{Value: value}} }
	var missed int64
	for range 10 {
		for range 1000 {
			mine.Show(1, 0, describe)
			other.Show(1, 0, describe)
		}
		missed += w.Refill()
	}
	value[0] = 1
	first := <-w.Passed()
	if described != WatchedAtOnce || missed != 10_000-WatchedAtOnce || other.IsWatched() {
		t.Errorf("%d records were described, and %d missed", described, missed)
	}
	if first.Task != 3 || len(first.Value) != WatchedBytes || first.ValueSize != len(value) || first.Value[0] != 0 || first.Key != nil {
		t.Errorf("task %d gave %d of %d bytes, starting %d", first.Task, len(first.Value), first.ValueSize, first.Value[0])
	}
	if stop(); mine.IsWatched() || testing.AllocsPerRun(10, func() { mine.IsWatched() }) > 0 {
		t.Error("a tap with no watcher is not free")
	}
}

func TestWatchersAreBounded(t *testing.T) {
	var tap Tap
	var stop func()
	for range MaxWatchers {
		_, stop = tap.Watch("a")
	}
	if w, _ := tap.Watch("b"); w != nil {
		t.Error("one too many was let in")
	}
	stop()
	if w, _ := tap.Watch("b"); w == nil {
		t.Error("a freed place was not given")
	}
}

package fault_test

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-connect/penstock/internal/fault"
)

// reporting returns a tracker, and a check of what it reported since the last check.
func reporting(t *testing.T, after time.Duration) (*fault.Tracker[int], func(...string)) {
	var mu sync.Mutex
	var got []string
	tracker := &fault.Tracker[int]{ReportAfter: after, Report: func(f fault.Fault) {
		mu.Lock()
		defer mu.Unlock()
		got = append(got, fmt.Sprint(f.Cause))
	}}
	return tracker, func(want ...string) {
		t.Helper()
		synctest.Wait()
		mu.Lock()
		defer mu.Unlock()
		if !slices.Equal(got, want) {
			t.Fatalf("reported %q, want %q", got, want)
		}
		got = nil
	}
}

func TestTheOldestFaultIsReportedUntilNoneIsLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tracker, reported := reporting(t, 0)
		began := time.Now()
		for source, text := range []string{"a", "b", "c"} {
			tracker.Set(source, errors.New(text))
			time.Sleep(time.Second)
		}
		tracker.Set(0, errors.New("a"))
		reported("a")
		tracker.Set(0, errors.New("a, reworded"))
		reported("a, reworded")
		if f := tracker.Oldest(); !f.Since.Equal(began) || !f.Last.Equal(time.Now()) {
			t.Errorf("the oldest fault is %+v, want it to span from %v until now", f, began)
		}
		tracker.Set(0, nil)
		reported("b")
		tracker.SetSince(3, errors.New("d"), began)
		reported("d")
		tracker.ClearFunc(func(source int, _ fault.Fault) bool { return source != 2 })
		reported("c")
		tracker.Set(2, nil)
		tracker.Set(2, nil)
		reported("<nil>")
	})
}

func TestAShortFaultIsNotReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tracker, reported := reporting(t, 2*time.Second)
		tracker.Set(0, errors.New("short"))
		time.Sleep(time.Second)
		tracker.Set(1, errors.New("long"))
		tracker.Set(0, nil)
		time.Sleep(1999 * time.Millisecond)
		reported()
		time.Sleep(time.Millisecond)
		reported("long")
		tracker.Close()
		tracker.Set(1, nil)
		reported()
	})
}

func TestWatchReportsSilenceButKeepsAKnownCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tracker, reported := reporting(t, 0)
		timesOut := func(taking time.Duration) bool {
			stop := tracker.Watch(0, time.Second, func() error { return errors.New("no answer") })
			time.Sleep(taking)
			return stop()
		}
		if timesOut(time.Millisecond) || !timesOut(time.Minute) {
			t.Error("only the slow request should time out")
		}
		tracker.Set(0, errors.New("refused"))
		timesOut(time.Minute)
		reported("no answer", "refused")
	})
}

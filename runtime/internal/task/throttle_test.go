package task

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-connect/penstock/runtime/internal/spec"
)

func TestAThrottleShowsUntilAWhileAfterItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		notices, statuses := make(chan string, 10), make(chan Status, 10)
		report := NewReporter(Options{Spec: new(spec.Connector), OnStatus: func(s Status) { statuses <- s }})
		report.Redact = func(text string) string { return text }
		report.Status.Start()
		defer report.Status.Stop()
		throttle := NewThrottle(report, NewNotices(func(_, text string) { notices <- text }))
		defer throttle.Close()

		began := time.Now()
		report.Status.Await(AwaitingKafka)
		throttle.Add(15 * time.Second)
		time.Sleep(5 * time.Second)
		throttle.Add(time.Second)
		throttle.Add(15 * time.Second)
		if got := report.Counters.Stats().Throttled; got != 5*time.Second {
			t.Errorf("after 5 s, %v are counted", got)
		}
		if text := <-notices; text != errThrottled.Error() || !throttle.IsRecent() {
			t.Errorf("the notice is %q", text)
		}
		if s := <-statuses; !errors.Is(s.Trouble, errThrottled) {
			t.Errorf("a silence during the throttle shows as: %v", s.Trouble)
		}
		if s := <-statuses; !errors.Is(s.Trouble, silences[AwaitingKafka]) {
			t.Errorf("a silence after the throttle shows as: %v", s.Trouble)
		}
		if text := <-notices; text != "" || throttle.IsRecent() || time.Since(began) != 20*time.Second+throttleShownFor {
			t.Errorf("after %v the notice is %q", time.Since(began), text)
		}
		if got := report.Counters.Stats().Throttled; got != 20*time.Second {
			t.Errorf("overlapping throttles add up to %v", got)
		}
	})
}

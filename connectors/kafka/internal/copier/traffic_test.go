package copier

import (
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

func TestAgesAreSummedUpOverTheLastMinute(t *testing.T) {
	var carried traffic
	began := time.Unix(1e9, 0)
	poll := func(after time.Duration, records int, oldest, newest time.Duration) {
		now := began.Add(after)
		carried.polled(&polledChunk{records: records, oldest: now.Add(-oldest), newest: now.Add(-newest)}, 0, now)
	}
	want := func(after time.Duration, values ...float64) {
		t.Helper()
		got := map[*connect.Metric]float64{ageMetrics.least: -1, ageMetrics.most: -1, ageMetrics.mean: -1}
		carried.report(func(m *connect.Metric, value float64, _ ...string) { got[m] = value }, began.Add(after))
		for i, m := range []*connect.Metric{ageMetrics.latest, ageMetrics.least, ageMetrics.most, ageMetrics.mean} {
			if got[m] != values[i] {
				t.Errorf("after %v, %s is %v, want %v", after, m.Name, got[m], values[i])
			}
		}
	}
	poll(0, 3, 9*time.Second, time.Second)
	poll(40*time.Second, 1, 3*time.Second, 3*time.Second)
	want(41*time.Second, 3000, 1000, 9000, 4500)
	want(75*time.Second, 3000, 3000, 3000, 3000)
	want(110*time.Second, 3000, -1, -1, -1)
}

package task

import (
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/fetch"
)

// These are what every open sink task measures.
var (
	SinkLag = &connect.Metric{
		Name: "penstock_sink_lag_records", Labels: []string{"topic", "partition"},
		Help: "Offsets of a partition that the sink has not confirmed yet. While no task runs, task 0 reports it from the committed offsets.",
	}
	SinkPartitions = &connect.Metric{Name: "kafka_connect_sink_task_partition_count", Help: "Partitions that the task is assigned."}
	SinkMetrics    = []*connect.Metric{SinkLag, SinkPartitions, fetch.RecordsLag}
)

// SinkStats are the counters that only a sink has. In its [Stats], Polled counts the
// records read, and Written those that the sink confirmed.
type SinkStats struct {
	Put                        int64
	PutTimes                   RecentTimes
	CommitsSkipped             int64
	LettersSent, LettersFailed int64
	BytesFetched               int64
	// Brokers are those being read from.
	Brokers int64
}

const timesWindow = 30 * time.Second

// RecentTimes sums up durations from this window of time and the one before.
type RecentTimes struct {
	windows [2]struct {
		start        time.Time
		count        int64
		sum, longest time.Duration
	}
}

// Observe counts a duration that began at a time.
func (r *RecentTimes) Observe(at time.Time, d time.Duration) {
	w := &r.windows[0]
	if at.Sub(w.start) >= timesWindow {
		r.windows[1] = *w
		w.start, w.count, w.sum, w.longest = at, 0, 0, 0
	}
	w.count, w.sum, w.longest = w.count+1, w.sum+d, max(w.longest, d)
}

// Summary returns the average and the longest, which are zero if there were none lately.
func (r *RecentTimes) Summary(now time.Time) (average, longest time.Duration) {
	var count int64
	for _, w := range r.windows {
		if now.Sub(w.start) < 2*timesWindow {
			count, average, longest = count+w.count, average+w.sum, max(longest, w.longest)
		}
	}
	return average / time.Duration(max(count, 1)), longest
}

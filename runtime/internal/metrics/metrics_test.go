package metrics

import (
	"bytes"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/member"
	"github.com/penstock-connect/penstock/runtime/internal/task"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

type report = func(*connect.Metric, float64, ...string)

type fakeTask struct {
	stats   task.Stats
	measure func(report)
}

func (f fakeTask) Stats() task.Stats { return f.stats }
func (f fakeTask) Measure(r report)  { f.measure(r) }

var depth = &connect.Metric{Name: "queue_depth", Help: "Depth.", Labels: []string{"queue"}}

// scrape returns the reply's body, and what was logged.
func scrape(t *testing.T, r Reading) (body, logged string) {
	t.Helper()
	set, err := New([]connect.Plugin{{Class: "a", Metrics: []*connect.Metric{depth}}})
	if err != nil {
		t.Fatal(err)
	}
	var log bytes.Buffer
	reply := httptest.NewRecorder()
	set.Handler(func() Reading { return r }, slog.New(slog.NewTextHandler(&log, nil))).
		ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if reply.Code != http.StatusOK {
		t.Fatalf("got %d %s", reply.Code, reply.Body)
	}
	return reply.Body.String(), log.String()
}

func wantLines(t *testing.T, body string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if !strings.Contains(body, "\n"+line+"\n") {
			t.Errorf("no line %s", line)
		}
	}
}

func TestEveryMetricIsRendered(t *testing.T) {
	stats := task.Stats{Polled: 21, Written: 10, Filtered: 1, Dropped: 2, DeadLetters: 3, Undelivered: 5}
	stats.Latency = task.Histogram{Buckets: [len(task.LatencyBounds)]uint64{4, 0, 5}, Count: 10, Seconds: 200}
	sinkStats := task.Stats{IsSink: true, Polled: 9, Sink: task.SinkStats{Put: 8}}
	sinkStats.Sink.PutTimes.Observe(time.Now().Add(-time.Hour), time.Second)
	sinkStats.Sink.PutTimes.Observe(time.Now(), 2*time.Millisecond)
	sinkStats.Sink.PutTimes.Observe(time.Now(), 4*time.Millisecond)
	since, name := time.Unix(1700000000, 0), "a \"b\"\n"
	body, logged := scrape(t, Reading{
		DeliveryTimeout: 1500 * time.Millisecond, Damaged: map[string]int64{"configs": 2},
		Group: member.View{Rounds: 3, Owned: map[wire.Job]bool{wire.ConnectorJob("x"): true, {Connector: "x"}: true, {Connector: "y"}: true}},
		Jobs: map[wire.Job]Job{
			wire.ConnectorJob(name):   {State: wire.StateRunning, StalledSince: since, StallCause: "setup"},
			{Connector: "x"}:          {State: wire.StateRunning, Task: fakeTask{stats, func(r report) { r(depth, 7, "q") }}},
			{Connector: "x", Task: 1}: {State: wire.StateFailed, Task: fakeTask{sinkStats, func(report) {}}},
			{Connector: "x", Task: 2}: {State: wire.StateUnassigned, StalledSince: since, StallCause: "kafka"},
		},
	})
	wantLines(t, body,
		`kafka_connect_connector_status{connector="a \"b\"\n",status="running"} 1`,
		`kafka_connect_worker_connector_total_task_count{connector="a \"b\"\n"} 0`,
		`kafka_connect_worker_connector_total_task_count{connector="x"} 3`,
		`kafka_connect_worker_connector_failed_task_count{connector="x"} 1`,
		`kafka_connect_worker_connector_paused_task_count{connector="x"} 0`,
		`kafka_connect_connector_task_status{connector="x",status="failed",task="1"} 1`,
		`kafka_connect_worker_connector_count 1`, `kafka_connect_worker_task_count 3`,
		`kafka_connect_coordinator_assigned_connectors 1`, `kafka_connect_coordinator_assigned_tasks 2`,
		`kafka_connect_task_error_total_records_skipped{connector="x",task="0"} 5`,
		`penstock_task_stalled{connector="x",task="0"} 0`, `penstock_task_stalled{connector="x",task="2"} 1`,
		`penstock_task_stalled_since_timestamp_seconds{cause="kafka",connector="x",task="2"} 1.7e+09`,
		`penstock_task_record_latency_seconds_bucket{connector="x",task="0",le="0.0025"} 4`,
		`penstock_task_record_latency_seconds_bucket{connector="x",task="0",le="120"} 9`,
		`penstock_task_record_latency_seconds_bucket{connector="x",task="0",le="+Inf"} 10`,
		`penstock_worker_damaged_records_total{topic="configs"} 2`, `penstock_worker_delivery_timeout_seconds 1.5`,
		`kafka_connect_sink_task_sink_record_read_total{connector="x",task="1"} 9`,
		`kafka_connect_sink_task_sink_record_send_total{connector="x",task="1"} 8`,
		`kafka_connect_sink_task_put_batch_avg_time_ms{connector="x",task="1"} 3`,
		`kafka_connect_sink_task_put_batch_max_time_ms{connector="x",task="1"} 4`,
		`queue_depth{connector="x",queue="q",task="0"} 7`)
	for _, f := range newBuiltin().all {
		wantLines(t, body, "# HELP "+f.Name+" "+f.Help)
	}
	problems, err := promlint.New(strings.NewReader(body)).Lint()
	// Strimzi's dashboards need these two names as they are.
	problems = slices.DeleteFunc(problems, func(p promlint.Problem) bool {
		return strings.HasPrefix(p.Metric, "kafka_connect_sink_task_put_batch_")
	})
	if err != nil || len(problems) > 0 || logged != "" {
		t.Errorf("lint: %v, %v; logged: %s", problems, err, logged)
	}
}

func TestAFaultyMeasurerCostsOnlyItsOwnSeries(t *testing.T) {
	for fault, measure := range map[string]func(report){
		"was collected before": func(r report) { r(depth, 1, "twice"); r(depth, 2, "twice") },
		"label cardinality":    func(r report) { r(depth, 1) },
		"not valid UTF-8":      func(r report) { r(depth, 1, "\xff") },
		"no Plugin.Metrics":    func(r report) { r(nil, 1); r(&connect.Metric{Name: "stray"}, 1) },
	} {
		var late report
		body, logged := scrape(t, Reading{Jobs: map[wire.Job]Job{
			{Connector: "x"}: {Task: fakeTask{measure: func(r report) { measure(r); r(depth, 7, "q"); late = r }}},
		}})
		late(depth, 1, "late")
		wantLines(t, body, `queue_depth{connector="x",queue="q",task="0"} 7`, "kafka_connect_worker_task_count 1")
		if !strings.Contains(logged, fault) {
			t.Errorf("the log lacks %q: %s", fault, logged)
		}
	}
}

func TestDeclarationsAreChecked(t *testing.T) {
	labelled := func(labels ...string) *connect.Metric { return &connect.Metric{Name: "m", Help: "H.", Labels: labels} }
	for _, c := range []struct {
		metric *connect.Metric
		want   string
	}{
		{nil, "nil"},
		{&connect.Metric{Name: "a-b", Help: "H."}, "not a metric name"},
		{&connect.Metric{Name: "m"}, "no Help"},
		{&connect.Metric{Name: "go_threads", Help: "H."}, "the worker's"},
		{&connect.Metric{Name: "penstock_task_stalled", Help: "H."}, "the worker's"},
		{&connect.Metric{Name: "penstock_task_record_latency_seconds_sum", Help: "H."}, "the worker's"},
		{&connect.Metric{Name: depth.Name, Help: depth.Help}, "declared differently by first"},
		{labelled("__a"), "not a label name"},
		{labelled("task"), "the worker adds"},
		{labelled("a", "a"), "twice"},
	} {
		_, err := New([]connect.Plugin{{Class: "first", Metrics: []*connect.Metric{depth}}, {Class: "second", Metrics: []*connect.Metric{c.metric}}})
		if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), "second") {
			t.Errorf("%v: got %v, want %q", c.metric, err, c.want)
		}
	}
}

func TestPluginsShareAMetric(t *testing.T) {
	set, err := New([]connect.Plugin{{Class: "a", Metrics: []*connect.Metric{depth}}, {Class: "b", Metrics: []*connect.Metric{new(*depth)}}})
	if err != nil {
		t.Fatal(err)
	}
	shared := set.Definitions()[len(set.all):]
	if len(shared) != 1 || !slices.Equal(shared[0].Classes, []string{"a", "b"}) || !slices.Equal(shared[0].Labels, []string{"connector", "task", "queue"}) {
		t.Errorf("got %+v", shared)
	}
}

package runtime_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime"
)

func scrapeOf(w *runtime.Worker) string {
	reply := httptest.NewRecorder()
	w.Metrics().ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return reply.Body.String()
}

// badMeasurer is an idle source that panics when it is measured.
type badMeasurer struct{}

func (badMeasurer) Declare(*connect.Config)                           {}
func (badMeasurer) Settle([]connect.Outcome)                          {}
func (badMeasurer) Close(context.Context) error                       { return nil }
func (badMeasurer) Measure(func(*connect.Metric, float64, ...string)) { panic("no ruler") }

func (badMeasurer) Plan(context.Context, connect.Env, int) ([]map[string]string, error) {
	return []map[string]string{{}}, nil
}

func (b badMeasurer) Open(context.Context, connect.Env) (connect.SourceTask, error) { return b, nil }

func (badMeasurer) Poll(ctx context.Context, _ []connect.Record) (int, error) {
	<-ctx.Done()
	return 0, ctx.Err()
}

func measuredPlugin(metrics ...*connect.Metric) connect.Plugin {
	return connect.Plugin{Class: "Measured", New: func() connect.Source { return badMeasurer{} }, Metrics: metrics}
}

func TestMetricsNeedNoRun(t *testing.T) {
	t.Parallel()
	declaring := func(name string) (*runtime.Worker, error) {
		return runtime.New(must(runtime.LoadSettings(map[string]string{"bootstrap.servers": "127.0.0.1:1"})),
			runtime.Options{Plugins: []connect.Plugin{measuredPlugin(&connect.Metric{Name: name, Help: "Help.", Counter: true})}})
	}
	w := must(declaring("rows_total"))
	wantText(t, scrapeOf(w), "\npenstock_worker_ready 0\n", "\nkafka_connect_worker_task_count 0\n")
	wantText(t, fmt.Sprint(w.MetricDefinitions()), "{rows_total Help. counter [connector task] [Measured]}", "histogram [connector task] []}")
	_, err := declaring("rows total")
	wantText(t, fmt.Sprint(err), "Measured", `"rows total" is not a metric name`)
}

func TestAPanicInMeasureFailsThatTaskAlone(t *testing.T) {
	w := newBench(t).start(nil, measuredPlugin())
	w.create("good", counting("out"))
	w.create("bad", map[string]string{"connector.class": "Measured"})
	w.waitStates("good", "RUNNING RUNNING")
	w.waitStates("bad", "RUNNING RUNNING")
	wantText(t, scrapeOf(w.Worker), `kafka_connect_worker_connector_running_task_count{connector="good"} 1`)
	wantText(t, w.waitStates("bad", "RUNNING FAILED").Tasks[0].Trace, "no ruler")
	wantText(t, scrapeOf(w.Worker),
		`kafka_connect_worker_connector_running_task_count{connector="good"} 1`, `kafka_connect_worker_connector_failed_task_count{connector="bad"} 1`)
}

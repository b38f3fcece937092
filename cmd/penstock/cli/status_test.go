package cli

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/runtime"
	"github.com/penstock-connect/penstock/test/rig"
)

func TestStatusCoversEveryWorker(t *testing.T) {
	t.Parallel()
	o := startOperated(t, nil)
	o.startWorker(nil)
	o.write("s.properties", noteSinkFile+"tasks.max=2")
	o.run("apply DIR --wait --settle 0s", 0)
	produce := func() {
		rig.Check(t, o.kafka.Produce(&kgo.Record{Topic: "orders", Partition: 0}, &kgo.Record{Topic: "orders", Partition: 1}))
	}
	rig.Eventually(t, rig.Patience, func() error {
		produce()
		var activity runtime.Activity
		rig.Check(t, o.api.Get("/activity", &activity))
		s := activity.Connectors["s"]
		if len(s.Tasks) != 2 || s.Tasks[0].WorkerID == s.Tasks[1].WorkerID || s.Tasks[0].Written == 0 || s.Tasks[1].Written == 0 ||
			s.Written != s.Tasks[0].Written+s.Tasks[1].Written || !s.Complete || !s.Current {
			return fmt.Errorf("got %+v", activity)
		}
		return nil
	})
	o.run("pause s", 0)
	produce()
	rig.Eventually(t, rig.Patience, func() error {
		var report statusReport
		o.runJSON("status s --interval 100ms", 0, &report)
		row := report.Connectors[0]
		if row.State != statePaused || row.Lag == nil || row.Rate == nil || row.Tasks[0].Lag == nil || row.Tasks[1].Lag == nil ||
			*row.Tasks[0].Lag == 0 || *row.Tasks[1].Lag == 0 || *row.Lag != *row.Tasks[0].Lag+*row.Tasks[1].Lag {
			return fmt.Errorf("got %+v", row)
		}
		return nil
	})
	o.run("status t", 1, "the worker has s")
	o.run("delete s t", 1, "Connector t not found")
	o.expectNames("s")
	runLine(t.Context(), t, "__complete restart --url "+o.api.URL+" s", 0, "s\n:4")
}

func TestRatesGoByEachWorkersClockAndSumsNeedEveryWorker(t *testing.T) {
	activity := func(at, written0, written1 int64, complete bool) runtime.Activity {
		return runtime.Activity{
			Workers: []runtime.WorkerActivity{{WorkerID: "a", TimeMillis: at}, {WorkerID: "b", TimeMillis: 2 * at}},
			Connectors: map[string]runtime.ConnectorActivity{"c": {Figures: runtime.Figures{Lag: new(int64(9))}, Complete: complete, Tasks: []runtime.TaskActivity{
				{ID: 0, WorkerID: "a", Figures: runtime.Figures{Written: written0}}, {ID: 1, WorkerID: "b", Figures: runtime.Figures{Written: written1}},
			}}},
		}
	}
	status := runtime.ConnectorStatus{Tasks: []runtime.TaskStatus{{ID: 0}, {ID: 1}}}
	for complete, want := range map[bool]string{true: "60/s 9", false: "- -"} {
		report := statusReport{activity: activity(3000, 200, 40, complete)} // task 1 has restarted
		if rate, lag := report.rowOf("c", status, activity(1000, 100, 500, true)).cells(); rate+" "+lag != want {
			t.Errorf("got %s %s, want %s", rate, lag, want)
		}
	}
}

// interrupter ends a command once it has written the text.
type interrupter struct {
	strings.Builder
	at        func(string) bool
	interrupt func()
}

func (w *interrupter) Write(p []byte) (int, error) {
	if w.Builder.Write(p); w.at(w.String()) {
		w.interrupt()
	}
	return len(p), nil
}

func TestWatchPrintsALineOfJSONAtEachInterval(t *testing.T) {
	t.Parallel()
	o := startOperated(t, nil)
	o.write("a.properties", noteSinkFile+`name=a\u202e`) // it would reverse the rest of the line
	o.run("apply DIR --wait --settle 0s", 0)
	ctx, interrupt := context.WithCancel(t.Context())
	out := &interrupter{at: func(text string) bool { return strings.Count(text, "\n") == 2 }, interrupt: interrupt}
	code := execute(ctx, rootCommand(Options{}), strings.Fields("status -w --json --interval 100ms --url "+o.api.URL), out, t.Output())
	if code != 0 || strings.Count(out.String(), `"name":"a\u202e"`) != 2 {
		t.Errorf("it exited %d after %s", code, out)
	}
}

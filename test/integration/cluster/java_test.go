//go:build integration

package cluster

import (
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/test/counter"
	"github.com/penstock-connect/penstock/test/rig"
)

// javaExit is a JVM's exit code after SIGTERM.
const javaExit = 143

func startJava(t *testing.T, group string, properties map[string]string) *rig.Worker {
	jars, err := rig.KafkaClassPath()
	rig.Check(t, err)
	classes, err := rig.CompileJava("../../counter/java", jars)
	rig.Check(t, err)
	o := options(group, properties)
	o.ClassPath = rig.ClassPath{classes}
	return rig.NewJavaWorker(t, o)
}

// get returns a reply's JSON with its keys sorted.
func get(t *testing.T, w *rig.Worker, path string) string {
	t.Helper()
	var reply any
	rig.Eventually(t, rig.Patience, func() error { return w.Get(path, &reply) })
	text, err := json.Marshal(reply)
	rig.Check(t, err)
	return string(text)
}

// deployment is a connector in each target state.
type deployment struct {
	running, paused, stopped string
	replies                  map[string]string // by path
}

func deploy(t *testing.T, w *rig.Worker) deployment {
	d := deployment{replies: map[string]string{}}
	d.running = counting(t, w, 2, "note", `"é😀<\`)
	d.paused, d.stopped = counting(t, w, 1), counting(t, w, 1)
	for _, name := range []string{d.running, d.paused, d.stopped} {
		waitProgress(t, name, 1)
	}
	rig.Check(t, w.Expect(http.StatusAccepted, http.MethodPut, "/connectors/"+d.paused+"/pause", nil))
	rig.Eventually(t, rig.Patience, func() error {
		return w.Expect(http.StatusNoContent, http.MethodPut, "/connectors/"+d.stopped+"/stop", nil)
	})
	d.waitStates(t, w)
	rig.Eventually(t, rig.Patience, func() error {
		want := fmt.Sprintf(`{"next":%d}`, read(t, d.stopped).next["0"])
		if got := get(t, w, "/connectors/"+d.stopped+"/offsets"); !strings.Contains(got, want) {
			return fmt.Errorf("offsets %s, want %s", got, want)
		}
		return nil
	})
	for _, path := range []string{d.running, d.running + "/tasks", d.running + "/topics", d.paused, d.stopped, d.stopped + "/offsets"} {
		d.replies[path] = get(t, w, "/connectors/"+path)
	}
	return d
}

func (d deployment) waitStates(t *testing.T, w *rig.Worker) {
	t.Helper()
	rig.Check(t, w.WaitState(d.running, "RUNNING", 2))
	rig.Check(t, w.WaitState(d.paused, "PAUSED", 1))
	rig.Check(t, w.WaitState(d.stopped, "STOPPED", 0))
}

// carriesOn checks that w finds all as its forerunner left it, and goes on from there.
func (d deployment) carriesOn(t *testing.T, w *rig.Worker) {
	t.Helper()
	d.waitStates(t, w)
	for path, want := range d.replies {
		if got := get(t, w, "/connectors/"+path); got != want {
			t.Errorf("GET %s\n got %s\nwant %s", path, got, want)
		}
	}
	wantEachOnce(t, d.running, 2)
	for _, name := range []string{d.paused, d.stopped} {
		rig.Check(t, w.Expect(http.StatusAccepted, http.MethodPut, "/connectors/"+name+"/resume", nil))
		wantEachOnce(t, name, 1)
	}
}

func TestJavaAndPenstockSwapPlaces(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"disabled", "enabled"} {
		t.Run("exactly-once "+mode, func(t *testing.T) {
			t.Parallel()
			group := rig.Name("swap")
			properties := map[string]string{"exactly.once.source.support": mode, "offset.storage.partitions": "5", "offset.flush.interval.ms": "500"}
			java := startJava(t, group, properties)
			ofJava := deploy(t, java)
			terminate(t, java, javaExit)

			penstock := rig.NewPenstock(t, options(group, properties))
			ofJava.carriesOn(t, penstock)
			ofPenstock := deploy(t, penstock)
			terminate(t, penstock, 0)

			rig.Check(t, java.Restart())
			ofPenstock.carriesOn(t, java)
			wantEachOnce(t, ofJava.running, 2)
		})
	}
}

func TestAJavaWorkerInTheGroupDoesNoHarm(t *testing.T) {
	t.Parallel()
	properties := map[string]string{"session.timeout.ms": "6000", "heartbeat.interval.ms": "500"}
	penstock := startWorkers(t, 1, properties)[0]
	name := counting(t, penstock, 4)
	waitSpread(t, name, 4, penstock)

	java := startJava(t, penstock.Group, properties)
	waitSpread(t, name, 4, penstock)
	// Java reads the statuses that Penstock wrote, and forwards a write to it.
	status, err := java.WaitStatus(name, func(s rig.Status) bool { return len(s.Tasks) == 4 })
	if rig.Check(t, err); status.Tasks[3].State != "RUNNING" || status.Tasks[3].WorkerID != penstock.Addr {
		t.Errorf("Java shows %+v", status)
	}
	waitSpread(t, counting(t, java, 2), 2, penstock)
	wantEachOnce(t, name, 4)
	if starts := taskStarts(penstock); starts != 6 || !strings.Contains(penstock.Log(), "A Java worker has joined") {
		t.Errorf("%d starts for 6 tasks, or no warning", starts)
	}

	late := options(penstock.Group, properties)
	late.NoWait = true
	refused := rig.NewPenstock(t, late)
	code, err := refused.WaitExit()
	if text := refused.Log(); err != nil || code == 0 || !strings.Contains(text, "live Java workers") || strings.Contains(text, "Joined") {
		t.Errorf("a worker that met Java exited with %d, %v:\n%s", code, err, text)
	}
}

func TestAKilledJavaWorkersStatusesAreReadAndItsTasksTakenOver(t *testing.T) {
	t.Parallel()
	group := rig.Name("status")
	properties := map[string]string{"session.timeout.ms": "6000", "heartbeat.interval.ms": "500"}
	// A worker answers from the topics before it has joined. In a second group on
	// them, whose rounds a frozen member holds up, all it shows has come from Java.
	onlooker := options(group, map[string]string{"group.id": group + "-onlookers", "session.timeout.ms": "600000", "rebalance.timeout.ms": "600000"})
	rig.NewPenstock(t, onlooker).Freeze()
	java := startJava(t, group, properties)
	name := counting(t, java, 1)
	rig.Check(t, java.CreateConnector("broken", map[string]string{"connector.class": counter.Class, "topic": "t", "batch": "many"}))
	failed, err := java.WaitStatus("broken", func(s rig.Status) bool { return len(s.Tasks) == 1 && s.Tasks[0].State == "FAILED" })
	rig.Check(t, err)
	waitProgress(t, name, 1)
	java.Kill()

	onlooker.NoWait = true
	reader := rig.NewPenstock(t, onlooker)
	_, err = reader.WaitStatus("broken", func(s rig.Status) bool { return reflect.DeepEqual(s, failed) })
	rig.Check(t, err)
	reader.Kill()

	penstock := rig.NewPenstock(t, options(group, properties))
	waitSpread(t, name, 1, penstock)
	if found := waitProgress(t, name, 1); found.skipped > 0 {
		t.Errorf("%d records lost", found.skipped)
	}
}

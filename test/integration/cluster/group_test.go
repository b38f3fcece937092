//go:build integration

package cluster

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/test/counter"
	"github.com/penstock-connect/penstock/test/rig"
)

func taskStarts(workers ...*rig.Worker) (n int) {
	for _, w := range workers {
		n += strings.Count(w.Log(), "level=INFO msg=Starting connector=")
	}
	return n
}

func TestAKilledWorkersTasksMoveAndNoOthers(t *testing.T) {
	t.Parallel()
	const session = 6 * time.Second
	for _, victim := range []string{"leader", "follower"} {
		t.Run(victim, func(t *testing.T) {
			t.Parallel()
			workers := startWorkers(t, 3, map[string]string{"session.timeout.ms": fmt.Sprint(session.Milliseconds())})
			name := counting(t, workers[0], 12)
			before := waitSpread(t, name, 12, workers...)
			waitProgress(t, name, 12)
			killed, survivors := leaderOf(t, workers)
			if victim == "follower" {
				killed, survivors[0] = survivors[0], killed
			}
			starts := taskStarts(survivors...)

			killed.Kill()
			killedAt := time.Now()
			after := waitSpread(t, name, 12, survivors...)
			took := time.Since(killedAt)
			if t.Logf("the tasks ran again %v after the kill", took); took > session+5*time.Second {
				t.Errorf("that is over the session timeout of %v plus 5 s", session)
			}
			for task, owner := range before {
				if owner != killed.Addr && after[task] != owner {
					t.Errorf("task %d moved from %s to %s", task, owner, after[task])
				}
			}
			if found := waitProgress(t, name, 12); found.skipped > 0 {
				t.Errorf("%d records lost", found.skipped)
			}
			if started := taskStarts(survivors...) - starts; started != 4 {
				t.Errorf("%d tasks were started, want the 4 that moved", started)
			}
		})
	}
}

func TestWritesThroughFollowersCanBeReadAtOnce(t *testing.T) {
	t.Parallel()
	workers := startWorkers(t, 3, nil)
	busy := counting(t, workers[0], 3)
	waitSpread(t, busy, 3, workers...)
	_, followers := leaderOf(t, workers)
	for i := range 20 {
		name := fmt.Sprint("c/", i)
		rig.Check(t, followers[i%2].CreateConnector(name, map[string]string{"connector.class": counter.Class, "topic": "unused", "limit": "0"}))
		for _, w := range workers {
			rig.Check(t, w.Expect(http.StatusOK, http.MethodGet, fmt.Sprint("/connectors/c%2F", i, "/config"), nil))
			rig.Check(t, w.Expect(http.StatusOK, http.MethodGet, fmt.Sprint("/connectors/c%2F", i, "/status"), nil))
		}
	}
	for i := range 20 {
		rig.Check(t, followers[0].WaitState(fmt.Sprint("c/", i), "RUNNING", 1))
	}
	if starts := taskStarts(workers...); starts != 23 {
		t.Errorf("%d task starts for 23 tasks", starts)
	}
	// Whoever is asked, the restart reaches the owner.
	for i, w := range workers {
		for task := range 3 {
			rig.Check(t, w.Expect(http.StatusNoContent, http.MethodPost, fmt.Sprintf("/connectors/%s/tasks/%d/restart", busy, task), nil))
			rig.Eventually(t, rig.Patience, func() error {
				if got, want := taskStarts(workers...), 23+3*i+task+1; got != want {
					return fmt.Errorf("%d task starts, want %d", got, want)
				}
				return nil
			})
		}
	}
	wantEachOnce(t, busy, 3)
}

func TestARollingRestartLosesAndDoublesNothing(t *testing.T) {
	t.Parallel()
	// Were a clean stop to wait for the session to expire, this test would time out.
	workers := startWorkers(t, 3, map[string]string{"session.timeout.ms": "600000", "offset.flush.interval.ms": "600000"})
	name := counting(t, workers[0], 12, "batch", "20")
	for _, w := range workers {
		waitSpread(t, name, 12, workers...)
		waitProgress(t, name, 12)
		terminate(t, w, 0)
		rig.Check(t, w.Restart())
	}
	waitSpread(t, name, 12, workers...)
	rig.Check(t, workers[1].Expect(http.StatusOK, http.MethodPatch, "/connectors/"+name+"/config", map[string]string{"tasks.max": "15"}))
	waitSpread(t, name, 15, workers...)
	wantEachOnce(t, name, 15)
}

func TestADepartedWorkersTasksWaitOutTheDelay(t *testing.T) {
	t.Parallel()
	workers := startWorkers(t, 2, map[string]string{"scheduled.rebalance.max.delay.ms": "4000"})
	name := counting(t, workers[0], 2)
	waitSpread(t, name, 2, workers...)
	leader, followers := leaderOf(t, workers)
	left := time.Now()
	terminate(t, followers[0], 0)
	waitSpread(t, name, 2, leader)
	if took := time.Since(left); took < 4*time.Second {
		t.Errorf("the task moved after %v", took)
	}
}

func TestCallsBetweenWorkersMustBeSigned(t *testing.T) {
	t.Parallel()
	w := startWorkers(t, 1, nil)[0]
	name := counting(t, w, 1)
	rig.Check(t, w.WaitState(name, "RUNNING", 1))
	for _, route := range []struct{ method, path string }{{http.MethodPost, "/tasks"}, {http.MethodPut, "/fence"}} {
		for _, call := range []struct {
			signature, algorithm string
			want                 int
		}{{"", "", 400}, {"AAAA", "", 400}, {"AAAA", "HmacSHA1", 400}, {"not base64", "HmacSHA256", 400}, {"AAAA", "HmacSHA256", 403}} {
			request, err := http.NewRequest(route.method, w.URL+"/connectors/"+name+route.path, strings.NewReader("[]"))
			rig.Check(t, err)
			request.Header.Set("Content-Type", "application/json")
			request.Header.Set("X-Connect-Authorization", call.signature)
			request.Header.Set("X-Connect-Request-Signature-Algorithm", call.algorithm)
			response, err := http.DefaultClient.Do(request)
			rig.Check(t, err)
			if response.Body.Close(); response.StatusCode != call.want {
				t.Errorf("%v %v: got %d", route, call, response.StatusCode)
			}
		}
	}
	var tasks []struct{}
	if rig.Check(t, w.Get("/connectors/"+name+"/tasks", &tasks)); len(tasks) != 1 {
		t.Errorf("a refused call left %d tasks", len(tasks))
	}
}

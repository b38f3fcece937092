package rest

import (
	"bufio"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/runtime"
)

func TestRecordsAreOffByDefault(t *testing.T) {
	t.Parallel()
	n := startNode(t, startKafka(t), nil)
	n.expect("PUT /connectors/a/config", oneConfig, 201)
	for _, line := range []string{"GET /connectors/a/tail", "GET /connectors/a/dead-letters", "POST /connectors/a/dead-letters/replay"} {
		n.expect(line, "", 403, recordsKey+"=true")
	}
}

// tailUntil returns a function that reads a tail until a line holds each text.
func (n node) tailUntil(name string) func(texts ...string) {
	request, err := http.NewRequestWithContext(n.t.Context(), http.MethodGet, n.url+"/connectors/"+name+"/tail", nil)
	check(n.t, err)
	for name, value := range n.header {
		request.Header.Set(name, value)
	}
	response, err := n.client.Do(request) //nolint:bodyclose // at the test's end
	check(n.t, err)
	n.t.Cleanup(func() { response.Body.Close() })
	lines := bufio.NewScanner(response.Body)
	return func(texts ...string) {
		n.t.Helper()
		var seen []string
		for lines.Scan() {
			if seen = append(seen, lines.Text()); holdsAll(lines.Text(), texts) {
				return
			}
		}
		n.t.Fatalf("no line held %q: %v\n%s", texts, lines.Err(), strings.Join(seen, "\n"))
	}
}

func TestATailGathersEveryWorkersTasks(t *testing.T) {
	t.Parallel()
	broker, login := startKafka(t), props{"Authorization": "Basic YTpi"}
	settings := props{recordsKey: "true", passwordFileKey: writeFile(t, "a=b")}
	leader := startNode(t, broker, settings).with(login)
	follower := startNode(t, broker, settings).with(login)
	delete(settings, recordsKey)
	closed := startNode(t, broker, settings).with(login)
	hostOf := func(n node) string { return strings.Trim(strings.TrimPrefix(n.url, "http://"), "/") }
	leader.expect("PUT /connectors/a%2Fb/config", `{"connector.class":"OneRecord","tasks.max":3,"errors.deadletterqueue.topic.name":"dead"}`, 201)
	for _, n := range []node{leader, follower, closed} {
		waitForTask(follower, hostOf(n))
	}
	status, err := follower.worker.Status(t.Context(), "a/b")
	check(t, err)

	until := follower.tailUntil("a%2Fb")
	until(`"notice"`, hostOf(closed), recordsKey)
	until(`"watching"`, hostOf(leader), hostOf(follower))
	for _, task := range status.Tasks {
		if id := strconv.Itoa(task.ID); task.WorkerID != hostOf(closed) {
			leader.expect("POST /connectors/a%2Fb/tasks/"+id+"/restart", "", 204)
			until(`"task":`+id, `"outcome":"written","topic":"out"`, `"text":"hi"`)
		}
	}
	follower.expect("POST /connectors/a%2Fb/dead-letters/replay", "", 200, `"delivered":0`)
	follower.expect("GET /connectors/a%2Fb/dead-letters?limit=1001", "", 400, "1000")
	follower.expect("GET /connectors/other/tail", "", 404)
	leader.expect("DELETE /connectors/a%2Fb", "", 204)
	until(`"error"`, "404")
}

func waitForTask(n node, worker string) {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		status, _ := n.worker.Status(n.t.Context(), "a/b")
		if slices.ContainsFunc(status.Tasks, func(s runtime.TaskStatus) bool { return s.WorkerID == worker && s.State.State == "RUNNING" }) {
			return
		}
	}
	n.t.Fatalf("no task runs on %s", worker)
}

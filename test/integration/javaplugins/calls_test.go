//go:build integration && plugins

package javaplugins

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

// differences are those that docs/java-plugins.md lists. Each rewrites Java's outline
// for the roles with that ending.
var differences = []struct{ role, java, penstock string }{
	// A connector plans on its own thread, after each start.
	{"connector", "on another thread: taskClass\non another thread: taskConfigs 1\n", ""},
	{"connector", "\nstop\n", "\ntaskClass\ntaskConfigs 1\nstop\n"},
	// A new instance follows a pause.
	{"connector", "stop\nstart", "stop\ninitialize\nstart"},
	// The last commit is like the others, and all have the plugin's class loader.
	{"source-task", "\ncommit\nstop\n", "\nstop\n"},
	{"source-task", "commit without the plugin's class loader", "commit"},
}

func TestCallsAndThreadsAreJavas(t *testing.T) {
	java := rig.NewJavaWorker(t, newCluster(probePlugin))
	want := liveOneLife(t, java)
	java.Kill()
	got := liveOneLife(t, rig.NewPenstock(t, newCluster(probePlugin)))
	for _, role := range slices.Sorted(maps.Keys(want)) {
		for _, d := range differences {
			if !strings.HasSuffix(role, d.role) {
				continue
			}
			if !strings.Contains(want[role], d.java) {
				t.Errorf("%s: Java's calls lack the listed %q", role, d.java)
			}
			want[role] = strings.ReplaceAll(want[role], d.java, d.penstock)
		}
		if got[role] != want[role] {
			t.Errorf("%s got\n%s\nwant\n%s", role, got[role], want[role])
		} else {
			t.Logf("%s:\n%s", role, got[role])
		}
	}
}

// liveOneLife takes a source and a sink through a start, a retry, commits, a rebalance
// of the sink's group, a pause and their deletion. It returns each role's outline.
func liveOneLife(t *testing.T, w *rig.Worker) map[string]string {
	p := newProbe(t)
	p.createSource(t, w, 5, nil)
	p.await(t, "source-task", "commitRecord 4", "commit")

	sink := p.name + "-sink"
	rig.Check(t, w.CreateConnector(sink, map[string]string{"connector.class": "probe.ProbeSink", "folder": p.folder, "topics": p.name}))
	p.await(t, "sink-task", "preCommit [5]", "put []", "preCommit [5]")
	rig.Check(t, kafka.WaitGroupOffsets("connect-"+sink, p.name, map[int32]int64{0: 5}))

	other := rig.Name("other")
	rig.Check(t, kafka.CreateTopic(other, 1, nil))
	member, err := kafka.Client(kgo.ConsumerGroup("connect-"+sink), kgo.ConsumeTopics(other), kgo.Balancers(kgo.RangeBalancer()))
	rig.Check(t, err)
	defer member.Close()
	p.await(t, "sink-task", "close", "open", "put []", "preCommit", "put []")

	for _, name := range []string{p.name, sink} {
		rig.Check(t, w.Expect(http.StatusAccepted, http.MethodPut, "/connectors/"+name+"/pause", nil))
		rig.Check(t, w.WaitState(name, "PAUSED", 1))
		rig.Check(t, w.Expect(http.StatusAccepted, http.MethodPut, "/connectors/"+name+"/resume", nil))
		rig.Check(t, w.WaitState(name, "RUNNING", 1))
		rig.Eventually(t, rig.Patience, func() error { return w.DeleteConnector(name) })
	}
	outlines := map[string]string{}
	for _, kind := range []string{"source", "sink"} {
		p.await(t, kind+"-connector", "start", "stop", "start", "stop")
		p.await(t, kind+"-task", "stop")
		for _, role := range []string{kind + "-connector", kind + "-task"} {
			outlines[role] = strings.Join(outline(p.calls(role)), "\n") + "\n"
		}
	}
	return outlines
}

// outline takes timing out of a role's calls. It lists in order those on the thread
// of the latest initialize, where a stretch of the calls that recur by the clock is
// one line that names each kind. Then come the calls on other threads, by method, with
// each distinct call in the order of its first appearance.
func outline(calls []call) (lines []string) {
	var own, others []call
	thread := ""
	for _, c := range calls {
		if c.method() == "initialize" {
			thread = c.thread
		}
		if c.thread == thread {
			own = append(own, c)
		} else if c.thread = ""; !slices.Contains(others, c) {
			others = append(others, c)
		}
	}
	recurring := map[string]bool{}
	for i, c := range own {
		closing := i+1 < len(own) && own[i+1].method() == "close"
		if c.text == "poll" || c.text == "put []" || c.method() == "preCommit" && !closing {
			recurring[strings.TrimRight(c.text, " [0123456789]")] = true
			continue
		}
		// Whether the clock strikes before or between the first puts is chance.
		if len(recurring) > 0 && c.method() != "put" {
			lines = append(lines, "repeatedly: "+strings.Join(slices.Sorted(maps.Keys(recurring)), ", "))
		}
		clear(recurring)
		lines = append(lines, c.text)
	}
	slices.SortStableFunc(others, func(a, b call) int { return strings.Compare(a.method(), b.method()) })
	for _, c := range others {
		lines = append(lines, "on another thread: "+c.text)
	}
	return lines
}

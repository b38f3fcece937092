//go:build integration && plugins

package javaplugins

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/test/rig"
)

func TestAJVMThatEndsIsReplacedAndItsCauseShown(t *testing.T) {
	for fault, cause := range map[string]string{"exit": "System.exit was called by probe.Faults", "out-of-memory": "OutOfMemoryError"} {
		t.Run(fault, func(t *testing.T) {
			cluster, p := newCluster(probePlugin), newProbe(t)
			cluster.Properties["java.options"] += " -Xmx64m"
			w := rig.NewPenstock(t, cluster)
			p.createSource(t, w, endless, nil)
			p.await(t, "source-task", "commitRecord")
			p.provoke(t, fault)
			p.await(t, "source-task", "start", "start", "commitRecord")
			awaitTrace(t, w, p.name, cause)
			rig.Check(t, w.WaitState(p.name, "RUNNING", 1))
			stop(t, w)
			p.wantNoGap(t)
		})
	}
}

func TestAHungTaskCanBeRestarted(t *testing.T) {
	p, w := newProbe(t), rig.NewPenstock(t, newCluster(probePlugin))
	p.createSource(t, w, endless, nil)
	p.await(t, "source-task", "commitRecord")
	jvm := jvmOf(t, w)
	p.provoke(t, "hang")
	p.await(t, "source-task", "hangs")
	rig.Check(t, w.Expect(http.StatusNoContent, http.MethodPost, "/connectors/"+p.name+"/tasks/0/restart", nil))
	p.await(t, "source-task", "start", "start", "commitRecord")
	rig.Eventually(t, rig.Patience, func() error { return wantEnded(jvm) })
	rig.Check(t, w.WaitState(p.name, "RUNNING", 1))
	p.wantNoGap(t)
}

// Its neighbours are a Java connector of the same class, and a Go connector that copies that one's topic.
func TestAPluginThatKeepsEndingItsJVMFailsAlone(t *testing.T) {
	culprit, neighbour, copied := newProbe(t), newProbe(t), newProbe(t)
	w := rig.NewPenstock(t, newCluster(probePlugin))
	culprit.createSource(t, w, endless, nil)
	neighbour.createSource(t, w, endless, nil)
	rig.Check(t, w.CreateConnector(copied.name, map[string]string{
		"connector.class": "KafkaSourceConnector", "source.cluster.bootstrap.servers": kafka.Bootstrap(),
		"topics": neighbour.name, "topic.format": copied.name,
	}))
	culprit.await(t, "source-task", "commitRecord")
	culprit.provoke(t, "exit-always")
	status, err := w.WaitStatus(culprit.name, func(s rig.Status) bool { return len(s.Tasks) == 1 && s.Tasks[0].State == "FAILED" })
	rig.Check(t, err)
	for _, want := range []string{"probe.ProbeSource", culprit.name, "keeps ending its JVM"} {
		if !strings.Contains(status.Tasks[0].Trace, want) {
			t.Errorf("the trace lacks %q: %s", want, status.Tasks[0].Trace)
		}
	}

	written, err := kafka.Count(neighbour.name)
	rig.Check(t, err)
	_, err = kafka.WaitRecords(copied.name, int(written)+10, rig.ReadCommitted)
	rig.Check(t, err)
	rig.Check(t, w.WaitState(neighbour.name, "RUNNING", 1))
	neighbour.wantNoGap(t)

	rig.Check(t, os.Remove(filepath.Join(culprit.folder, "exit-always")))
	rig.Check(t, w.Expect(http.StatusAccepted, http.MethodPost, "/connectors/"+culprit.name+"/restart?includeTasks=true", nil))
	rig.Check(t, w.WaitState(culprit.name, "RUNNING", 1))
	jvms, err := w.Children()
	if err != nil || len(jvms) < 2 {
		t.Fatalf("the worker's JVMs are %v, want one for each connector: %v", jvms, err)
	}
	w.Kill()
	for _, jvm := range jvms {
		awaitExit(t, jvm)
	}
}

// endless is more records than a test has time for.
const endless = 1_000_000

func (p probe) wantNoGap(t *testing.T) {
	t.Helper()
	numbers, err := values[int](p.name)
	rig.Check(t, err)
	slices.Sort(numbers)
	if numbers = slices.Compact(numbers); len(numbers) == 0 || numbers[len(numbers)-1] != len(numbers)-1 {
		t.Errorf("some numbers are missing from %v", numbers)
	}
}

//go:build integration && plugins

package javaplugins

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/penstock-connect/penstock/test/rig"
)

// The probe ends a transaction after every fifth record, and aborts every third transaction.
func TestExactlyOnceWithTheConnectorsBoundaries(t *testing.T) {
	const whole = 600 // two more records follow, in a transaction that never ends
	cluster, p := newCluster(probePlugin), newProbe(t)
	cluster.Properties["exactly.once.source.support"] = "enabled"
	w := rig.NewPenstock(t, cluster)
	p.createSource(t, w, whole+2, map[string]string{"exactly.once.support": "required", "transaction.boundary": "connector"})

	p.await(t, "source-task", "commitRecord 60 ")
	rig.Check(t, syscall.Kill(jvmOf(t, w), syscall.SIGKILL))
	p.await(t, "source-task", "start", "start", "commitRecord 240 ")
	w.Kill()
	rig.Check(t, w.Restart())
	p.await(t, "source-task", "start", "start", "start", fmt.Sprintf("commitRecord %d ", whole-1), "poll", "poll")
	stop(t, w)

	var want, got []string
	for n := range whole {
		if n/5%3 != 1 {
			want = append(want, strconv.Itoa(n))
		}
	}
	records, err := kafka.Read(p.name, rig.ReadCommitted)
	rig.Check(t, err)
	for i, r := range records {
		got = append(got, string(r.Value))
		// A transaction's marker takes an offset.
		if i > 0 && (r.Offset > records[i-1].Offset+1) != (i%5 == 0) {
			t.Errorf("record %s is at offset %d, and the one before at %d", r.Value, r.Offset, records[i-1].Offset)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("committed %v, want %v", got, want)
	}
}

// The probe copies its token into a URL for its task, which logs, prints and throws it.
func TestAResolvedSecretReachesOnlyThePlugin(t *testing.T) {
	secret, file := rig.Name("secret"), filepath.Join(t.TempDir(), "secrets.properties")
	rig.Check(t, rig.WriteProperties(file, map[string]string{"token": secret}))
	cluster, p := newCluster(probePlugin), newProbe(t)
	cluster.Properties["config.providers"] = "file"
	cluster.Properties["config.providers.file.class"] = "org.apache.kafka.common.config.provider.FileConfigProvider"
	w := rig.NewPenstock(t, cluster)
	p.createSource(t, w, 1, map[string]string{"token": "${file:" + file + ":token}"})
	p.await(t, "source-task", "opens probe://"+secret+"@database")
	p.provoke(t, "leak")
	awaitTrace(t, w, p.name, "thrown probe://")

	places := map[string]string{}
	for _, path := range []string{"/connectors?expand=status&expand=info", "/connectors/" + p.name + "/tasks", "/metrics"} {
		reply, err := w.Do(http.MethodGet, path, nil)
		if err != nil || reply.Code != http.StatusOK {
			t.Fatalf("GET %s: %v %v", path, reply, err)
		}
		places[path] = string(reply.Body)
	}
	stop(t, w)
	places["log"] = w.Log()
	for _, topic := range []string{"configs", "status"} {
		records, err := kafka.Read(w.Group+"-"+topic, rig.ReadUncommitted)
		rig.Check(t, err)
		for _, r := range records {
			places[topic] += string(r.Value) + "\n"
		}
	}
	for place, text := range places {
		if strings.Contains(text, secret) {
			t.Errorf("the secret is in %s:\n%s", place, text)
		}
	}
	for _, want := range [][2]string{{"log", "logged probe://"}, {"log", "printed probe://"}, {"status", "thrown probe://"}, {"configs", "probe://${file:"}} {
		if !strings.Contains(places[want[0]], want[1]) {
			t.Errorf("%s lacks %q, so it shows nothing:\n%s", want[0], want[1], places[want[0]])
		}
	}
}

// awaitTrace waits until the status of a connector or of one of its tasks says something.
func awaitTrace(t *testing.T, w *rig.Worker, name, text string) {
	t.Helper()
	_, err := w.WaitStatus(name, func(s rig.Status) bool {
		return slices.ContainsFunc(append(s.Tasks, s.Connector), func(s rig.State) bool { return strings.Contains(s.Trace, text) })
	})
	rig.Check(t, err)
}

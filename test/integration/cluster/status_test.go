//go:build integration

package cluster

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

// startCopy runs a Kafka source, named as its topic, on a topic of one record.
func startCopy(t *testing.T, w *rig.Worker, more ...string) string {
	name := rig.Name("in")
	rig.Check(t, kafka.CreateTopic(name, 1, nil))
	rig.Check(t, kafka.Produce(&kgo.Record{Topic: name, Value: []byte("v")}))
	config := map[string]string{
		"connector.class": "KafkaSourceConnector", "source.cluster.bootstrap.servers": kafka.Bootstrap(),
		"topics": name, "topic.format": "${topic}-copy",
	}
	for i := 0; i < len(more); i += 2 {
		config[more[i]] = more[i+1]
	}
	rig.Check(t, w.CreateConnector(name, config))
	_, err := kafka.WaitRecords(name+"-copy", 1, rig.ReadCommitted)
	rig.Check(t, err)
	return name
}

// builtIn describes a worker of the penstock binary itself.
func builtIn(group string, properties map[string]string) rig.WorkerOptions {
	o := options(group, properties)
	o.Main = ""
	return o
}

func waitTask(t *testing.T, w *rig.Worker, name string, accept func(rig.State) bool) {
	t.Helper()
	_, err := w.WaitStatus(name, func(s rig.Status) bool { return len(s.Tasks) == 1 && accept(s.Tasks[0]) })
	rig.Check(t, err)
}

func TestATaskSaysThatItRunsAnOlderConfig(t *testing.T) {
	t.Parallel()
	w := rig.NewPenstock(t, builtIn(rig.Name("group"), nil))
	name := startCopy(t, w)
	dead, err := rig.FreeAddr()
	rig.Check(t, err)
	readFrom := func(servers string) {
		rig.Check(t, w.Expect(http.StatusOK, http.MethodPatch, "/connectors/"+name+"/config", map[string]string{"source.cluster.bootstrap.servers": servers}))
	}
	readFrom(dead)
	waitTask(t, w, name, func(s rig.State) bool {
		return s.State == "RUNNING" && strings.Contains(s.Trace, "runs an older config")
	})
	readFrom(kafka.Bootstrap())
	waitTask(t, w, name, func(s rig.State) bool { return s.State == "RUNNING" && s.Trace == "" })
}

func TestAConnectorWhoseSecretIsGoneCanBeStopped(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "secrets.properties")
	rig.Check(t, os.WriteFile(file, []byte("id=reader"), 0o600))
	w := rig.NewPenstock(t, builtIn(rig.Name("group"), map[string]string{
		"config.providers": "file", "config.providers.file.class": "org.apache.kafka.common.config.provider.FileConfigProvider",
	}))
	name := startCopy(t, w, "source.cluster.client.id", "${file:"+file+":id}")
	rig.Check(t, os.Remove(file))
	rig.Check(t, w.Expect(http.StatusNoContent, http.MethodPut, "/connectors/"+name+"/stop", nil))
	rig.Check(t, w.WaitState(name, "STOPPED", 0))
}

// longSession makes a test time out if it waits for a session to expire.
var longSession = map[string]string{"session.timeout.ms": "600000", "rebalance.timeout.ms": "600000", "heartbeat.interval.ms": "200"}

// startPair starts two workers and a copy, and returns the one with its task first.
func startPair(t *testing.T) (owner, other *rig.Worker, name string) {
	group := rig.Name("group")
	workers := []*rig.Worker{rig.NewPenstock(t, builtIn(group, longSession)), rig.NewPenstock(t, builtIn(group, longSession))}
	name = startCopy(t, workers[0])
	waitTask(t, workers[0], name, func(s rig.State) bool {
		if s.WorkerID != workers[0].Addr {
			slices.Reverse(workers)
		}
		return s.State == "RUNNING"
	})
	return workers[0], workers[1], name
}

func TestAWorkerThatIsKilledAndRestartedDoesNotWaitForItsOldSession(t *testing.T) {
	t.Parallel()
	owner, other, name := startPair(t)
	owner.Kill()
	rig.Check(t, kafka.Produce(&kgo.Record{Topic: name, Value: []byte("after")}))
	rig.Check(t, owner.Restart())
	rig.Eventually(t, rig.Patience, func() error {
		copied, err := kafka.Read(name+"-copy", rig.ReadCommitted)
		if err != nil || string(copied[len(copied)-1].Value) != "after" {
			return fmt.Errorf("the copy has not gone on: %d records, %w", len(copied), err)
		}
		return nil
	})
	for _, w := range []*rig.Worker{owner, other} {
		rig.Check(t, w.WaitState(name, "RUNNING", 1))
	}
}

func TestAWorkerThatCannotProveItsOldProcessDeadWaitsAndAllAgree(t *testing.T) {
	t.Parallel()
	owner, other, name := startPair(t)
	owner.Freeze()
	host, port, _ := strings.Cut(owner.Addr, ":")
	twin := builtIn(owner.Group, longSession)
	twin.Properties["rest.advertised.host.name"], twin.Properties["rest.advertised.port"], twin.NoWait = host, port, true
	w := rig.NewPenstock(t, twin)
	waitTask(t, other, name, func(s rig.State) bool { return s.State == "UNASSIGNED" })
	rig.Eventually(t, rig.Patience, func() error {
		groups, err := kafka.Admin.DescribeGroups(t.Context(), owner.Group)
		if members := groups[owner.Group].Members; err != nil || len(members) != 3 {
			return fmt.Errorf("want the frozen process, its twin and the other worker in the group: %v, %w", members, err)
		}
		return nil
	})
	waitTask(t, w, name, func(s rig.State) bool { return s.State == "UNASSIGNED" })
}

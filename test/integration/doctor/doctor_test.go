//go:build integration

// Package doctor points `penstock doctor` at real Kafka and a Java worker's topics.
package doctor

import (
	"fmt"
	"maps"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

// examine runs the doctor, and checks its exit code and that each pattern starts a line.
func examine(t *testing.T, properties map[string]string, code int, patterns ...string) {
	t.Helper()
	binary, err := rig.PenstockBinary()
	rig.Check(t, err)
	file := filepath.Join(t.TempDir(), "worker.properties")
	rig.Check(t, rig.WriteProperties(file, properties))
	command := exec.CommandContext(t.Context(), binary, "doctor", "--timeout", rig.Patience.String(), file)
	command.Env = []string{}
	output, err := command.CombinedOutput()
	t.Logf("\n%s", output)
	if command.ProcessState.ExitCode() != code {
		t.Errorf("got %v, want exit code %d", err, code)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)^" + pattern).Match(output) {
			t.Errorf("no line matches %q", pattern)
		}
	}
}

// contents gives each topic's record count, Kafka's own topics included.
func contents(t *testing.T, kafka *rig.Kafka) map[string]int64 {
	topics, err := kafka.Admin.ListTopicsWithInternal(t.Context())
	rig.Check(t, err)
	counts := map[string]int64{}
	for name := range topics {
		counts[name], err = kafka.Count(name)
		rig.Check(t, err)
	}
	return counts
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	kafka := rig.NewKafka(t, withLogin())
	// These run in turn, since the first needs an empty cluster that nothing else changes.
	t.Run("tells whether a Java cluster can switch", func(t *testing.T) { canISwitch(t, kafka) })
	t.Run("names missing rights and failed tasks", func(t *testing.T) { missingRights(t, kafka) })
}

func canISwitch(t *testing.T, kafka *rig.Kafka) {
	examine(t, map[string]string{"bootstrap.servers": kafka.Bootstrap()}, 0, "warn  topic penstock-configs: it does not exist")
	if created := contents(t, kafka); len(created) > 0 {
		t.Fatalf("the doctor created %v", created)
	}

	const bytes, mirror = "org.apache.kafka.connect.converters.ByteArrayConverter", "org.apache.kafka.connect.mirror.Mirror"
	java := rig.NewJavaWorker(t, rig.WorkerOptions{Bootstrap: kafka.Bootstrap(), Group: "java", Mirror: true, Properties: map[string]string{
		"key.converter": bytes, "value.converter": bytes, "offset.flush.interval.ms": "200",
	}})
	rig.Check(t, kafka.CreateTopic("in", 1, nil))
	rig.Check(t, kafka.Produce(&kgo.Record{Topic: "in", Value: []byte("hello")}))
	config := map[string]string{
		"connector.class": mirror + "SourceConnector", "topics": "in", "replication.factor": "1",
		"source.cluster.alias": "a", "source.cluster.bootstrap.servers": kafka.Bootstrap(),
		"target.cluster.alias": "b", "target.cluster.bootstrap.servers": kafka.Bootstrap(),
		"emit.offset-syncs.enabled": "false", "sync.topic.acls.enabled": "false",
	}
	rig.Check(t, java.CreateConnector("mirror", config))
	rig.Eventually(t, rig.Patience, func() error {
		reply, err := java.Do(http.MethodGet, "/connectors/mirror/offsets", nil)
		if err == nil && !strings.Contains(string(reply.Body), `"topic":"in"`) {
			err = fmt.Errorf("no offset yet: %v", reply)
		}
		return err
	})
	const canRun = `(ok  |warn)  connector mirror: can run as \S+MirrorSourceConnector, with 1 stored offset`
	examine(t, java.Properties, 0, "warn  group java: Java workers are live", canRun,
		"ok    topic java-configs", "ok    topic java-offsets", "ok    topic java-status")

	config["connector.class"] = mirror + "HeartbeatConnector"
	rig.Check(t, java.Expect(http.StatusCreated, http.MethodPost, "/connectors",
		map[string]any{"name": "beats", "config": config, "initial_state": "STOPPED"}))
	_, err := java.Term()
	rig.Check(t, err)
	rig.Eventually(t, rig.Patience, func() error { // a worker stopped in a rebalance may not have left
		groups, err := kafka.Admin.DescribeGroups(t.Context(), "java")
		if state := groups["java"].State; err == nil && state != "Empty" {
			err = fmt.Errorf("the group is %s", state)
		}
		return err
	})

	// Penstock has every class that this Java worker has, so store one that another would.
	rig.Check(t, kafka.Produce(&kgo.Record{Topic: "java-configs", Key: []byte("connector-files"),
		Value: []byte(`{"properties":{"name":"files","connector.class":"com.example.FileSourceConnector"}}`)}))

	before := contents(t, kafka)
	examine(t, java.Properties, 1, "FAIL  connector files: .*FileSourceConnector", canRun,
		`ok    connector beats: can run as \S+MirrorHeartbeatConnector`, "ok    group java: it has 0 live workers", ".* 1 failed")
	if after := contents(t, kafka); !maps.Equal(before, after) {
		t.Errorf("the topics went from %v to %v", before, after)
	}
}

//go:build integration

package restapi

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/runtime"
	"github.com/penstock-connect/penstock/test/rig"
)

// deployer runs the command line on a worker and a folder.
type deployer struct {
	t        *testing.T
	url, dir string
}

// run takes DIR for the folder. It checks the exit code, that the output has each
// text, and that it has no secret.
func (d deployer) run(line string, code int, texts ...string) rig.Outcome {
	d.t.Helper()
	got, err := rig.RunPenstock(append(strings.Fields(strings.ReplaceAll(line, "DIR", d.dir)), "--url", d.url)...)
	rig.Check(d.t, err)
	lacks := func(text string) bool { return !strings.Contains(got.Stdout+got.Stderr, text) }
	if got.Code != code || slices.ContainsFunc(texts, lacks) || !lacks("s3cret") {
		d.t.Fatalf("%s: want exit code %d and %q, got %v", line, code, texts, got)
	}
	return got
}

func (d deployer) write(name, text string) {
	d.t.Helper()
	rig.Check(d.t, os.WriteFile(filepath.Join(d.dir, name), []byte(text), 0o600))
}

// writeCopy writes the connector copy-N, in a format that goes by N, and returns the file's name.
func (d deployer) writeCopy(n int, servers, prefix string) string {
	name := fmt.Sprintf("copy-%02d", n)
	format := []struct{ extension, text string }{
		{".json", `{"name":"%s","config":{"connector.class":"KafkaSourceConnector","source.cluster.bootstrap.servers":"%s","topics":"deployed","topic.format":"%s"}}`},
		{".json", `{"name":"%s","connector.class":"KafkaSourceConnector","source.cluster.bootstrap.servers":"%s","topics":"deployed","topic.format":"%s"}`},
		{".properties", "name=%s\nconnector.class=KafkaSourceConnector\nsource.cluster.bootstrap.servers=%s\ntopics=deployed\ntopic.format=%s\n"},
		{".yml", "name: %s\nconnector.class: KafkaSourceConnector\nsource.cluster.bootstrap.servers: %s\ntopics: deployed\ntopic.format: %s\n"},
		{".yaml", "apiVersion: kafka.strimzi.io/v1beta2\nkind: KafkaConnector\nmetadata:\n  name: %s\nspec:\n  class: KafkaSourceConnector\n  tasksMax: 1\n" +
			"  config:\n    source.cluster.bootstrap.servers: %s\n    topics: deployed\n    topic.format: %s\n"},
	}[n%5]
	d.write(name+format.extension, fmt.Sprintf(format.text, name, servers, prefix+name+".${topic}"))
	return name + format.extension
}

func TestAFolderIsDeployedChangedAndPruned(t *testing.T) {
	t.Parallel()
	rig.Check(t, kafka.CreateTopic("deployed", 1, nil))
	rig.Check(t, kafka.Produce(&kgo.Record{Topic: "deployed", Value: []byte("one")}))
	first := rig.NewPenstock(t, workerOptions())
	options := workerOptions()
	options.Group = first.Group
	second := rig.NewPenstock(t, options)
	d := deployer{t, second.URL, t.TempDir()} // a follower
	var files []string
	for n := range 20 {
		files = append(files, d.writeCopy(n, kafka.Bootstrap(), ""))
	}
	d.run("apply DIR --wait --settle 0s --timeout 50s", 0, "20 created", "All are healthy")
	var before runtime.Activity
	rig.Eventually(t, rig.Patience, func() error {
		rig.Check(t, first.Get("/activity", &before))
		for name, connector := range before.Connectors {
			if connector.Written != 1 || connector.Lag == nil || *connector.Lag != 0 {
				return fmt.Errorf("%s has %+v", name, connector)
			}
		}
		return nil
	})
	if len(before.Connectors) != 20 || len(before.Workers) != 2 {
		t.Fatalf("got %+v", before)
	}

	d.writeCopy(3, kafka.Bootstrap(), "moved.")
	rig.Check(t, os.Remove(filepath.Join(d.dir, files[7])))
	d.run("apply DIR --prune --wait --settle 0s --timeout 50s", 0, "+ topic.format=moved.", "delete copy-07", "0 created, 1 updated, 1 deleted, 18 unchanged")
	// The old task would write this record to the old topic.
	rig.Check(t, kafka.Produce(&kgo.Record{Topic: "deployed", Value: []byte("two")}))
	rig.Eventually(t, rig.Patience, func() error {
		if n, err := kafka.Count("moved.copy-03.deployed"); n != 1 {
			return fmt.Errorf("the new topic has %d records: %v", n, err) //nolint:errorlint // it may be nil
		}
		return nil
	})
	var after runtime.Activity
	rig.Check(t, first.Get("/activity", &after))
	for name, connector := range after.Connectors {
		if len(connector.Tasks) == 1 && (connector.Tasks[0].Plan != before.Connectors[name].Tasks[0].Plan) != (name == "copy-03") {
			t.Errorf("only copy-03 should have new tasks, but %s went from %+v to %+v", name, before.Connectors[name], connector)
		}
	}
	if _, exists := after.Connectors["copy-07"]; exists || len(after.Connectors) != 19 {
		t.Errorf("got %+v", after)
	}
	d.run("status --interval 200ms", 0, "copy-19", "/s")

	dead, err := rig.FreeAddr()
	rig.Check(t, err)
	d.writeCopy(4, dead, "")
	d.writeCopy(20, dead, "")
	d.run("apply DIR --wait --settle 0s --timeout 6s", 4, "copy-04 is STALLED", "copy-20 is STALLED", dead)
	d.run("status --interval 0", 4, "STALLED", dead)
	d.run("offsets copy-03 --to-time 1h --yes", 0, "goes back by 2")
	_, err = kafka.WaitRecords("moved.copy-03.deployed", 3, rig.ReadCommitted)
	rig.Check(t, err)
}

func driveJavaWorker(t *testing.T, java *rig.Worker) {
	d := deployer{t, java.URL, t.TempDir()}
	config := mirrorConfig()
	config["source.cluster.alias"] = "north"
	write := func(secret, tasks string) {
		config["source.cluster.ssl.key.password"], config["tasks.max"] = secret, tasks
		text, err := json.Marshal(config)
		rig.Check(t, err)
		d.write("north.json", string(text))
	}
	write("s3cret-1", "many")
	d.run("apply DIR", 3, "tasks.max", "Nothing was changed")
	write("s3cret-1", "1")
	d.run("apply DIR --wait --settle 0s --timeout 50s", 0, "1 created", "ssl.key.password=[hidden]", "All are healthy")
	d.run("apply DIR", 0, "1 unchanged")
	write("s3cret-2", "1")
	d.run("apply DIR --wait --settle 0s --timeout 50s", 0, "- source.cluster.ssl.key.password=[hidden]", "1 updated")
	var tasks []runtime.TaskInfo
	// Java refuses this read while it expects a rebalance. Its first answer is the one that counts.
	rig.Eventually(t, rig.Patience, func() error { return java.Get("/connectors/north/tasks", &tasks) })
	if len(tasks) != 1 || tasks[0].Config["source.cluster.ssl.key.password"] != "s3cret-2" {
		t.Errorf("the wait ended before the new config: %v", tasks)
	}
	rig.Check(t, java.WaitState("north", "RUNNING", 1))
	d.run("status north", 0, "north  source  RUNNING  1/1", "gives no rate or lag")
	d.run("export DIR/.out", 0, "without the value of source.cluster.ssl.key.password")
	d.run("apply DIR/.out/north.json", 0, "1 unchanged")

	_, err := kafka.WaitRecords("north."+sourceTopic, 1, rig.ReadCommitted)
	rig.Check(t, err)
	d.run("pause north", 0, "north paused")
	d.run("offsets north --to-time 1h --yes", 1, "the worker is Java's")
	d.run("offsets north --reset --yes", 0, "north is PAUSED")
	d.run("resume north", 0)
	_, err = kafka.WaitRecords("north."+sourceTopic, 2, rig.ReadCommitted)
	rig.Check(t, err)
	d.run("restart north", 0, "north restarted")
	d.run("stop north", 0, "north stopped")
	d.run("delete north", 0, "north deleted")
	d.run("status north", 1, "not found")
}

package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/runtime"
	"github.com/penstock-connect/penstock/test/rig"
)

const strimziFile = `apiVersion: kafka.strimzi.io/v1beta2
kind: KafkaConnector
metadata: {name: strimzi}
spec:
  class: NoteSink
  state: %s
  config: {topics: orders}
`

func TestApplyChangesOnlyWhatDiffers(t *testing.T) {
	t.Parallel()
	o := startOperated(t, nil)
	o.write("a.properties", noteSinkFile+"note=one\ntask.max=2")
	o.write("team/b.json", `{"name":"b/1","config":{"connector.class":"NoteSink","topics":"orders"}}`)
	o.write("c.yaml", fmt.Sprintf(strimziFile, "paused"))
	o.write(".git/config.json", "{")
	o.run("apply DIR --dry-run", 0, "create b/1", "+ note=one", "did you mean tasks.max", "3 to create")
	o.expectNames()
	o.run("apply DIR --wait --settle 0s", 0, "3 created", "All are healthy")
	o.run("apply DIR", 0, "0 created, 0 updated, 0 deleted, 3 unchanged")

	o.write("a.properties", noteSinkFile+"note=two")
	o.write("c.yaml", fmt.Sprintf(strimziFile, "running"))
	bad := o.write("z.properties", noteSinkFile+"tasks.max=many")
	o.run("apply DIR", 3, "z.properties: tasks.max: ", "Nothing was changed")
	rig.Check(t, os.Remove(bad))
	o.run("pause b/1", 0, "b/1 paused")
	o.run("apply DIR --wait --settle 0s", 0, "- note=one\n  + note=two\n  - task.max=2", "state: RUNNING", "b/1 is PAUSED, and stays so", "2 updated")
	o.run("status --interval 0", 0, "strimzi  sink  RUNNING", "b/1      sink  PAUSED")
}

func TestPruneNeverEmptiesAClusterByMistake(t *testing.T) {
	t.Parallel()
	o := startOperated(t, nil)
	for _, name := range []string{"all/a", "all/b", "all/c", "two/a", "two/b", "other/x", "broken/a", "broken/b"} {
		o.write(name+".properties", noteSinkFile)
	}
	o.write("empty/README.md", "")
	o.write("empty/kustomization.yaml", "apiVersion: v1\nkind: Kustomization")
	o.write("broken/c.json", "{")
	o.write("unnamed/c.json", `{"title":"c","config":{"connector.class":"NoteSink","topics":"orders"}}`)
	o.run("apply DIR/all", 0)
	for folders, cause := range map[string]string{
		"DIR/empty": "holds no connector", "DIR/alll": "no such file", "DIR/two DIR/empty": "holds no connector",
		"DIR/broken": "not valid JSON", "DIR/other": "would delete 3 of the cluster's 3", "DIR/two --max-prune 0": "may delete 0",
		"DIR/empty --max-prune 9": "holds no connector", "DIR/all DIR/two": "is also used",
		"DIR/two DIR/unnamed": "c.json: name: ",
	} {
		o.run("apply --prune "+folders, 3, cause)
		o.expectNames("a", "b", "c")
	}
	o.run("apply DIR/two --prune", 0, "delete c", "1 deleted")
	o.run("apply DIR/other --prune --max-prune 2", 0)
	o.expectNames("x")
}

func TestSecretsAreComparedButNeverShownOrLost(t *testing.T) {
	t.Parallel()
	for _, masks := range []string{"false", "true"} {
		t.Run("rest.mask.secrets="+masks, func(t *testing.T) {
			t.Parallel()
			o := startOperated(t, map[string]string{"rest.mask.secrets": masks})
			const login = "consumer.override.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username=u password=\"s3cret-j\";\n"
			o.write("in/a.properties", noteSinkFile+login+"phrase=s3cret-1\nnote=has s3cret-1")
			o.run("apply DIR/in", 0, "+ phrase=[hidden]")
			o.run("apply DIR/in", 0, "1 unchanged")
			second := noteSinkFile + login + "phrase=s3cret-2\nnote=plain"
			o.write("in/a.properties", second)
			o.run("apply DIR/in --dry-run --json", 0, `"key": "phrase"`)
			o.run("apply DIR/in", 0, "- phrase=[hidden]\n  + phrase=[hidden]", "1 updated")

			o.run("export DIR/out", 0, "without the value of consumer.override.sasl.jaas.config, phrase")
			text, err := os.ReadFile(filepath.Join(o.dir, "out/a.json"))
			if rig.Check(t, err); strings.Contains(string(text), "s3cret") {
				t.Fatalf("it exported %s", text)
			}
			o.run("apply DIR/out", 0, "1 unchanged")
			o.write("out/a.json", strings.Replace(string(text), "plain", "edited", 1))
			o.run("export DIR/out", 1, "--force")
			o.run("apply DIR/out", 0, "+ note=edited", "1 updated")
			o.write("in/a.properties", strings.Replace(second, "note=plain", "note=edited", 1))
			o.run("apply DIR/in", 0, "1 unchanged") // so the secrets survived

			o.write("out/a.json", strings.Replace(string(text), `"a"`, `"new"`, 1))
			o.run("apply DIR/out", 3, "phrase: [hidden] is not a value")
			o.write("in/a.properties", noteSinkFile+"phrase=[hidden]typed")
			o.run("apply DIR/in", 3, "phrase: [hidden] is not a value")
			o.write("in/a.properties", noteSinkFile)
			o.run("apply DIR/in --dry-run", 0, "- phrase=[hidden]")

			if masks == "true" {
				o.run("export DIR/whole --with-secrets", 1, "the worker hides")
				return
			}
			o.run("export DIR/whole --with-secrets", 0)
			o.run("delete a", 0)
			o.run("apply DIR/whole", 0, "1 created")
			if info, err := os.Stat(filepath.Join(o.dir, "whole/a.json")); err != nil || info.Mode().Perm() != 0o600 {
				t.Errorf("got %v, %v", info, err)
			}
		})
	}
}

func TestALoginIsShownOnlyIfPlaceholdersHoldItsSecrets(t *testing.T) {
	const login = `org.apache.kafka.common.security.plain.PlainLoginModule required username="u" `
	for value, want := range map[string]bool{
		"${env:A}": true, login + `password="${file:/s:p}";`: true,
		"x${env:A}": false, "${s3cret}": false, hiddenValue: false, login + `password="s3cret";`: false, login + `password="s3cret${env:A}";`: false,
		login + `password="${env:A}" token="s3cret";`: false, login + `password="s3cret" password="${env:A}";`: false,
		login + `/* s3cret */ password="${env:A}";`: false,
	} {
		if holdsNoSecret(value) != want {
			t.Errorf("%s: want %t", value, want)
		}
	}
}

func TestExportedFilesStayInTheirFolderAndApart(t *testing.T) {
	folder := readExportFolder(t.TempDir())
	for _, c := range [][2]string{
		{"../a", "_.._a.json"}, {"a/b", "a_b.json"}, {"A b", "A_b~2.json"}, {".x", "_.x.json"},
		{"é", "é.json"}, {"E\u0301", "E\u0301~2.json"}, {strings.Repeat("注", 99), strings.Repeat("注", 66) + ".json"},
	} {
		if got := folder.fileFor(c[0]); got != c[1] {
			t.Errorf("%q: got %q, want %q", c[0], got, c[1])
		}
	}
}

func TestAnExportKeepsEachConnectorInItsFile(t *testing.T) {
	dir := t.TempDir()
	writeIn(t, dir, "a_b.json", `{"name":"a b","config":{}}`)
	writeIn(t, dir, "a_b~3.json", `{"name":"a/b","config":{}}`)
	writeIn(t, dir, "mine.json", `{"name":"c","config":{}}`)
	folder := readExportFolder(dir)
	for _, c := range [][2]string{{"a+b", "a_b~2.json"}, {"a/b", "a_b~3.json"}, {"a:b", "a_b~4.json"}, {"c", "c.json"}} {
		if got := folder.fileFor(c[0]); got != c[1] {
			t.Errorf("%q: got %q, want %q", c[0], got, c[1])
		}
	}
}

func TestAFolderMayHoldAKustomization(t *testing.T) {
	dir := t.TempDir()
	writeIn(t, dir, "kustomization.yaml", "resources:\n- a.yaml\n")
	runLine(t.Context(), t, "validate "+dir, 1, "holds no connector")
	writeIn(t, dir, "a.properties", trySource)
	runLine(t.Context(), t, "validate "+dir, 0, "a.properties: ok")
}

func TestValidateTakesFoldersAndNeedsNoSecrets(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	worker := writeIn(t, dir, "worker.properties", `bootstrap.servers=${file:/absent/s.properties:servers}
config.providers=file
config.providers.file.class=org.apache.kafka.common.config.provider.FileConfigProvider
config.providers.file.param.allowed.paths=/absent
security.protocol=SASL_SSL
sasl.mechanism=PLAIN
sasl.jaas.config=${file:/absent/s.properties:jaas}
ssl.truststore.location=/absent/trust.jks
`)
	const source = "connector.class=KafkaSourceConnector\ntopics=a\nsource.cluster.bootstrap.servers=${file:/absent/s.properties:source}\n" +
		"source.cluster.security.protocol=SSL\nsource.cluster.ssl.keystore.location=/absent/key.p12\nsource.cluster.ssl.keystore.password=[hidden]\n"
	validate := func(more, flags string, code int, texts ...string) {
		t.Helper()
		writeIn(t, dir, "sub/a.properties", source+more)
		runLine(t.Context(), t, "validate --worker "+worker+" "+dir+" "+flags, code, texts...)
	}
	validate("", "", 1, "/absent")
	validate("", "--no-secrets --strict", 0, "a.properties: ok; not checked: source.cluster.bootstrap.servers")
	validate("tasks.max=many", "--no-secrets", 1, "tasks.max")
	validate("topic.formt=x", "--no-secrets", 0, "did you mean")
	validate("topic.formt=x", "--no-secrets --strict", 1, "--strict refuses")
	validate("topic.format=${flie:/absent/s.properties:f}", "--no-secrets --strict", 1, "provider is not in the worker's")
	runLine(t.Context(), t, "validate "+dir+"/sub", 1, "[hidden] is not a value")
	runLine(t.Context(), t, "validate "+t.TempDir(), 1, "holds no connector")
}

func TestALookNeverLogsInWithAStoredSecret(t *testing.T) {
	t.Parallel()
	for _, masks := range []string{"false", "true"} {
		t.Run("rest.mask.secrets="+masks, func(t *testing.T) {
			t.Parallel()
			o := startOperated(t, map[string]string{"rest.mask.secrets": masks})
			expectVerified := func(want ...string) {
				t.Helper()
				o.mu.Lock()
				defer o.mu.Unlock()
				if got := slices.Compact(o.verified); !slices.Equal(got, want) {
					t.Errorf("the sink checked %q, not %q", got, want)
				}
				o.verified = nil
			}
			o.write("in/a.properties", noteSinkFile+"phrase=s3cret\nnote=here")
			o.run("apply DIR/in", 0)
			expectVerified("here s3cret")
			o.run("export DIR/out", 0)
			o.write("in/a.properties", noteSinkFile+"phrase=[hidden]\nnote=elsewhere")
			o.run("apply DIR/in --dry-run", 0, "+ note=elsewhere")
			rig.Check(t, o.api.Expect(200, "PUT", "/connector-plugins/NoteSink/config/validate?mask=true", map[string]string{
				"name": "a", "connector.class": "NoteSink", "topics": "orders", "phrase": hiddenValue, "note": "elsewhere",
			}))
			expectVerified()
			o.run("apply DIR/in", 0)
			expectVerified("elsewhere s3cret")
		})
	}
}

func TestAWaitNeedsTheWordOfEachTasksWorker(t *testing.T) {
	activity := runtime.Activity{
		Workers:    []runtime.WorkerActivity{{WorkerID: "a"}, {WorkerID: "b", Error: "no answer"}},
		Connectors: map[string]runtime.ConnectorActivity{"c": {}},
	}
	status := runtime.ConnectorStatus{Tasks: []runtime.TaskStatus{{ID: 0}}}
	if cause, err := (goal{name: "c"}).outdatedIn(t.Context(), clientRun{}, status, activity); err != nil || !strings.Contains(cause, "b: no answer") {
		t.Errorf("got %q, %v", cause, err)
	}
}

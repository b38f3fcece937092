//go:build integration

package manual

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/test/rig"
)

// TestShellBlocks runs each block whose rule says what it prints, against a
// `penstock dev` of its own.
func TestShellBlocks(t *testing.T) {
	for name, p := range readPages(t) {
		for _, script := range p.shellBlocks() {
			i := ruleFor(name, script)
			if i < 0 || rules[i].prints == "" {
				continue
			}
			t.Run(filepath.Base(name)+"/"+rules[i].starts, func(t *testing.T) {
				t.Parallel()
				output := newReader(t).follow(name, p, script)
				if !regexp.MustCompile(rules[i].prints).MatchString(output) || strings.Contains(output, "error_code") {
					t.Errorf("want %s and no error from\n%s\ngot:\n%s", rules[i].prints, script, output)
				}
			})
		}
	}
}

// reader has what someone who follows a page has: a folder, the binary and a worker.
type reader struct {
	t           *testing.T
	dir, binary string
	dev         dev
}

type dev struct {
	process            *rig.Process
	api, kafka, pubsub string
}

func newReader(t *testing.T) *reader {
	binary, err := rig.PenstockBinary()
	rig.Check(t, err)
	r := &reader{t: t, dir: t.TempDir(), binary: binary}
	rig.Check(t, os.Symlink(binary, filepath.Join(r.dir, "penstock")))
	r.dev = r.startDev()
	return r
}

// follow sets up what a page takes for granted, and returns the output of one of its blocks.
func (r *reader) follow(name string, p page, script string) string {
	copyConfig := map[string]string{
		"connector.class": "KafkaSourceConnector", "source.cluster.bootstrap.servers": r.dev.kafka,
		"topics": "orders", "topic.format": "${topic}-copy",
	}
	r.write("worker.properties", "bootstrap.servers="+r.dev.kafka+"\ngroup.id=penstock-dev\nlisteners=http://"+r.freeAddr()+"\n")
	switch name {
	case "docs/command-line.md":
		r.write("connectors/orders.json", `{"connector.class": "KafkaSourceConnector", "topics": "orders",
			"topic.format": "${topic}-copy", "source.cluster.bootstrap.servers": "`+r.dev.kafka+`"}`)
	case "docs/rest-api.md", "docs/verify.md":
		r.create("copy", copyConfig)
	case "docs/sinks.md":
		r.create("orders-out", map[string]string{
			"connector.class": "PubSubSinkConnector", "topics": "orders", "project": "demo", "pubsub.topic": "orders-out",
		})
	case "docs/dedicated-mode.md":
		return r.mirror(p, script)
	case "docs/performance.md":
		return r.run(root, script)
	}
	return r.run(r.dir, script)
}

// mirror runs the page's mm2.properties between two stand-ins, until a record is copied.
func (r *reader) mirror(p page, script string) string {
	target, listen := r.startDev(), r.freeAddr()
	r.write("mm2.properties", strings.NewReplacer(
		"a1:9092, a2:9092", r.dev.kafka, "b1:9092, b2:9092", target.kafka, "replication.factor = 2", "replication.factor = 1",
	).Replace(p.blocks[0].text))
	r.create("orders", map[string]string{"connector.class": "PubSubPullSourceConnector", "project": "demo", "subscription": "orders", "topic": "orders"})
	rig.Check(r.t, rig.REST{URL: "http://" + r.dev.pubsub}.Expect(200, "POST", "/v1/projects/demo/topics/orders:publish",
		map[string][]map[string]string{"messages": {{"data": "aGVsbG8="}}}))

	checks, arguments, _ := strings.Cut(script, "penstock run ")
	output := r.run(r.dir, checks)
	r.start("/bin/sh", "-c", `cd "$0" && exec ./penstock run `+strings.ReplaceAll(arguments, "127.0.0.1:8083", listen), r.dir)
	r.await(target.process, `A\.orders\[0\]@0 .* value=hello`)
	rig.Eventually(r.t, rig.Patience, rig.REST{URL: "http://" + listen}.Healthy)
	return output
}

// run changes only addresses, names and the length of a run, and answers a question.
func (r *reader) run(dir, script string) string {
	r.t.Helper()
	script = strings.NewReplacer(
		"localhost:8083", r.dev.api, "127.0.0.1:8083", r.dev.api, "my-project", "demo",
		"-benchtime 500000x", "-benchtime 1000x", "--to-time 2h", "--to-time 2h --yes",
	).Replace(script)
	shell := exec.CommandContext(r.t.Context(), "/bin/sh", "-ec", script)
	shell.Dir = dir
	shell.Env = append(os.Environ(), "PATH="+r.dir+":"+os.Getenv("PATH"), "PENSTOCK_URL=http://"+r.dev.api)
	output, err := shell.CombinedOutput()
	if err != nil {
		r.t.Fatalf("%s%v:\n%s", script, err, output)
	}
	return string(output)
}

func (r *reader) startDev() dev {
	process := r.start(r.binary, "dev", "--no-demo", "--listen=127.0.0.1:0", "--kafka-port=0", "--pubsub-port=0", "--registry-port=0")
	found := r.await(process, `(?s)REST API +http://(\S+).*Kafka stand-in +(\S+).*Pub/Sub stand-in +(\S+)\n`)
	return dev{process: process, api: found[1], kafka: found[2], pubsub: found[3]}
}

func (r *reader) start(argv ...string) *rig.Process {
	process, err := rig.StartProcess("penstock", nil, argv...)
	rig.Check(r.t, err)
	rig.Cleanup(r.t, process)
	return process
}

// await waits for a pattern in a process's output, and returns its groups.
func (r *reader) await(process *rig.Process, pattern string) (found []string) {
	r.t.Helper()
	rig.Eventually(r.t, rig.Patience, func() error {
		if found = regexp.MustCompile(pattern).FindStringSubmatch(process.Log()); found == nil {
			return fmt.Errorf("no %s in the output", pattern)
		}
		return nil
	})
	return found
}

func (r *reader) create(name string, config map[string]string) {
	api := rig.REST{URL: "http://" + r.dev.api}
	rig.Check(r.t, api.CreateConnector(name, config))
	rig.Check(r.t, api.WaitState(name, "RUNNING", 1))
}

func (r *reader) write(name, text string) {
	file := filepath.Join(r.dir, name)
	rig.Check(r.t, os.MkdirAll(filepath.Dir(file), 0o755))
	rig.Check(r.t, os.WriteFile(file, []byte(text), 0o600))
}

func (r *reader) freeAddr() string {
	addr, err := rig.FreeAddr()
	rig.Check(r.t, err)
	return addr
}

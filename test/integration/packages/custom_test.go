//go:build integration

package packages

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/test/rig"
)

func TestTheManualsStepsBuildAWholePenstockOutsideTheCheckout(t *testing.T) {
	t.Parallel()
	page := read(t, checkout(t), "docs/writing-a-connector.md")
	steps := match(t, page, "(?s)```sh\n(mkdir .*?)```")[1]
	dir := t.TempDir()
	// The module cache has all that the checkout needs, so nothing is downloaded.
	run(t, dir, "env", "PENSTOCK="+checkout(t), "GOPROXY=off", "GOSUMDB=off", "sh", "-ec", steps)
	binary := filepath.Join(dir, "my-penstock", "my-penstock")

	help := run(t, dir, binary, "--help")
	contains(t, help, "\n  run ", "\n  validate ", "\n  doctor ", "\n  health ")
	symbols := run(t, dir, "go", "tool", "nm", binary)
	contains(t, symbols, "/cli.limitMemory")
	if strings.Contains(help, " dev") || strings.Contains(symbols, "/internal/standin") || strings.Contains(symbols, "/kfake") {
		t.Error("the binary did not ask for dev, but has it or its stand-ins")
	}

	notes := "name: notes\nconnector.class: LinesSource\nfile: notes.txt\ntopic: lines\n"
	rig.Check(t, os.WriteFile(filepath.Join(dir, "notes.yaml"), []byte(notes), 0o600))
	contains(t, run(t, dir, binary, "validate", "notes.yaml", filepath.Join(checkout(t), "examples/kafka-source.json")),
		"notes.yaml: ok", "kafka-source.json: ok")

	copiesALine(t, page, filepath.Dir(binary))
}

// copiesALine follows the page from the binary's start, with dev's stand-in as its Kafka.
func copiesALine(t *testing.T, page, dir string) {
	penstock, err := rig.PenstockBinary()
	rig.Check(t, err)
	dev := start(t, penstock, "dev", "--no-demo", "--listen=127.0.0.1:0", "--kafka-port=0", "--pubsub-port=0", "--registry-port=0")
	kafka := await(t, dev, `Kafka stand-in +(\S+)\n`)[1]
	addr, err := rig.FreeAddr()
	rig.Check(t, err)
	start(t, "env", "CONNECT_BOOTSTRAP_SERVERS="+kafka, "CONNECT_LISTENERS=http://"+addr,
		"sh", "-c", `cd "$0" && exec `+match(t, page, "```sh\n(\\./my-penstock run)\n```")[1], dir)
	rig.Eventually(t, rig.Patience, rig.REST{URL: "http://" + addr}.Healthy)
	steps := match(t, page, "(?s)```sh\n(echo hello .*?)```")[1]
	run(t, dir, "sh", "-ec", strings.NewReplacer("localhost:8083", addr, "/tmp/", dir+"/").Replace(steps))
	await(t, dev, `lines\[0\]@0 .*value=hello`)
}

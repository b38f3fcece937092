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
	steps := match(t, read(t, checkout(t), "docs/writing-a-connector.md"), "(?s)```sh\n(mkdir .*?)```")[1]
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
}

//go:build integration

package mirroring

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

// guidePage follows docs/moving-clusters.md. It changes only addresses, and the
// names that tests on shared clusters cannot share.
type guidePage struct {
	t        *testing.T
	text     string
	dir, url string
	env      []string
}

// openGuide puts prefix in the place of "shop", and before the clusters' aliases.
func openGuide(t *testing.T, prefix string, from, to *rig.Kafka) *guidePage {
	t.Helper()
	root, err := rig.ModuleRoot()
	rig.Check(t, err)
	text, err := os.ReadFile(filepath.Join(root, "docs", "moving-clusters.md"))
	rig.Check(t, err)
	addr, err := rig.FreeAddr()
	rig.Check(t, err)
	binary, err := rig.PenstockBinary()
	rig.Check(t, err)
	g := &guidePage{t: t, dir: t.TempDir(), url: "http://" + addr}
	rig.Check(t, os.Symlink(binary, filepath.Join(g.dir, "penstock")))
	g.env = []string{"PATH=" + g.dir + ":" + os.Getenv("PATH"), "PENSTOCK_URL=" + g.url}
	g.text = strings.NewReplacer(
		"old-kafka:9092", from.Bootstrap(), "new-kafka:9092", to.Bootstrap(), "127.0.0.1:8083", addr,
		"shop", prefix, "main", "main"+prefix, "standby", "standby"+prefix,
	).Replace(string(text))
	return g
}

// section saves the files that a section shows, and returns its blocks of commands.
func (g *guidePage) section(heading string, wantBlocks int) (blocks []string) {
	g.t.Helper()
	_, text, _ := strings.Cut(g.text, "\n## "+heading+"\n")
	text, _, _ = strings.Cut(text, "\n## ")
	for _, file := range regexp.MustCompile("(?s)```properties\n# (\\S+)\n(.*?)```").FindAllStringSubmatch(text, -1) {
		rig.Check(g.t, os.WriteFile(filepath.Join(g.dir, file[1]), []byte(file[2]), 0o600))
	}
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(text, -1) {
		blocks = append(blocks, block[1])
	}
	if len(blocks) != wantBlocks {
		g.t.Fatalf("the section %q has %d blocks of commands, and the test runs %d", heading, len(blocks), wantBlocks)
	}
	return blocks
}

// start leaves a command running, and waits for a connector's tasks at a base path.
func (g *guidePage) start(command, path, connector string) *rig.Process {
	g.t.Helper()
	process, err := rig.StartProcess("penstock", g.env, "/bin/sh", "-c", `cd "$0" && exec `+command, g.dir)
	rig.Check(g.t, err)
	rig.Cleanup(g.t, process)
	rig.Eventually(g.t, rig.Patience, func() error {
		if !process.Running() {
			g.t.Fatalf("%s has ended", command)
		}
		status, err := rig.REST{URL: g.url + path}.Status(connector)
		if err == nil && len(status.Tasks) == 0 {
			return fmt.Errorf("the status is %+v", status)
		}
		return err
	})
	return process
}

// run returns the output of commands that must all exit 0.
func (g *guidePage) run(commands string, wants ...string) string {
	g.t.Helper()
	shell := exec.CommandContext(g.t.Context(), "/bin/sh", "-ec", commands)
	shell.Dir, shell.Env = g.dir, g.env
	output, err := shell.CombinedOutput()
	if g.t.Logf("%s%s", commands, output); err != nil {
		g.t.Fatal(err)
	}
	for _, want := range wants {
		if !strings.Contains(string(output), want) {
			g.t.Fatalf("the output lacks %q", want)
		}
	}
	return string(output)
}

// move follows "Move to another cluster", and calls meanwhile once the copy runs.
// It returns the last command.
func (g *guidePage) move(connector string, meanwhile func()) string {
	g.t.Helper()
	blocks := g.section("Move to another cluster", 3)
	g.start(blocks[0], "", connector)
	meanwhile()
	g.run(blocks[1], "--apply would commit")
	g.run(blocks[2], "Ready to cut over.", "every offset is exact", "isolation.level=read_committed", "Cut over. Start the consumers")
	commands := strings.Split(strings.TrimSpace(blocks[2]), "\n")
	return commands[len(commands)-1] + "\n"
}

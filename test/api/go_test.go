//go:build integration

package api

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/penstock-connect/penstock/test/rig"
)

const module = "github.com/penstock-connect/penstock"

func checkout(t *testing.T) string {
	root, err := rig.ModuleRoot()
	rig.Check(t, err)
	return root
}

func releaseSource(t *testing.T, commit string) string {
	dir, err := rig.CommitSource(commit)
	rig.Check(t, err)
	return dir
}

func run(t *testing.T, dir string, argv ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	command.Dir = dir
	output, err := rig.Output(command)
	rig.Check(t, err)
	return string(output)
}

// goBreaks returns apidiff's incompatible changes between two trees of the
// module. What is under test/ serves only this repository, and is left out.
func goBreaks(t *testing.T, oldTree, newTree string) []string {
	apidiff := strings.TrimSpace(run(t, checkout(t), "go", "tool", "-n", "apidiff"))
	exported := filepath.Join(t.TempDir(), "old")
	run(t, oldTree, apidiff, "-m", "-w", exported, module)
	report := run(t, newTree, apidiff, "-m", "-incompatible", exported, module)
	return slices.DeleteFunc(strings.Split(report, "\n"), func(line string) bool {
		return line == "" || strings.HasPrefix(line, "- ./test/") || strings.HasPrefix(line, "- package "+module+"/test/")
	})
}

func TestReleasedGoNamesStillCompile(t *testing.T) {
	t.Parallel()
	for _, commit := range rig.Releases {
		for _, line := range goBreaks(t, releaseSource(t, commit), checkout(t)) {
			t.Errorf("since %.7s: %s", commit, line)
		}
	}
}

func TestEachKindOfGoBreakIsFound(t *testing.T) {
	t.Parallel()
	tree := func(packages map[string]string) string {
		files := fstest.MapFS{"go.mod": {Data: []byte("module " + module + "\ngo 1.26\n")}}
		for dir, source := range packages {
			files[dir+"/a.go"] = &fstest.MapFile{Data: []byte("package p; " + source)}
		}
		dir := t.TempDir()
		rig.Check(t, os.CopyFS(dir, files))
		return dir
	}
	got := goBreaks(t, tree(map[string]string{
		"connect":    "func Removed() {}; func Changed(int) {}; type Source interface{ Plan() }; type Record struct{ Key int }",
		"rest":       "",
		"internal/a": "func Removed() {}",
		"test/rig":   "func Removed() {}",
		"test/host":  "",
	}), tree(map[string]string{
		"connect":    "func Added() {}; func Changed(string) {}; type Source interface{ Plan(); Open() }; type Record struct{ Value int }",
		"internal/a": "",
		"test/rig":   "",
	}))
	want := []string{"connect.Removed: removed", "connect.Changed: changed", "connect.Source.Open: added", "connect.Record.Key: removed", "/rest: removed"}
	for _, part := range want {
		if len(got) != len(want) || !strings.Contains(strings.Join(got, "\n"), part) {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
}

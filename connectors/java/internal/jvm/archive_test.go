//go:build unix

package jvm

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// scriptedRuntime has a java that makes an archive of its class list, or fails if that says so.
func scriptedRuntime(t *testing.T) Runtime {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", "")
	dir := t.TempDir()
	r := Runtime{Java: filepath.Join(dir, "java"), PluginJars: []string{filepath.Join(dir, "plugin.jar")}}
	check(t, os.WriteFile(r.PluginJars[0], nil, 0o600))
	check(t, os.WriteFile(r.Java, []byte(`#!/bin/sh
for a; do case $a in *ClassListFile=*) list=${a#*=};; *ArchiveFile=*) archive=${a#*=};; -javaagent*) exit 1;; esac; done
cp "$list" "$archive" && ! grep -q fail "$list"
`), 0o700))
	return r
}

func mustFind(t *testing.T, r Runtime) *archive {
	t.Helper()
	a, err := findArchive(r)
	check(t, err)
	return a
}

func TestAnArchiveIsMadeAgainOnlyForManyMoreClasses(t *testing.T) {
	r := scriptedRuntime(t)
	r.Flags = []string{"-javaagent:port.jar"}
	a := mustFind(t, r)
	for _, step := range []struct {
		loaded      string
		classes     int
		made, fails bool
		want        string
	}{
		{"fail\n", 1, false, true, ""},
		{"fail\n", 1, false, false, ""},
		{"jdk\nhalf a li", 4, true, false, "jdk\np\np\np\np\n"},
		{"jdk\n", 5, false, false, "jdk\np\np\np\np\n"},
		{"q source: q.jar\n", 6, true, false, "q source: q.jar\n"},
	} {
		made, err := a.update(t.Context(), []byte(step.loaded), strings.Repeat("p\n", step.classes))
		got, _ := os.ReadFile(a.path(archiveName))
		if made != step.made || (err != nil) != step.fails || string(got) != step.want || a.use() != (step.want != "") {
			t.Fatalf("%+v gave %v, %v and the archive %q", step, made, err, got)
		}
		if preloaded, _ := os.ReadFile(a.path(pluginsName)); made && strings.Count(string(preloaded), "\n") != step.classes {
			t.Errorf("%+v left %q to preload", step, preloaded)
		}
	}
}

func TestAChangedJarOutdatesTheArchiveAndOldOnesGo(t *testing.T) {
	r := scriptedRuntime(t)
	var a *archive
	for size := range keptArchives + 2 {
		check(t, os.WriteFile(r.PluginJars[0], make([]byte, size), 0o600))
		if a = mustFind(t, r); a.use() {
			t.Fatal("an archive of other jars is used")
		}
		_, err := a.update(t.Context(), nil, "p\n")
		check(t, err)
	}
	if kept, _ := os.ReadDir(filepath.Dir(a.folder)); len(kept) != keptArchives || !mustFind(t, r).use() {
		t.Errorf("the cache holds %v", kept)
	}
}

func TestNoArchiveIsKeptWhereOthersCanWriteOrOptionsForbid(t *testing.T) {
	r := scriptedRuntime(t)
	root := filepath.Dir(mustFind(t, r).folder)
	for _, folder := range []string{root, filepath.Dir(root)} {
		check(t, os.Chmod(folder, 0o777))
		if a, _ := findArchive(r); a != nil {
			t.Errorf("anyone can write to %s, and it is used", folder)
		}
		check(t, os.Chmod(folder, 0o700))
	}
	r.Flags = []string{"-Xshare:auto"}
	if a, _ := findArchive(r); a != nil {
		t.Error("-Xshare does not turn the archive off")
	}
}

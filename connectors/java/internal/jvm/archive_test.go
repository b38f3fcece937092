//go:build unix

package jvm

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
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
		if made != step.made || (err != nil) != step.fails || string(got) != step.want || isUsable(a) != (step.want != "") {
			t.Fatalf("%+v gave %v, %v and the archive %q", step, made, err, got)
		}
		if preloaded, _ := os.ReadFile(a.path(pluginsName)); made && strings.Count(string(preloaded), "\n") != step.classes {
			t.Errorf("%+v left %q to preload", step, preloaded)
		}
	}
}

func TestAnOutgrownArchiveServesUntilTheNextJVMMakesItAgain(t *testing.T) {
	a := mustFind(t, scriptedRuntime(t))
	_, err := a.update(t.Context(), nil, strings.Repeat("p\n", 4))
	check(t, err)
	if a.markIfOutgrown(strings.Repeat("p\n", 5)); a.isDue() {
		t.Error("one more class makes it due")
	}
	if a.markIfOutgrown(strings.Repeat("p\n", 6)); !a.isDue() || !isUsable(a) {
		t.Errorf("once it is outgrown, due is %v and usable is %v", a.isDue(), isUsable(a))
	}
	if made, err := a.update(t.Context(), nil, "p\n"); made || !a.isDue() {
		t.Errorf("a JVM with fewer classes made it again, or left it not due: %v", err)
	}
	if made, err := a.update(t.Context(), nil, strings.Repeat("p\n", 6)); !made || a.isDue() {
		t.Errorf("it was not made again: %v", err)
	}
}

func isUsable(a *archive) bool {
	usable, _ := a.use()
	return usable
}

func TestAnArchiveThatHasChangedIsNotUsedAndIsMadeAgain(t *testing.T) {
	a := mustFind(t, scriptedRuntime(t))
	for name, damage := range map[string]func(path string) error{
		"one bit": func(path string) error { return os.WriteFile(path, []byte("jdk\nq\n"), 0o600) },
		"deleted": os.Remove,
	} {
		if made, err := a.update(t.Context(), []byte("jdk\n"), "p\n"); !made || !isUsable(a) {
			t.Fatalf("%s: it was not made: %v", name, err)
		}
		check(t, damage(a.path(archiveName)))
		if usable, err := a.use(); usable || err == nil || !a.isDue() {
			t.Errorf("%s: usable is %v and due is %v, with %v", name, usable, a.isDue(), err)
		}
	}
}

func TestOnlyListedClassesAreUnpacked(t *testing.T) {
	r := scriptedRuntime(t)
	var jar bytes.Buffer
	w := zip.NewWriter(&jar)
	check(t, w.AddFS(fstest.MapFS{"a/Used.class": {Data: []byte("used")}, "a/Unused.class": {}}))
	check(t, w.Close())
	check(t, os.WriteFile(r.PluginJars[0], jar.Bytes(), 0o600))
	a, source := mustFind(t, r), " id: 2 super: 1 source: "+r.PluginJars[0]
	_, err := a.update(t.Context(), nil, "java/lang/Object id: 1\na/Gone"+source+"\na/Used"+source+"\na/Lost"+source+".gone\n")
	check(t, err)
	copies, err := zip.OpenReader(a.path(unpackedName))
	check(t, err)
	defer copies.Close()
	if got, _ := fs.ReadFile(copies, "a/Used.class"); string(got) != "used" || len(copies.File) != 1 || copies.File[0].Method != zip.Store {
		t.Errorf("it holds %d files, and the class is %q", len(copies.File), got)
	}
}

func TestAChangedJarOutdatesTheArchiveAndOldOnesGo(t *testing.T) {
	r := scriptedRuntime(t)
	var a *archive
	for size := range keptArchives + 2 {
		check(t, os.WriteFile(r.PluginJars[0], make([]byte, size), 0o600))
		if a = mustFind(t, r); isUsable(a) {
			t.Fatal("an archive of other jars is used")
		}
		_, err := a.update(t.Context(), nil, "p\n")
		check(t, err)
	}
	if kept, _ := os.ReadDir(filepath.Dir(a.folder)); len(kept) != keptArchives || !isUsable(mustFind(t, r)) {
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

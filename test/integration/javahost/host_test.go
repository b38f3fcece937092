//go:build integration

// Package javahost builds, lints and tests the Java program that runs plugins.
package javahost

import (
	"archive/zip"
	"bytes"
	"flag"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/test/rig"
)

var update = flag.Bool("update", false, "rewrite the embedded jar")

const (
	host = "../../../connectors/java/host"
	jar  = "../../../connectors/java/internal/jvm/host.jar"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func filesOf(t *testing.T, tree fs.FS) map[string][]byte {
	files := map[string][]byte{}
	must(0, fs.WalkDir(tree, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path], err = fs.ReadFile(tree, path)
		}
		return err
	}))(t)
	return files
}

func TestTheEmbeddedJarIsBuiltFromTheSource(t *testing.T) {
	t.Parallel()
	if version := must(rig.Output(exec.Command("javac", "-version")))(t); !bytes.HasPrefix(version, []byte("javac 17")) {
		t.Fatalf("the jar is built with JDK 17, since each release makes other bytes; this is %s", version)
	}
	classes := t.TempDir()
	arguments := []string{
		"-J-XX:TieredStopAtLevel=1", "--release", "17", "-encoding", "UTF-8", "-proc:none", "-Werror", "-Xlint:all,-path,-classfile",
		"-XDstringConcat=inline", // spares the JVM's start a bootstrap for each concatenation
		"-cp", must(rig.MirrorClassPath())(t).String(), "-d", classes,
	}
	for _, source := range slices.Sorted(maps.Keys(filesOf(t, os.DirFS(host+"/src")))) {
		arguments = append(arguments, filepath.Join(host, "src", source))
	}
	must(rig.Output(exec.Command("javac", arguments...)))(t)
	built := filesOf(t, os.DirFS(classes))
	if *update {
		var content bytes.Buffer
		archive := zip.NewWriter(&content)
		for _, name := range slices.Sorted(maps.Keys(built)) {
			must(must(archive.Create(name))(t).Write(built[name]))(t)
		}
		must(0, archive.Close())(t)
		must(0, os.WriteFile(jar, content.Bytes(), 0o644))(t)
	}
	embedded := must(zip.OpenReader(jar))(t)
	defer embedded.Close()
	if !maps.EqualFunc(filesOf(t, embedded), built, bytes.Equal) {
		t.Error("host.jar is not what its source compiles to: run make java-host")
	}
}

func TestTheSourcePassesCheckstyle(t *testing.T) {
	t.Parallel()
	jars := must(rig.Maven("com.puppycrawl.tools:checkstyle:10.21.4"))(t)
	output, err := rig.JavaCommand(jars, "com.puppycrawl.tools.checkstyle.Main", "-c", host+"/checkstyle.xml",
		host+"/src", host+"/test", "testdata", "../javaplugins/testdata", "../../rig/mongoshell").CombinedOutput()
	if err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

func TestTheHostsOwnTestsPass(t *testing.T) {
	t.Parallel()
	jars := rig.ClassPath{jar}.With(must(rig.MirrorClassPath())(t)...).With(must(rig.Maven("junit:junit:4.13.2"))(t)...)
	classes := t.TempDir()
	compile, tests := []string{"-J-XX:TieredStopAtLevel=1", "-encoding", "UTF-8", "-proc:none", "-cp", jars.String(), "-d", classes}, []string{}
	for source := range filesOf(t, os.DirFS(host+"/test")) {
		compile = append(compile, filepath.Join(host, "test", source))
		tests = append(tests, strings.ReplaceAll(strings.TrimSuffix(source, ".java"), "/", "."))
	}
	must(rig.Output(exec.Command("javac", compile...)))(t)
	output, err := rig.JavaCommand(jars.With(classes), "org.junit.runner.JUnitCore", tests...).CombinedOutput()
	if err != nil || len(tests) == 0 {
		t.Errorf("%v\n%s", err, output)
	}
}

//go:build integration

// Package packages runs what users get, outside the checkout: the archive, the
// Debian package and a build from a clone. It covers this machine's platform.
package packages

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/test/rig"
)

const version = "1.2.3-rc1"

// run runs a command in dir, and returns its output.
func run(t *testing.T, dir string, argv ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	command.Dir = dir
	command.Env = append(os.Environ(), "MAKEFLAGS=") // or `make integration` would pass its variables on
	output, err := rig.Output(command)
	rig.Check(t, err)
	return string(output)
}

func checkout(t *testing.T) string {
	root, err := rig.ModuleRoot()
	rig.Check(t, err)
	return root
}

func TestDist(t *testing.T) {
	t.Parallel()
	dist := t.TempDir()
	run(t, checkout(t), "make", "dist", "PLATFORMS=linux/"+runtime.GOARCH, "DIST="+dist, "VERSION="+version)
	archive, deb := "penstock_"+version+"_linux_"+runtime.GOARCH, "penstock_"+version+"_"+runtime.GOARCH+".deb"
	contains(t, run(t, dist, "sha256sum", "--check", "SHA256SUMS"), archive+".tar.gz: OK", deb+": OK")

	t.Run("archive", func(t *testing.T) {
		run(t, dist, "tar", "-xzf", archive+".tar.gz")
		binary := filepath.Join(dist, archive, "penstock")
		contains(t, run(t, dist, binary, "version"), "penstock "+version+" ")
		movesRecords(t, binary)
	})
	t.Run("deb", func(t *testing.T) {
		contains(t, run(t, dist, "dpkg-deb", "--field", deb), "Version: 1.2.3~rc1\n", "Architecture: "+runtime.GOARCH)
		contains(t, run(t, dist, "dpkg-deb", "--contents", deb), "-rwxr-xr-x root/root", "-rw-r----- root/root")
		root := filepath.Join(dist, "root")
		run(t, dist, "dpkg-deb", "--raw-extract", deb, root)
		for _, script := range []string{"postinst", "prerm", "postrm"} {
			run(t, root, "sh", "-n", "DEBIAN/"+script)
		}
		unit := read(t, root, "usr/lib/systemd/system/penstock.service")
		start := match(t, unit, `ExecStart=(\S+) run (\S+)\n`)
		read(t, root, match(t, unit, `Documentation=file:(\S+)`)[1])
		contains(t, run(t, root, root+start[1], "validate", "--worker", root+start[2]), ": ok")
		movesRecords(t, root+start[1])
	})
}

func TestClone(t *testing.T) {
	t.Parallel()
	clone := t.TempDir()
	run(t, clone, "git", "clone", "--quiet", "--depth=1", "file://"+checkout(t), ".")
	run(t, clone, "make", "build")
	movesRecords(t, filepath.Join(clone, "bin", "penstock"))
}

// movesRecords checks that a binary is static, and that its dev command shows a record from Kafka.
func movesRecords(t *testing.T, binary string) {
	file, err := elf.Open(binary)
	rig.Check(t, err)
	defer file.Close()
	if libraries, err := file.ImportedLibraries(); err != nil || len(libraries) > 0 {
		t.Errorf("the binary needs %v (%v)", libraries, err)
	}
	dev := start(t, binary, "dev", "--listen=127.0.0.1:0", "--kafka-port=0", "--pubsub-port=0")
	await(t, dev, `demo\[0\]@0 .*"reading":1,`)
	if code, err := dev.Term(); code != 0 || err != nil {
		t.Errorf("it exited %d (%v)", code, err)
	}
}

func start(t *testing.T, argv ...string) *rig.Process {
	process, err := rig.StartProcess("penstock", nil, argv...)
	rig.Check(t, err)
	rig.Cleanup(t, process)
	return process
}

// await waits for a pattern in a process's output, and returns its groups.
func await(t *testing.T, process *rig.Process, pattern string) (found []string) {
	t.Helper()
	rig.Eventually(t, rig.Patience, func() error {
		if found = regexp.MustCompile(pattern).FindStringSubmatch(process.Log()); found == nil {
			return fmt.Errorf("no %s in the output", pattern)
		}
		return nil
	})
	return found
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	rig.Check(t, err)
	return string(data)
}

func match(t *testing.T, text, pattern string) []string {
	t.Helper()
	found := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if found == nil {
		t.Fatalf("no %s in:\n%s", pattern, text)
	}
	return found
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

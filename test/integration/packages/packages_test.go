//go:build integration

// Package packages runs what users get, outside the checkout: the archive, the
// Debian package and a build from a clone. It covers this machine's platform.
package packages

import (
	"debug/buildinfo"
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
	// The second build has another folder, time and umask.
	var dist string
	var sums []string
	for _, umask := range []string{"022", "077"} {
		clone := t.TempDir()
		run(t, clone, "sh", "-ec", `umask $0; git clone --quiet --depth=1 "$1" .; make dist PLATFORMS=linux/$2 VERSION=$3`,
			umask, "file://"+checkout(t), runtime.GOARCH, version)
		dist = filepath.Join(clone, "dist")
		sums = append(sums, read(t, dist, "SHA256SUMS"))
	}
	if sums[0] != sums[1] {
		t.Errorf("two builds of one commit differ:\n%s\n%s", sums[0], sums[1])
	}
	archive, deb := "penstock_"+version+"_linux_"+runtime.GOARCH, "penstock_"+version+"_"+runtime.GOARCH+".deb"
	contains(t, run(t, dist, "sha256sum", "--check", "SHA256SUMS"), archive+".tar.gz: OK", deb+": OK")

	t.Run("archive", func(t *testing.T) {
		run(t, dist, "tar", "-xzf", archive+".tar.gz")
		binary := filepath.Join(dist, archive, "penstock")
		contains(t, run(t, dist, binary, "version"), "penstock "+version+" ")
		content := read(t, binary)
		for _, path := range append(strings.Fields(run(t, dist, "go", "env", "GOROOT", "GOMODCACHE")), filepath.Dir(dist)) {
			if strings.Contains(content, path+"/") {
				t.Errorf("the binary holds the builder's path %s", path)
			}
		}
		notices := read(t, dist, archive, "THIRD_PARTY_NOTICES")
		info, err := buildinfo.ReadFile(binary)
		rig.Check(t, err)
		contains(t, notices, "==== Go: LICENSE", "==== github.com/IBM/sarama ")
		for _, module := range info.Deps {
			contains(t, notices, "==== "+module.Path+" "+module.Version+": ")
		}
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
		read(t, root, "usr/share/doc/penstock/THIRD_PARTY_NOTICES")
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

// movesRecords checks that a binary is static, and that the README's commands work with it.
func movesRecords(t *testing.T, binary string) {
	file, err := elf.Open(binary)
	rig.Check(t, err)
	defer file.Close()
	if libraries, err := file.ImportedLibraries(); err != nil || len(libraries) > 0 {
		t.Errorf("the binary needs %v (%v)", libraries, err)
	}
	followReadme(t, binary)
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

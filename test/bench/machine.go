package main

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/penstock-connect/penstock/test/rig"
)

const mebibyte = 1 << 20

// firstLine returns what a command prints first, or nothing if it fails.
func firstLine(name string, args ...string) string {
	text, _ := rig.Output(exec.Command(name, args...))
	line, _, _ := strings.Cut(string(text), "\n")
	return line
}

func describeMachine() string {
	model := runtime.GOARCH
	if fs, err := procfs.NewDefaultFS(); err == nil {
		if cpus, err := fs.CPUInfo(); err == nil && len(cpus) > 0 {
			model = cpus[0].ModelName
		}
	}
	return fmt.Sprintf("%d cores (%s), %s, shared by worker, broker and benchmark", runtime.NumCPU(), model, firstLine("uname", "-sr"))
}

func describeRun(o options) string {
	return fmt.Sprintf("%s UTC, commit %s, `-runs %d -size %g -tasks %d -warm-up %v`",
		time.Now().UTC().Format("2006-01-02 15:04"), firstLine("git", "describe", "--always", "--dirty"), o.runs, o.size, o.tasks, o.warmUp)
}

func versions() []string {
	return []string{
		runtime.Version(), firstLine("java", "--version"), "Apache Kafka " + rig.KafkaVersion, "MirrorMaker 2 " + rig.MirrorVersion,
		"Google's Pub/Sub connector " + googleVersion, "Spark " + sparkVersion,
	}
}

// forgetPeak has the kernel count a child's peak memory from now.
func forgetPeak(p *rig.Process) error {
	return os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", p.Pid()), []byte("5"), 0)
}

func countSockets(p *rig.Process) (int, error) {
	proc, err := procfs.NewProc(p.Pid())
	if err != nil {
		return 0, err
	}
	files, err := proc.FileDescriptorTargets()
	return len(slices.DeleteFunc(files, func(file string) bool { return !strings.HasPrefix(file, "socket:") })), err
}

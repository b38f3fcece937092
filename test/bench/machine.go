package main

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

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
	flags := fmt.Sprintf("-runs %d -size %g -tasks %d -warm-up %v", o.runs, o.size, o.tasks, o.warmUp)
	for _, key := range slices.Sorted(maps.Keys(o.set)) {
		flags += fmt.Sprintf(" -set %s=%s", key, o.set[key])
	}
	return fmt.Sprintf("%s UTC, commit %s, `%s`", time.Now().UTC().Format("2006-01-02 15:04"), firstLine("git", "describe", "--always", "--dirty"), flags)
}

func versions(o options) []string {
	shared := []string{runtime.Version(), firstLine("java", "--version"), "Apache Kafka " + rig.KafkaVersion}
	if o.against != "" {
		return shared
	}
	return append(shared, "MirrorMaker 2 "+rig.MirrorVersion, "Google's Pub/Sub connector "+googleVersion, "Spark "+sparkVersion,
		"Debezium "+rig.DebeziumVersion)
}

// cpuTime reads a process's CPU clock. The times in /proc move in steps of 10 ms,
// which is too coarse for a short run or an idle worker.
func cpuTime(pid int) (time.Duration, error) {
	var t unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|2), &t) // the ID that clock_getcpuclockid gives on Linux
	return time.Duration(t.Nano()), err
}

// usage is the rig's, with the exact CPU time.
func usage(p *rig.Process) (used rig.Usage, err error) {
	if used, err = p.Usage(); err == nil {
		used.CPU, err = cpuTime(p.Pid())
	}
	return used, err
}

// usage adds up a member's processes. Their peaks need not have come at the same time.
func (m *member) usage() (rig.Usage, error) {
	used, err := usage(m.Process)
	if err != nil || !m.hosts {
		return used, err
	}
	if !rig.Alive(m.jvm) {
		children, err := m.Children()
		if err != nil || len(children) == 0 {
			return used, err
		}
		m.jvm = children[0]
	}
	jvm, err := rig.UsageOf(m.jvm)
	return rig.Usage{Resident: used.Resident + jvm.Resident, Peak: used.Peak + jvm.Peak, CPU: used.CPU + jvm.CPU}, err
}

// forgetPeak has the kernel count a member's peak memory from now.
func (m *member) forgetPeak() error {
	forget := func(pid int) error { return os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte("5"), 0) }
	if rig.Alive(m.jvm) {
		if err := forget(m.jvm); err != nil {
			return err
		}
	}
	return forget(m.Pid())
}

func countSockets(p *rig.Process) (int, error) {
	proc, err := procfs.NewProc(p.Pid())
	if err != nil {
		return 0, err
	}
	files, err := proc.FileDescriptorTargets()
	return len(slices.DeleteFunc(files, func(file string) bool { return !strings.HasPrefix(file, "socket:") })), err
}

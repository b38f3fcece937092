package rig

import (
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// zombie is the state of a process that has ended, and that nobody has waited for.
const zombie = "Z"

func dieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

func readUsage(pid int) (Usage, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return Usage{}, err
	}
	status, err := proc.NewStatus()
	if err != nil {
		return Usage{}, err
	}
	stat, err := proc.Stat()
	if err != nil {
		return Usage{}, err
	}
	cpu := time.Duration(stat.CPUTime() * float64(time.Second))
	return Usage{Resident: int64(status.VmRSS), Peak: int64(status.VmHWM), CPU: cpu}, nil
}

func childrenOf(parent int) ([]int, error) {
	all, err := procfs.AllProcs()
	var children []int
	for _, proc := range all {
		if stat, err := proc.Stat(); err == nil && stat.PPID == parent && stat.State != zombie {
			children = append(children, proc.PID)
		}
	}
	return children, err
}

// Alive reports whether any process, such as a child's child, has yet to end.
func Alive(pid int) bool {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return false
	}
	stat, err := proc.Stat()
	return err == nil && stat.State != zombie
}

// UsageOf measures any process.
func UsageOf(pid int) (Usage, error) { return readUsage(pid) }

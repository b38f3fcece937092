package rig

import (
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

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

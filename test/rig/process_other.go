//go:build !linux

package rig

import (
	"errors"
	"syscall"
)

func dieWithParent() *syscall.SysProcAttr { return nil }

func readUsage(int) (Usage, error) {
	return Usage{}, errors.New("measuring a process needs Linux")
}

func childrenOf(int) ([]int, error) { return nil, errors.New("listing processes needs Linux") }

// Alive reports whether any process, such as a child's child, has yet to end.
func Alive(pid int) bool { return syscall.Kill(pid, 0) == nil }

// UsageOf measures any process.
func UsageOf(pid int) (Usage, error) { return readUsage(pid) }

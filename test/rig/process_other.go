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

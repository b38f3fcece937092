//go:build unix && !linux

package jvm

import "syscall"

// childAttributes keep Ctrl-C from the JVM, which must last until offsets are stored.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

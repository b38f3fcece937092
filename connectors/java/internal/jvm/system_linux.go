package jvm

import "syscall"

// childAttributes keep Ctrl-C from the JVM, which must last until offsets are stored.
// The signal ends a JVM that is too stuck to notice that its worker has gone.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

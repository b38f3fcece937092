package jvm

import (
	"errors"
	"io"
	"syscall"
)

func childAttributes() *syscall.SysProcAttr { return nil }

func lockFolder(string) (io.Closer, error) {
	return nil, errors.New("on Windows, Penstock cannot run Java plugins: use Linux or macOS")
}

func makePrivateFolder(string) error { return errors.ErrUnsupported }

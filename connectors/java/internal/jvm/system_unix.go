//go:build unix

package jvm

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
)

// lockFolder fails at once if another holds the lock.
func lockFolder(path string) (io.Closer, error) {
	folder, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(folder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = folder.Close()
		return nil, err
	}
	return folder, nil
}

// makePrivateFolder fails if another user could change the folder, or put another in its place.
func makePrivateFolder(path string) error {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	own, err := os.Lstat(path)
	if err != nil {
		return err
	}
	parent, err := os.Stat(filepath.Dir(path))
	if err != nil {
		return err
	}
	isSafe := func(info os.FileInfo) bool {
		stat, ok := info.Sys().(*syscall.Stat_t)
		return ok && info.IsDir() && (stat.Uid == 0 || int(stat.Uid) == os.Geteuid()) &&
			(info.Mode()&0o022 == 0 || info == parent && info.Mode()&os.ModeSticky != 0)
	}
	if !isSafe(own) || !isSafe(parent) {
		return fmt.Errorf("%s is a link, or other users can write to it or to its parent", path)
	}
	return nil
}

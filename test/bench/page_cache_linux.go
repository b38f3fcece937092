package main

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// dropFromPageCache has a binary read from disk when it next runs. Up to 3 MiB more
// of one that was just linked count as resident, and only one build may be that new.
func dropFromPageCache(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED), file.Close())
}

// Package profiler has a process of the benchmark record Go's profiles of itself.
package profiler

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"
)

const (
	// PathVariable is the environment variable that names the CPU profile's file.
	// The profile of allocations goes beside it, with ".allocs" added.
	PathVariable = "PENSTOCK_BENCH_PROFILE"
	// SaveSignal ends the recording and writes the files.
	SaveSignal = syscall.SIGUSR1
)

// Draft is the file that a process records to. It is gone once the profiles are saved.
func Draft(path string, pid int) string { return fmt.Sprintf("%s.%d", path, pid) }

// Start begins to record, if PathVariable is set.
func Start() error {
	path := os.Getenv(PathVariable)
	if path == "" {
		return nil
	}
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, SaveSignal)
	draft, err := os.Create(Draft(path, os.Getpid()))
	if err != nil {
		return err
	}
	go func() {
		<-asked
		if err := save(draft, path); err != nil {
			log.Fatal(err)
		}
	}()
	return pprof.StartCPUProfile(draft)
}

func save(draft *os.File, path string) error {
	pprof.StopCPUProfile()
	allocs, err := os.Create(path + ".allocs")
	if err != nil {
		return err
	}
	return errors.Join(pprof.Lookup("allocs").WriteTo(allocs, 0), allocs.Close(), draft.Close(), os.Rename(draft.Name(), path))
}

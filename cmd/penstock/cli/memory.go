package cli

import (
	"log/slog"
	"os"
	"runtime/debug"
	"strings"
)

// shareBesideJVM is the part of a container's memory that is Go's, if it may start a JVM.
const shareBesideJVM = 0.4

// limitMemory has the collector work harder before the kernel would kill the
// container. A tenth is left for what Go does not count.
func limitMemory(log *slog.Logger, containerLimit func() (uint64, error)) {
	if strings.TrimSpace(os.Getenv("GOMEMLIMIT")) != "" {
		return
	}
	limit, err := containerLimit()
	if err != nil || limit == 0 || limit > 1<<60 {
		log.Debug("Found no container memory limit", "cause", err)
		return
	}
	soft := int64(limit - limit/10)
	debug.SetMemoryLimit(soft)
	log.Info("Set Go's memory limit from the container's", "bytes", soft)
}

// Command profiled is Penstock with a profiler, for the benchmark's -profile.
package main

import (
	"log"

	"github.com/penstock-connect/penstock/test/bench/profiler"
	"github.com/penstock-connect/penstock/test/host"
)

func main() {
	if err := profiler.Start(); err != nil {
		log.Fatal(err)
	}
	host.Main()
}

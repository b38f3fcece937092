// Command penstock is a Kafka Connect-compatible worker.
package main

import (
	"runtime"

	"github.com/penstock-connect/penstock/cmd/penstock/cli"
	"github.com/penstock-connect/penstock/cmd/penstock/cli/dev"
)

// version is set for releases, by -ldflags "-X main.version=1.2.3".
var version string

func main() {
	runtime.MemProfileRate = 0 // nothing here reads a heap profile, and its samples take memory
	cli.Main(cli.Options{Version: version, Commands: []cli.Command{dev.Command}})
}

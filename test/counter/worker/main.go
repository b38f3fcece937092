// Command worker is a Penstock worker that hosts only the counter source. It is
// called as the real one is: worker run worker.properties.
package main

import (
	"github.com/penstock-connect/penstock/test/counter"
	"github.com/penstock-connect/penstock/test/host"
)

func main() { host.Main(counter.Plugin()) }

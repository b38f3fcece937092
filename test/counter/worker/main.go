// Command worker is a Penstock worker that also hosts the counter.
// It is called as the real one is: worker run worker.properties.
package main

import (
	"github.com/penstock-connect/penstock/test/counter"
	"github.com/penstock-connect/penstock/test/host"
)

func main() { host.Main(counter.Plugin()) }

// Command worker is a Penstock worker that hosts the counter and the Kafka source.
// It is called as the real one is: worker run worker.properties.
package main

import (
	"github.com/penstock-connect/penstock/connectors/kafka"
	"github.com/penstock-connect/penstock/test/counter"
	"github.com/penstock-connect/penstock/test/host"
)

func main() { host.Main(counter.Plugin(), kafka.Source()) }

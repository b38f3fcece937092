// Command custom-connector is a whole Penstock with one more source and one more sink.
package main

import (
	"github.com/penstock-connect/penstock/cmd/penstock/cli"
	"github.com/penstock-connect/penstock/connect"
)

func main() {
	cli.Main(cli.Options{Plugins: []connect.Plugin{linesPlugin(), appenderPlugin()}})
}

// Package host is the main function of the workers that tests build.
package host

import (
	"github.com/penstock-connect/penstock/cmd/penstock/cli"
	"github.com/penstock-connect/penstock/connect"
)

// Main is Penstock's command line with those plugins added.
func Main(plugins ...connect.Plugin) { cli.Main(cli.Options{Plugins: plugins}) }

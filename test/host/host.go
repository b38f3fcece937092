// Package host is the main function of the workers that tests build.
package host

import (
	"context"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/conffile"
	"github.com/penstock-connect/penstock/rest"
	"github.com/penstock-connect/penstock/runtime"
)

// Main runs a worker with those plugins, on the properties file that is the
// program's last argument.
func Main(plugins ...connect.Plugin) {
	if err := run(os.Args[len(os.Args)-1], plugins); err != nil {
		log.Fatal(err)
	}
}

func run(file string, plugins []connect.Plugin) error {
	values, err := conffile.ReadProperties(file)
	if err != nil {
		return err
	}
	var api rest.Settings
	settings, err := runtime.LoadSettings(values, api.Declare)
	if err != nil {
		return err
	}
	server, err := rest.Listen(&api)
	if err != nil {
		return err
	}
	worker, err := runtime.New(settings, runtime.Options{
		Plugins: plugins, AdvertisedURL: server.AdvertisedURL(), PeerClient: server.PeerClient(),
	})
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	return server.Run(ctx, worker)
}

// Command worker is a Penstock worker that hosts only the counter source. It is
// called as the real one is: worker run worker.properties.
package main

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
	"github.com/penstock-connect/penstock/test/counter"
)

func main() {
	if err := run(os.Args[len(os.Args)-1]); err != nil {
		log.Fatal(err)
	}
}

func run(file string) error {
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
		Plugins: []connect.Plugin{counter.Plugin()}, AdvertisedURL: server.AdvertisedURL(), PeerClient: server.PeerClient(),
	})
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	return server.Run(ctx, worker)
}

package rest_test

import (
	"context"
	"log"
	"log/slog"
	"os"
	"os/signal"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/rest"
	"github.com/penstock-connect/penstock/runtime"
)

// A binary with connectors of its own serves a worker like this.
func Example() {
	var plugins []connect.Plugin // yours

	var api rest.Settings
	settings, err := runtime.LoadSettings(map[string]string{"bootstrap.servers": "localhost:9092"}, api.Declare)
	if err != nil {
		log.Fatal(err)
	}
	server, err := rest.Listen(&api)
	if err != nil {
		log.Fatal(err)
	}
	worker, err := runtime.New(settings, runtime.Options{
		Plugins: plugins, Log: slog.Default(), AdvertisedURL: server.AdvertisedURL(), PeerClient: server.PeerClient(),
	})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := server.Run(ctx, worker); err != nil {
		log.Print(err)
	}
}

package rest_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net/http/httptest"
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

// A program with an HTTP server of its own mounts the API there, and runs the
// worker itself.
func ExampleHandler() {
	var api rest.Settings
	settings, err := runtime.LoadSettings(map[string]string{"group.id": "shop"}, api.Declare)
	if err != nil {
		log.Fatal(err)
	}
	worker, err := runtime.New(settings, runtime.Options{})
	if err != nil {
		log.Fatal(err)
	}
	handler, err := rest.Handler(worker, &api)
	if err != nil {
		log.Fatal(err)
	}
	reply := httptest.NewRecorder()
	handler.ServeHTTP(reply, httptest.NewRequest("GET", "http://localhost/health", nil))
	fmt.Print(reply.Body)
	// Output: {"status":"starting","message":"Worker is still starting up."}
}

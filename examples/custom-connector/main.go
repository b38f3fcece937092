// Command custom-connector is a Penstock worker with a source of its own. Its
// arguments are worker settings, as in:
//
//	custom-connector bootstrap.servers=localhost:9092 group.id=lines
package main

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/rest"
	"github.com/penstock-connect/penstock/runtime"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	server, worker, err := newWorker(os.Args[1:])
	if err == nil {
		err = server.Run(ctx, worker)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func newWorker(args []string) (*rest.Server, *runtime.Worker, error) {
	values := map[string]string{}
	for i, arg := range args {
		key, value, ok := strings.Cut(arg, "=")
		if !ok {
			return nil, nil, fmt.Errorf("argument %d is not of the form key=value", i+1)
		}
		values[key] = value
	}
	var api rest.Settings
	settings, err := runtime.LoadSettings(values, api.Declare)
	if err != nil {
		return nil, nil, err
	}
	for _, warning := range settings.Warnings() {
		slog.Warn(warning)
	}
	server, err := rest.Listen(&api)
	if err != nil {
		return nil, nil, err
	}
	worker, err := runtime.New(settings, runtime.Options{
		Plugins:       []connect.Plugin{linesPlugin()}, // and pubsub.PullSource(), kafka.Source(), ...
		AdvertisedURL: server.AdvertisedURL(),
		PeerClient:    server.PeerClient(),
	})
	if err != nil {
		server.Close()
		return nil, nil, err
	}
	return server, worker, nil
}

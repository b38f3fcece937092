package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-connect/penstock/cmd/penstock/internal/console"
	"github.com/penstock-connect/penstock/cmd/penstock/internal/service"
	"github.com/penstock-connect/penstock/rest"
	"github.com/penstock-connect/penstock/runtime"
)

func healthCommand(options runtime.Options) *cobra.Command {
	var timeout time.Duration
	var mm2 dedicatedFlags
	command := &cobra.Command{
		Use:   "health [worker.properties]",
		Short: "Ask the worker on this machine whether it is healthy",
		Long: `Ask the worker on this machine for /health, and exit 0 if it is healthy, else 1.

Give it the same file and environment as "penstock run". It finds the listener,
login and certificate there, so a container's health check needs no curl.
With mm2.properties, give the same --listen too; every flow must be healthy.`,
		Args:              mm2.atMostOneFile,
		ValidArgsFunction: completeFiles,
		RunE: func(command *cobra.Command, paths []string) error {
			api, err := listenerOf(options, paths, mm2)
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(command.Context(), timeout)
			defer cancel()
			if err := rest.CheckHealth(ctx, api); err != nil {
				return err
			}
			console.PrintLine(command.OutOrStdout(), "healthy")
			return nil
		},
	}
	mm2.register(command)
	command.Flags().DurationVar(&timeout, "timeout", 12*time.Second, "longest to wait for an answer")
	return command
}

func listenerOf(options runtime.Options, paths []string, mm2 dedicatedFlags) (*rest.Settings, error) {
	file, err := mm2.pick(readFiles(paths))
	switch {
	case err != nil:
		return nil, err
	case file == nil:
		s, err := service.ReadSettings(append(paths, "")[0])
		if err == nil {
			err = s.Worker.Close() // a config provider may have started a JVM
		}
		return s.API, err
	case mm2.Listen == "":
		return nil, console.UsageError("a dedicated MirrorMaker answers only at its --listen address: give that here too")
	}
	setup := file.loadDedicated(mm2, options)
	return setup.API, problemsOf(file)
}

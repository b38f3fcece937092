package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-connect/penstock/cmd/penstock/internal/console"
	"github.com/penstock-connect/penstock/cmd/penstock/internal/service"
	"github.com/penstock-connect/penstock/rest"
)

func healthCommand() *cobra.Command {
	var timeout time.Duration
	command := &cobra.Command{
		Use:   "health [worker.properties]",
		Short: "Ask the worker on this machine whether it is healthy",
		Long: `Ask the worker on this machine for /health, and exit 0 if it is healthy, else 1.

Give it the same file and environment as "penstock run". It finds the listener,
login and certificate there, so a container's health check needs no curl.`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeFiles,
		RunE: func(command *cobra.Command, paths []string) error {
			s, err := service.ReadSettings(append(paths, "")[0])
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(command.Context(), timeout)
			defer cancel()
			if err := rest.CheckHealth(ctx, s.API); err != nil {
				return err
			}
			console.PrintLine(command.OutOrStdout(), "healthy")
			return nil
		},
	}
	command.Flags().DurationVar(&timeout, "timeout", 12*time.Second, "longest to wait for an answer")
	return command
}

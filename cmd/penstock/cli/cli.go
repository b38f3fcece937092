// Package cli is Penstock's command line. A main function that calls [Main] is
// a whole Penstock, with every command but dev:
//
//	func main() {
//		cli.Main(cli.Options{Plugins: []connect.Plugin{mySource()}})
//	}
package cli

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/penstock-connect/penstock/cmd/penstock/internal/console"
	"github.com/penstock-connect/penstock/cmd/penstock/internal/service"
	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime"
)

// Options are what a binary adds to Penstock. The zero value adds nothing.
type Options struct {
	// Plugins are connectors to host beside the built-in ones. One with the class
	// of a built-in connector takes its place.
	Plugins []connect.Plugin
	// Converters, Transforms and Predicates are added to the built-in ones.
	Converters []connect.ConverterPlugin
	Transforms []connect.TransformPlugin
	Predicates []connect.PredicatePlugin
	// Commands are added to the usual ones. Package dev has one.
	Commands []Command
	// Version is shown by the version command, the API and the metrics. The
	// default is the version that Go recorded for the main module.
	Version string
}

// A Command makes a subcommand. It is given the binary's plugins and version,
// as the options for a worker that logs nothing.
type Command func(runtime.Options) *cobra.Command

// Main runs the command that the program's arguments name, and exits.
func Main(options Options) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(execute(ctx, rootCommand(options), os.Args[1:], os.Stdout, os.Stderr))
}

func (o Options) forWorker(b build) runtime.Options {
	builtIn := slices.DeleteFunc(service.BuiltInConnectors(), func(builtIn connect.Plugin) bool {
		return slices.ContainsFunc(o.Plugins, func(own connect.Plugin) bool { return own.Class == builtIn.Class })
	})
	return runtime.Options{
		Plugins:    append(builtIn, o.Plugins...),
		Converters: o.Converters, Transforms: o.Transforms, Predicates: o.Predicates,
		Log: slog.New(slog.DiscardHandler), Version: b.version, Commit: b.commit,
	}
}

func rootCommand(options Options) *cobra.Command {
	b := currentBuild(options.Version)
	root := &cobra.Command{
		Use:   "penstock",
		Short: "A Kafka Connect-compatible worker",
		Long: `Penstock moves records between Google Pub/Sub and Kafka, and copies topics. It has
Kafka Connect's REST API, settings and internal topics.`,
		Version:       b.version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	worker := options.forWorker(b)
	root.AddCommand(runCommand(worker), validateCommand(worker), doctorCommand(worker), healthCommand(worker), mirrorCommand(), versionCommand(b))
	root.AddCommand(tryCommand(worker), tailCommand(), deadLettersCommand())
	root.AddCommand(append(lifecycleCommands(), applyCommand(worker), exportCommand(worker), statusCommand(), offsetsCommand())...)
	for _, newCommand := range options.Commands {
		command := newCommand(worker)
		if root.AddCommand(command); command.Name() == "dev" {
			root.Long += "\n\nTo see it work, with nothing else installed: penstock dev"
		}
	}
	return root
}

// execute returns the exit code.
func execute(ctx context.Context, root *cobra.Command, args []string, stdout, stderr io.Writer) int {
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	code := console.ExitUsage
	root.PersistentPreRun = func(*cobra.Command, []string) { code = console.ExitFailure } // flags and arguments were fine

	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if exit, ok := errors.AsType[console.ExitError](err); ok {
		code, err = exit.Code, exit.Cause
	}
	if err != nil {
		for line := range strings.Lines(err.Error()) {
			console.PrintLine(stderr, "penstock: %s", strings.TrimSpace(line))
		}
	}
	if code == console.ExitUsage {
		console.PrintLine(stderr, "See '%s --help'.", command.CommandPath())
		// Parsing may have stopped before it came to the flag.
		if err != nil && command.Flags().Lookup("json") != nil && slices.Contains(args, "--json") {
			_ = printJSONLine(stdout, map[string]string{"error": err.Error()}) // the exit code says it too
		}
	}
	return code
}

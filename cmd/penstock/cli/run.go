package cli

import (
	"cmp"
	"context"
	"errors"
	"os"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/spf13/cobra"

	"github.com/penstock-connect/penstock/cmd/penstock/internal/console"
	"github.com/penstock-connect/penstock/cmd/penstock/internal/service"
	"github.com/penstock-connect/penstock/runtime"
)

func runCommand(options runtime.Options) *cobra.Command {
	var flags console.LogFlags
	var mm2 dedicatedFlags
	command := &cobra.Command{
		Use:   "run [worker.properties] [connector files...]",
		Short: "Run a worker, or a dedicated MirrorMaker",
		Long: `Run a worker. Workers with the same group.id form a cluster.

Settings have Kafka Connect's names. They come from the worker file, if there is
one, and from the environment, which wins: CONNECT_GROUP_ID sets group.id, as in
the Java images. With none, the worker uses Kafka at localhost:9092, joins the
group "penstock" and serves REST on 127.0.0.1:8083.

Connector files, in properties, JSON or YAML, are created or updated at start. A
first file that has a connector.class is taken for one of them.

Given MirrorMaker's mm2.properties instead, it runs that file's flows in place of
connect-mirror-maker.sh. It then reads no CONNECT_ variable, and serves nothing
unless you give --listen.

SIGTERM or Ctrl-C drains the tasks, stores offsets and exits 0. A rejected
connector file exits 3, and any other failure 1.`,
		Example: `  penstock run worker.properties
  penstock run worker.properties orders.json
  penstock run mm2.properties --clusters backup --listen 127.0.0.1:8083
  CONNECT_BOOTSTRAP_SERVERS=kafka:9092 penstock run --log-format json`,
		ValidArgsFunction: completeFiles,
		RunE: func(command *cobra.Command, paths []string) error {
			l, err := flags.Open(command.ErrOrStderr())
			if err != nil {
				return err
			}
			if err = run(command.Context(), options, paths, mm2, l); err == nil || !flags.IsJSON() {
				return err
			}
			l.Log.Error("The worker cannot run", "cause", err.Error())
			exit, _ := errors.AsType[console.ExitError](err)
			return console.ExitError{Code: cmp.Or(exit.Code, console.ExitFailure)}
		},
	}
	mm2.register(command)
	flags.Register(command, cmp.Or(os.Getenv("PENSTOCK_LOG_LEVEL"), os.Getenv("CONNECT_LOG4J_ROOT_LOGLEVEL"), "info"))
	return command
}

func completeFiles(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return []cobra.Completion{"properties", "json", "yaml", "yml"}, cobra.ShellCompDirectiveFilterFileExt
}

func run(ctx context.Context, options runtime.Options, paths []string, mm2 dedicatedFlags, l console.Logging) error {
	files := readFiles(paths)
	if file, err := mm2.pick(files); err != nil {
		return err
	} else if file != nil {
		return runDedicated(ctx, options, file, mm2, l)
	}
	workerFile := &checkedFile{}
	if len(files) > 0 && !files[0].isConnector() {
		workerFile, files = files[0], files[1:]
	}
	if err := problemsOf(workerFile); err != nil {
		return err
	}
	s, err := service.SettingsFrom(workerFile.connector.File)
	if err != nil {
		return err
	}
	defer s.Worker.Close()
	svc, err := service.Listen(s, options, l)
	if err != nil {
		return err
	}
	defer svc.Server.Close()
	log := svc.Worker.Logger("main")

	// Refusing a file before joining spares the cluster two rebalances.
	checkConnectors(svc.Worker, files)
	if err := problemsOf(files...); err != nil {
		return console.ExitError{Code: console.ExitRejected, Cause: err}
	}
	log.Info("Starting Penstock", "version", options.Version)
	containerLimit := memlimit.FromCgroup
	if s.Java.MayStartJVM() {
		containerLimit = memlimit.ApplyRatio(containerLimit, shareBesideJVM)
	}
	limitMemory(log, containerLimit)
	go paceCollector(ctx)
	return svc.Run(ctx, func(ctx context.Context) error {
		for _, file := range files {
			for _, warning := range file.connector.Warnings {
				log.Warn(warning)
			}
			if err := svc.Apply(ctx, file.connector); err != nil {
				return err
			}
			log.Info("Applied a connector file", "file", file.Path, "connector", file.connector.Name)
		}
		return nil
	})
}

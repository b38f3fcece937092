package main

import (
	"cmp"
	"context"
	"errors"
	"os"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/spf13/cobra"
)

func runCommand() *cobra.Command {
	var flags logFlags
	command := &cobra.Command{
		Use:   "run [worker.properties] [connector files...]",
		Short: "Run a worker",
		Long: `Run a worker. Workers with the same group.id form a cluster.

Settings have Kafka Connect's names. They come from the worker file, if there is
one, and from the environment, which wins: CONNECT_GROUP_ID sets group.id, as in
the Java images. With none, the worker uses Kafka at localhost:9092, joins the
group "penstock" and serves REST on 127.0.0.1:8083.

Connector files, in properties, JSON or YAML, are created or updated at start. A
first file that has a connector.class is taken for one of them.

SIGTERM or Ctrl-C drains the tasks, stores offsets and exits 0. A rejected
connector file exits 3, and any other failure 1.`,
		Example: `  penstock run worker.properties
  penstock run worker.properties orders.json
  CONNECT_BOOTSTRAP_SERVERS=kafka:9092 penstock run --log-format json`,
		ValidArgsFunction: completeFiles,
		RunE: func(command *cobra.Command, paths []string) error {
			l, err := flags.open(command.ErrOrStderr())
			if err != nil {
				return err
			}
			if err = run(command.Context(), paths, l); err == nil || !flags.isJSON() {
				return err
			}
			l.log.Error("The worker cannot run", "cause", err.Error())
			exit, _ := errors.AsType[exitError](err)
			return exitError{code: cmp.Or(exit.code, exitFailure)}
		},
	}
	flags.register(command, cmp.Or(os.Getenv("PENSTOCK_LOG_LEVEL"), os.Getenv("CONNECT_LOG4J_ROOT_LOGLEVEL"), "info"))
	return command
}

func completeFiles(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return []cobra.Completion{"properties", "json", "yaml", "yml"}, cobra.ShellCompDirectiveFilterFileExt
}

func run(ctx context.Context, paths []string, l logging) error {
	files := readFiles(paths)
	workerFile := &checkedFile{}
	if len(files) > 0 && !files[0].isConnector() {
		workerFile, files = files[0], files[1:]
	}
	if err := problemsOf(workerFile); err != nil {
		return err
	}
	s, err := settingsFrom(workerFile.connector.File)
	if err != nil {
		return err
	}
	svc, err := s.listen(l)
	if err != nil {
		return err
	}
	defer svc.server.Close()
	log := svc.worker.Logger("main")

	// Refusing a file before joining spares the cluster two rebalances.
	checkConnectors(svc.worker, files)
	if err := problemsOf(files...); err != nil {
		return exitError{exitRejected, err}
	}
	log.Info("Starting Penstock", "version", currentBuild().version)
	limitMemory(log, memlimit.FromCgroup)
	go paceCollector(ctx)
	return svc.run(ctx, func(ctx context.Context) error {
		for _, file := range files {
			for _, warning := range file.connector.Warnings {
				log.Warn(warning)
			}
			if err := svc.apply(ctx, file.connector); err != nil {
				return err
			}
			log.Info("Applied a connector file", "file", file.Path, "connector", file.connector.Name)
		}
		return nil
	})
}

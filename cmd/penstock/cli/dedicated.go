package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/spf13/cobra"

	"github.com/penstock-connect/penstock/cmd/penstock/internal/console"
	"github.com/penstock-connect/penstock/cmd/penstock/internal/dedicated"
	"github.com/penstock-connect/penstock/rest"
	"github.com/penstock-connect/penstock/runtime"
)

// dedicatedFlags are the flags that go with a dedicated MirrorMaker's file.
type dedicatedFlags struct{ dedicated.Flags }

func (f *dedicatedFlags) register(command *cobra.Command) {
	command.Flags().StringSliceVar(&f.Clusters, "clusters", nil, "with mm2.properties: only the flows that lead to these `aliases`")
	command.Flags().StringVar(&f.Listen, "listen", "", "with mm2.properties: `HOST:PORT` of the status page, metrics and REST API")
}

func (f *dedicatedFlags) atMostOneFile(command *cobra.Command, args []string) error {
	if len(f.Clusters) > 0 {
		return nil
	}
	return cobra.MaximumNArgs(1)(command, args)
}

// pick returns the dedicated MirrorMaker's file, or nil if there is none. As in
// Java, --clusters takes all the words after it, which arrive here as files.
func (f *dedicatedFlags) pick(files []*checkedFile) (*checkedFile, error) {
	hasFlags := len(f.Clusters) > 0 || f.Listen != ""
	at := slices.IndexFunc(files, (*checkedFile).isDedicated)
	switch {
	case at < 0 && hasFlags && len(files) > 0 && len(files[0].Problems) > 0:
		return files[0], nil // that it cannot be read is the fault to report
	case at < 0 && hasFlags:
		return nil, console.UsageError("--clusters and --listen go with a dedicated MirrorMaker's file, which has the key clusters; a worker's file sets listeners")
	case at < 0:
		return nil, nil
	case len(files) > 1 && len(f.Clusters) == 0:
		return nil, console.UsageError("%s is a dedicated MirrorMaker's file, which takes no other file beside it", files[at].Path)
	}
	for i, word := range files {
		if i != at {
			f.Clusters = append(f.Clusters, strings.Split(word.Path, ",")...)
		}
	}
	for i, alias := range f.Clusters {
		f.Clusters[i] = strings.TrimSpace(alias)
	}
	if len(f.Clusters) > 1 { // "A, B" leaves an empty one
		f.Clusters = slices.DeleteFunc(f.Clusters, func(alias string) bool { return alias == "" })
	}
	return files[at], f.check()
}

func (f *dedicatedFlags) check() error {
	if f.Listen == "" {
		return nil
	}
	if err := dedicated.CheckListen(f.Listen); err != nil {
		return console.UsageError("--listen is %q: %v", f.Listen, err)
	}
	return nil
}

func (f *checkedFile) isDedicated() bool { return dedicated.IsFile(f.connector.Values) }

// loadDedicated checks the file, and adds what it finds to it.
func (f *checkedFile) loadDedicated(flags dedicatedFlags, options runtime.Options) dedicated.Setup {
	if len(f.Problems) > 0 {
		return dedicated.Setup{}
	}
	setup := dedicated.Load(f.connector.Values, flags.Flags, options)
	for _, p := range setup.Problems {
		f.Problems = append(f.Problems, problem(p))
	}
	f.Warnings = append(f.Warnings, setup.Warnings...)
	return setup
}

func runDedicated(ctx context.Context, options runtime.Options, file *checkedFile, flags dedicatedFlags, l console.Logging) error {
	setup := file.loadDedicated(flags, options)
	if err := problemsOf(file); err != nil {
		return err
	}
	options.Log, options.Level = l.Log, l.Level
	svc, err := setup.Listen(options)
	if err != nil {
		return err
	}
	log := svc.Logger("main")
	for _, warning := range file.Warnings {
		log.Warn(file.Path + ": " + warning)
	}
	log.Info("Starting Penstock as a dedicated MirrorMaker", "version", options.Version, "flows", describeFlows(setup.Flows))
	limitMemory(log, memlimit.FromCgroup)
	go paceCollector(ctx)
	return svc.Run(ctx)
}

func describeFlows(flows []runtime.Flow) string {
	var names []string
	for _, flow := range flows {
		name := flow.Name()
		if !flow.Enabled {
			name += " (heartbeats only)"
		}
		names = append(names, name)
	}
	return strings.Join(names, ", ")
}

func (f findings) examineDedicated(ctx context.Context, options runtime.Options, file *checkedFile, flags dedicatedFlags, timeout time.Duration) {
	setup := file.loadDedicated(flags, options)
	if err := problemsOf(file); err != nil {
		f.fail("settings", err)
		return
	}
	f.add(runtime.VerdictOK, "settings", "valid, with the flows "+describeFlows(setup.Flows))
	for _, warning := range file.Warnings {
		f.add(runtime.VerdictWarn, "settings", warning)
	}
	if setup.API != nil {
		inspecting, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		if address, err := rest.Inspect(inspecting, setup.API); err != nil {
			f.fail("address", err)
		} else {
			f.add(runtime.VerdictOK, "address", "other nodes are sent to "+address)
		}
	}
	node, err := runtime.NewNode(setup.Flows, options)
	if err != nil {
		f.fail("settings", err)
		return
	}
	node.Doctor(ctx, timeout, func(found runtime.Finding) { f.add(found.Verdict, found.Subject, found.Detail) })
}

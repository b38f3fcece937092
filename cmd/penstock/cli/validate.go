package cli

import (
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/penstock-connect/penstock/cmd/penstock/internal/console"
	"github.com/penstock-connect/penstock/cmd/penstock/internal/service"
	"github.com/penstock-connect/penstock/runtime"
)

func validateCommand(options runtime.Options) *cobra.Command {
	var workerPath string
	var asJSON, strict, noSecrets bool
	var mm2 dedicatedFlags
	command := &cobra.Command{
		Use:   "validate [--worker FILE] DIR|FILES...",
		Short: "Check connector files or mm2.properties, offline",
		Long: `Check connector files as a worker would, with no connection to Kafka. Each
problem is shown with its file, key and fix. Exits 0 if there is none, else 1.
Only a Java plugin's own validation may connect, as Debezium's does to its database.

Worker settings matter too: converters, config providers and the delivery
timeout. They come from --worker and from the environment, which wins.

--no-secrets is for a machine without production's secrets. No config provider is
asked, and a value that needs one, or a file that is not here, is not checked.

A dedicated MirrorMaker's file is checked whole: each flow's worker and connectors.`,
		Example:           "  penstock validate --worker worker.properties --strict --no-secrets connectors/",
		ValidArgsFunction: completeFiles,
		RunE: func(command *cobra.Command, paths []string) error {
			if len(paths) == 0 && workerPath == "" {
				return console.UsageError("name at least one file")
			}
			files, err := validate(options, workerPath, paths, mm2, noSecrets)
			if err != nil {
				return err
			}
			warned := strict && slices.ContainsFunc(files, func(f *checkedFile) bool { return len(f.Warnings) > 0 })
			valid := problemsOf(files...) == nil && !warned
			if !asJSON {
				printChecked(command.OutOrStdout(), files, strict)
			} else if err := printCheckedJSON(command.OutOrStdout(), valid, files); err != nil {
				return err
			}
			if !valid {
				return console.ExitError{Code: console.ExitFailure}
			}
			return nil
		},
	}
	command.Flags().StringVar(&workerPath, "worker", "", "the worker's properties `file`")
	command.Flags().BoolVar(&strict, "strict", false, "fail on warnings too, such as a misspelt key")
	command.Flags().BoolVar(&noSecrets, "no-secrets", false, "leave out the values that need secrets which are not here")
	mm2.register(command)
	command.Flags().BoolVar(&asJSON, "json", false, "print the result as JSON")
	return command
}

func validate(options runtime.Options, workerPath string, paths []string, mm2 dedicatedFlags, noSecrets bool) ([]*checkedFile, error) {
	files := readConnectorFiles(paths, workerPath)
	if len(paths) == 0 {
		if asWorker := readFiles([]string{workerPath}); asWorker[0].isDedicated() {
			files, workerPath = asWorker, ""
		}
	}
	if len(mm2.Clusters) > 0 || mm2.Listen != "" {
		file, err := mm2.pick(files)
		if file == nil || err != nil {
			return nil, err
		}
		files = []*checkedFile{file}
	}
	var whole, connectors []*checkedFile
	for _, file := range files {
		if !file.isDedicated() {
			connectors = append(connectors, file)
			continue
		}
		if whole = append(whole, file); noSecrets {
			file.checkWithoutSecrets(func(trial *checkedFile) { trial.loadDedicated(mm2, options) })
		} else {
			file.loadDedicated(mm2, options)
		}
	}
	if len(connectors) == 0 && workerPath == "" {
		return whole, nil
	}
	return append(whole, validateConnectors(options, workerPath, connectors, noSecrets)...), nil
}

func validateConnectors(options runtime.Options, workerPath string, files []*checkedFile, noSecrets bool) []*checkedFile {
	workerFile := newCheckedFile("(environment)", nil, nil)
	if workerPath != "" {
		workerFile = readFiles([]string{workerPath})[0]
		workerFile.Warnings = []string{} // the settings repeat them
	}
	worker, closeWorker := workerFile.loadWorker(options, noSecrets)
	defer closeWorker()
	if len(workerFile.Problems) > 0 || worker == nil {
		return []*checkedFile{workerFile} // connectors cannot be judged without it
	}
	for _, f := range nameConnectors(files) {
		if !noSecrets {
			f.check(worker)
			continue
		}
		if workerPath != "" {
			f.warnOfProviders(workerFile.connector.Values)
		}
		f.checkWithoutSecrets(func(trial *checkedFile) { trial.check(worker) })
	}
	if workerPath == "" && len(workerFile.Warnings) == 0 {
		return files
	}
	return append([]*checkedFile{workerFile}, files...)
}

// loadWorker checks a worker's file with the environment laid over it.
func (f *checkedFile) loadWorker(options runtime.Options, noSecrets bool) (worker *runtime.Worker, closeWorker func()) {
	closeWorker = func() {}
	if len(f.Problems) > 0 {
		return nil, closeWorker
	}
	var err error
	if f.connector.File, err = service.WithEnvironment(f.connector.File); err != nil {
		f.Problems = newCheckedFile(f.Path, nil, err).Problems
		return nil, closeWorker
	}
	load := func(f *checkedFile) {
		closeWorker()
		s, err := service.ParseSettings(f.connector.File)
		if worker = nil; err == nil {
			closeWorker = func() { _ = s.Worker.Close() }
			worker, err = runtime.New(s.Worker, options)
		}
		found := newCheckedFile(f.Path, s.Warnings(worker), err)
		f.Problems, f.Warnings = found.Problems, found.Warnings
		if keyed, ok := errors.AsType[*runtime.SettingsError](err); ok && noSecrets {
			f.Problems = nil
			for _, p := range keyed.Problems {
				f.Problems = append(f.Problems, problem{p.Key, p.Message})
			}
		}
	}
	if !noSecrets {
		load(f)
	} else if f.checkWithoutSecrets(load); worker == nil && len(f.Problems) == 0 {
		f.Problems = append(f.Problems, problem{Message: "no worker can be made without " + strings.Join(f.Unchecked, ", ") + ": leave --worker out"})
	}
	return worker, closeWorker
}

func printChecked(w io.Writer, files []*checkedFile, strict bool) {
	for _, f := range files {
		for _, line := range f.problemLines() {
			console.PrintLine(w, "%s", line)
		}
		for _, warning := range f.Warnings {
			console.PrintLine(w, "%s: warning: %s", f.Path, warning)
		}
		switch {
		case len(f.Problems) > 0:
		case strict && len(f.Warnings) > 0:
			console.PrintLine(w, "%s: has warnings, which --strict refuses", f.Path)
		case len(f.Unchecked) > 0:
			console.PrintLine(w, "%s: ok; not checked: %s", f.Path, strings.Join(f.Unchecked, ", "))
		default:
			console.PrintLine(w, "%s: ok", f.Path)
		}
	}
}

func printCheckedJSON(w io.Writer, valid bool, files []*checkedFile) error {
	return printJSON(w, struct {
		Valid bool           `json:"valid"`
		Files []*checkedFile `json:"files"`
	}{valid, files})
}

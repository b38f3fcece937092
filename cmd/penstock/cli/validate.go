package cli

import (
	"cmp"
	"encoding/json"
	"io"

	"github.com/spf13/cobra"

	"github.com/penstock-connect/penstock/cmd/penstock/internal/console"
	"github.com/penstock-connect/penstock/cmd/penstock/internal/service"
	"github.com/penstock-connect/penstock/runtime"
)

func validateCommand(options runtime.Options) *cobra.Command {
	var workerPath string
	var asJSON bool
	var mm2 dedicatedFlags
	command := &cobra.Command{
		Use:   "validate [--worker FILE] FILES...",
		Short: "Check connector files or mm2.properties, offline",
		Long: `Check connector files as a worker would, with no connection to Kafka. Each
problem is shown with its file, key and fix. Exits 0 if there is none, else 1.
Only a Java plugin's own validation may connect, as Debezium's does to its database.

Worker settings matter too: converters, config providers and the delivery
timeout. They come from --worker and from the environment, which wins.

A dedicated MirrorMaker's file is checked whole: each flow's worker and connectors.`,
		Example:           "  penstock validate --worker worker.properties connectors/*.json",
		ValidArgsFunction: completeFiles,
		RunE: func(command *cobra.Command, paths []string) error {
			if len(paths) == 0 && workerPath == "" {
				return console.UsageError("name at least one file")
			}
			files, err := validate(options, workerPath, paths, mm2)
			if err != nil {
				return err
			}
			valid := problemsOf(files...) == nil
			if !asJSON {
				printChecked(command.OutOrStdout(), files)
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
	mm2.register(command)
	command.Flags().BoolVar(&asJSON, "json", false, "print the result as JSON")
	return command
}

func validate(options runtime.Options, workerPath string, paths []string, mm2 dedicatedFlags) ([]*checkedFile, error) {
	files := readFiles(paths)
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
		if file.isDedicated() {
			file.loadDedicated(mm2, options)
			whole = append(whole, file)
		} else {
			connectors = append(connectors, file)
		}
	}
	if len(connectors) == 0 && workerPath == "" {
		return whole, nil
	}
	return append(whole, validateConnectors(options, workerPath, connectors)...), nil
}

func validateConnectors(options runtime.Options, workerPath string, files []*checkedFile) []*checkedFile {
	var worker *runtime.Worker
	s, err := service.ReadSettings(workerPath)
	if err == nil {
		defer s.Worker.Close()
		worker, err = runtime.New(s.Worker, options)
	}
	workerFile := newCheckedFile(cmp.Or(workerPath, "(environment)"), s.Warnings(worker), err)
	if err != nil {
		return []*checkedFile{workerFile} // connectors cannot be judged without it
	}
	checkConnectors(worker, files)
	if workerPath == "" && len(workerFile.Warnings) == 0 {
		return files
	}
	return append([]*checkedFile{workerFile}, files...)
}

func printChecked(w io.Writer, files []*checkedFile) {
	for _, f := range files {
		for _, line := range f.problemLines() {
			console.PrintLine(w, "%s", line)
		}
		for _, warning := range f.Warnings {
			console.PrintLine(w, "%s: warning: %s", f.Path, warning)
		}
		if len(f.Problems) == 0 {
			console.PrintLine(w, "%s: ok", f.Path)
		}
	}
}

func printCheckedJSON(w io.Writer, valid bool, files []*checkedFile) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(struct {
		Valid bool           `json:"valid"`
		Files []*checkedFile `json:"files"`
	}{valid, files})
}

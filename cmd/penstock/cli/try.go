package cli

import (
	"cmp"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-connect/penstock/cmd/penstock/internal/console"
	"github.com/penstock-connect/penstock/cmd/penstock/internal/service"
	"github.com/penstock-connect/penstock/runtime"
)

func tryCommand(options runtime.Options) *cobra.Command {
	var samples sampleFlags
	var how runtime.TryOptions
	var workerPath, name string
	var asJSON bool
	command := &cobra.Command{
		Use:   "try FILE [VALUE...]",
		Short: "Run sample records through a connector's transforms and converters, offline",
		Long: `Run sample records through a config's decoders, transforms and converters, and
print what each step changes. The connector itself does not run. Exits 1 if a
sample fails.

Each VALUE is a sample. --records reads more, one JSON object on each line:
  {"topic": "orders", "key": "7", "value": {"id": 7}, "headers": {"trace": "a1"}}
key_base64 and value_base64 give bytes.`,
		Example:           `  penstock try orders.json '{"id":7}' --key 7`,
		ValidArgsFunction: completeFiles,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return console.UsageError("name a connector's file")
			}
			given, err := samples.read(command, args[1:])
			c := clientRun{out: command.OutOrStdout(), asJSON: asJSON}
			if err != nil {
				return c.report(nil, err)
			}
			worker, config, err := loadForTry(options, workerPath, args[0], name, command.ErrOrStderr())
			if err != nil {
				return c.report(nil, err)
			}
			trials, err := worker.Try(command.Context(), config, given, how)
			return c.report(tried{trials}, err)
		},
	}
	samples.register(command)
	command.Flags().BoolVar(&how.Parsed, "parsed", false, "the source gives structured data: read keys and values as JSON")
	command.Flags().BoolVar(&how.ReadRegistry, "registry", false, "let converters read from their schema registry")
	command.Flags().StringVar(&workerPath, "worker", "", "the worker's properties `file`")
	command.Flags().StringVar(&name, "name", "", "the `connector` to try, if the file or folder has several")
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func loadForTry(options runtime.Options, workerPath, path, name string, warnings io.Writer) (*runtime.Worker, map[string]string, error) {
	s, err := service.ReadSettings(workerPath)
	if err != nil {
		return nil, nil, err
	}
	worker, err := runtime.New(s.Worker, options)
	if err != nil {
		return nil, nil, err
	}
	file, err := pickConnector(path, name)
	if err != nil {
		return nil, nil, err
	}
	files := []*checkedFile{file}
	checkConnectors(worker, files)
	for _, warning := range files[0].Warnings {
		console.PrintLine(warnings, "%s: warning: %s", file.Path, warning)
	}
	return worker, files[0].connector.Values, problemsOf(files...)
}

// pickConnector reads path as apply does. With no name, it must hold one connector.
func pickConnector(path, name string) (*checkedFile, error) {
	files := readConnectorFiles([]string{path}, "")
	var names []string
	for _, f := range nameConnectors(files) {
		if f.connector.Name == name && name != "" {
			return f, problemsOf(files...)
		}
		names = append(names, f.connector.Name)
	}
	if err := problemsOf(files...); err != nil || name == "" && len(files) == 1 {
		return files[0], err
	}
	return nil, console.UsageError("%s holds %.300s: choose one with --name", path, strings.Join(names, ", "))
}

type tried struct {
	Samples []runtime.Trial `json:"samples"`
}

func (t tried) succeeded() bool {
	return !slices.ContainsFunc(t.Samples, func(trial runtime.Trial) bool { return trial.Outcome == "failed" })
}

func (t tried) print(out io.Writer) {
	for i, trial := range t.Samples {
		console.PrintLine(out, "Sample %d", i+1)
		var before []stepField
		for j, step := range trial.Steps {
			title := step.Name
			if step.Class != "" {
				title += " (" + step.Class + ")"
			}
			fields := fieldsOf(step)
			changed := slices.DeleteFunc(slices.Clone(fields), func(f stepField) bool {
				return slices.Contains(before, f) || before == nil && f.text == ""
			})
			switch {
			case step.SkippedBy != "":
				title += ": skipped by the predicate " + step.SkippedBy
			case trial.Outcome == "filtered" && j == len(trial.Steps)-1:
				title, changed = title+": leaves the record out", nil
			case len(changed) == 0:
				title += ": no change"
			}
			console.PrintLine(out, "  %s", title)
			for _, f := range changed {
				console.PrintLine(out, "    %-8s %s", f.name, cmp.Or(f.text, "(none)"))
			}
			before = fields
		}
		if trial.Cause != "" {
			console.PrintLine(out, "  Failed: %s", trial.Cause)
		} else {
			console.PrintLine(out, "  It would be %s.", trial.Outcome)
		}
	}
}

type stepField struct{ name, text string }

func fieldsOf(step runtime.TrialStep) []stepField {
	r := step.Record
	typed := func(b *runtime.ShownBytes, kind string) string {
		if b == nil {
			return bytesText(b)
		}
		return bytesText(b) + "  (" + kind + ")"
	}
	var at string
	if !r.Time.IsZero() {
		at = r.Time.Format(time.RFC3339Nano)
	}
	return []stepField{
		{"topic", placeText(r)}, {"time", at}, {"key", typed(r.Key, step.KeyType)},
		{"value", typed(r.Value, step.ValueType)}, {"headers", headersText(r.Headers)},
	}
}

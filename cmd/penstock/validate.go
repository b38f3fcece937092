package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/penstock-connect/penstock/internal/conffile"
	"github.com/penstock-connect/penstock/runtime"
)

const classKey = "connector.class"

// checkedFile is a file and what is wrong with it.
type checkedFile struct {
	Path     string    `json:"file"`
	Problems []problem `json:"problems"`
	Warnings []string  `json:"warnings"`

	connector conffile.Connector
}

type problem struct {
	// Key is empty for a fault of the file itself.
	Key     string `json:"key,omitempty"`
	Message string `json:"message"`
}

func validateCommand() *cobra.Command {
	var workerPath string
	var asJSON bool
	command := &cobra.Command{
		Use:   "validate [--worker FILE] FILES...",
		Short: "Check connector files, offline",
		Long: `Check connector files as a worker would, with no connection to anything. Each
problem is shown with its file, key and fix. Exits 0 if there is none, else 1.

Worker settings matter too: converters, config providers and the delivery
timeout. They come from --worker and from the environment, which wins.`,
		Example:           "  penstock validate --worker worker.properties connectors/*.json",
		ValidArgsFunction: completeFiles,
		RunE: func(command *cobra.Command, paths []string) error {
			if len(paths) == 0 && workerPath == "" {
				return exitError{exitUsage, errors.New("name at least one file")}
			}
			files := validate(workerPath, paths)
			valid := problemsOf(files...) == nil
			if !asJSON {
				printChecked(command.OutOrStdout(), files)
			} else if err := printCheckedJSON(command.OutOrStdout(), valid, files); err != nil {
				return err
			}
			if !valid {
				return exitError{code: exitFailure}
			}
			return nil
		},
	}
	command.Flags().StringVar(&workerPath, "worker", "", "the worker's properties `file`")
	command.Flags().BoolVar(&asJSON, "json", false, "print the result as JSON")
	return command
}

func validate(workerPath string, paths []string) []*checkedFile {
	var worker *runtime.Worker
	s, err := readSettings(workerPath)
	if err == nil {
		worker, err = s.newWorker(runtime.Options{Log: slog.New(slog.DiscardHandler)})
	}
	workerFile := newCheckedFile(cmp.Or(workerPath, "(environment)"), s.warnings, err)
	if err != nil {
		return []*checkedFile{workerFile} // connectors cannot be judged without it
	}
	files := readFiles(paths)
	checkConnectors(worker, files)
	if workerPath == "" && len(s.warnings) == 0 {
		return files
	}
	return append([]*checkedFile{workerFile}, files...)
}

func newCheckedFile(path string, warnings []string, err error) *checkedFile {
	f := &checkedFile{Path: path, Problems: []problem{}, Warnings: []string{}}
	for _, warning := range warnings {
		f.Warnings = append(f.Warnings, strings.TrimPrefix(warning, path+": "))
	}
	if err != nil {
		for line := range strings.SplitSeq(err.Error(), "\n") {
			f.Problems = append(f.Problems, problem{Message: strings.TrimPrefix(line, path+": ")})
		}
	}
	return f
}

func readFiles(paths []string) []*checkedFile {
	files := make([]*checkedFile, len(paths))
	for i, path := range paths {
		c, err := conffile.Read(path)
		files[i] = newCheckedFile(path, c.Warnings, err)
		files[i].connector = c
	}
	return files
}

// isConnector tells a connector's file from a worker's, by its name if it
// cannot be read.
func (f *checkedFile) isConnector() bool {
	_, hasClass := f.connector.Values[classKey]
	return hasClass || strings.HasSuffix(f.Path, ".json") && (f.connector.Name != "" || len(f.Problems) > 0)
}

func checkConnectors(worker *runtime.Worker, files []*checkedFile) {
	namedIn := map[string]string{}
	for _, f := range files {
		if len(f.Problems) > 0 {
			continue
		}
		name := f.connector.Name
		if other, taken := namedIn[name]; taken && name != "" {
			f.Problems = append(f.Problems, problem{"name", fmt.Sprintf("the name %q is also used in %s: rename one", name, other)})
		}
		namedIn[name] = f.Path
		f.connector.Values["name"] = name
		f.check(worker)
	}
}

func (f *checkedFile) check(worker *runtime.Worker) {
	class := strings.TrimSpace(f.connector.Values[classKey])
	if class == "" {
		fix := "name the connector, as in PubSubPullSourceConnector"
		if _, isWorker := f.connector.Values["bootstrap.servers"]; isWorker {
			fix = "this looks like a worker's file, which goes after --worker"
		}
		f.Problems = append(f.Problems, problem{classKey, "connector.class is missing: " + fix})
		return
	}
	validation, err := worker.Validate(class, maps.Clone(f.connector.Values))
	if err != nil {
		f.Problems = append(f.Problems, problem{classKey, err.Error()})
		return
	}
	for _, config := range validation.Configs {
		for _, message := range config.Value.Errors {
			f.Problems = append(f.Problems, problem{config.Value.Name, message})
		}
	}
	f.Warnings = append(f.Warnings, validation.Warnings...)
}

// problemLines gives a problem that spans keys once, with all of them.
func (f *checkedFile) problemLines() []string {
	var messages []string
	keys := map[string][]string{}
	for _, p := range f.Problems {
		if !slices.Contains(messages, p.Message) {
			messages = append(messages, p.Message)
		}
		keys[p.Message] = append(keys[p.Message], p.Key)
	}
	for i, message := range messages {
		if at := strings.Join(keys[message], ", "); at != "" {
			message = at + ": " + message
		}
		messages[i] = f.Path + ": " + message
	}
	return messages
}

func problemsOf(files ...*checkedFile) error {
	var problems []error
	for _, f := range files {
		for _, line := range f.problemLines() {
			problems = append(problems, errors.New(line))
		}
	}
	return errors.Join(problems...)
}

func printChecked(w io.Writer, files []*checkedFile) {
	for _, f := range files {
		for _, line := range f.problemLines() {
			printLine(w, "%s", line)
		}
		for _, warning := range f.Warnings {
			printLine(w, "%s: warning: %s", f.Path, warning)
		}
		if len(f.Problems) == 0 {
			printLine(w, "%s: ok", f.Path)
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

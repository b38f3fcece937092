package cli

import (
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/cmd/penstock/internal/service"
	"github.com/penstock-connect/penstock/internal/conffile"
	"github.com/penstock-connect/penstock/runtime"
)

// checkedFile is a file and what is wrong with it.
type checkedFile struct {
	Path     string    `json:"file"`
	Problems []problem `json:"problems"`
	Warnings []string  `json:"warnings"`
	// Unchecked has the keys that --no-secrets left out.
	Unchecked []string `json:"unchecked,omitempty"`

	connector conffile.Connector
}

type problem struct {
	// Key is empty for a fault of the file itself.
	Key     string `json:"key,omitempty"`
	Message string `json:"message"`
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
	_, hasClass := f.connector.Values[service.ClassKey]
	isStructured := slices.Contains([]string{".json", ".yaml", ".yml"}, strings.ToLower(filepath.Ext(f.Path)))
	return hasClass || isStructured && (f.connector.Name != "" || len(f.Problems) > 0)
}

func checkConnectors(worker *runtime.Worker, files []*checkedFile) {
	for _, f := range nameConnectors(files) {
		f.check(worker)
	}
}

// hasClass adds a problem if the file has none.
func (f *checkedFile) hasClass() bool {
	if strings.TrimSpace(f.connector.Values[service.ClassKey]) != "" {
		return true
	}
	fix := "name the connector, as in PubSubPullSourceConnector"
	if _, isWorker := f.connector.Values["bootstrap.servers"]; isWorker {
		fix = "this looks like a worker's file, which goes after --worker for validate, and in no folder for apply"
	}
	f.Problems = append(f.Problems, problem{service.ClassKey, "connector.class is missing: " + fix})
	return false
}

func (f *checkedFile) check(worker *runtime.Worker) {
	if !f.hasClass() {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(f.connector.Values)) {
		if strings.TrimSpace(f.connector.Values[key]) == hiddenValue {
			f.Problems = append(f.Problems, problem{key, hiddenProblem})
		}
	}
	class := strings.TrimSpace(f.connector.Values[service.ClassKey])
	validation, err := worker.Validate(class, maps.Clone(f.connector.Values))
	if err != nil {
		f.Problems = append(f.Problems, problem{service.ClassKey, err.Error()})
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
			// A message that had no key in its own words starts with the first.
			message = at + ": " + strings.TrimPrefix(message, keys[message][0]+": ")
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

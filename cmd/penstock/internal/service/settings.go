package service

import (
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connectors/java"
	"github.com/penstock-connect/penstock/internal/conffile"
	"github.com/penstock-connect/penstock/rest"
	"github.com/penstock-connect/penstock/runtime"
)

// ClassKey is the key that makes a file a connector's.
const ClassKey = "connector.class"

// Settings are a worker's and its API's.
type Settings struct {
	Worker *runtime.Settings
	API    *rest.Settings
	Java   *java.Provider

	fileWarnings []string
}

// Warnings takes the worker that was made from s, since only that knows the
// binary's own converters. It is nil if none could be made.
func (s Settings) Warnings(worker *runtime.Worker) []string {
	if worker == nil {
		return s.fileWarnings
	}
	return slices.Concat(s.fileWarnings, worker.Warnings())
}

// ParseSettings takes the file as it is, without the environment.
func ParseSettings(file conffile.File) (Settings, error) {
	s := Settings{API: new(rest.Settings), Java: new(java.Provider)}
	var err error
	if s.Worker, err = runtime.LoadSettingsWith(s.Java, file.Values, s.API.Declare); err != nil {
		return s, err
	}
	s.fileWarnings = file.Warnings
	return s, nil
}

// SettingsFrom lays the environment over a worker file, which may be empty.
func SettingsFrom(file conffile.File) (Settings, error) {
	file, err := WithEnvironment(file)
	if err != nil {
		return Settings{}, err
	}
	return ParseSettings(file)
}

// WithEnvironment returns what SettingsFrom parses.
func WithEnvironment(file conffile.File) (conffile.File, error) {
	if err := checkIsWorkers(file); err != nil {
		return file, err
	}
	return file.WithEnvironment(os.Environ())
}

// ReadSettings is SettingsFrom for a path, which may be empty.
func ReadSettings(path string) (Settings, error) {
	var file conffile.Connector
	if path != "" {
		var err error
		if file, err = conffile.Read(path); err != nil {
			return Settings{}, err
		}
	}
	return SettingsFrom(file.File)
}

var dottedKey = regexp.MustCompile(`^(\w+)\.[\w.-]+$`)

// checkIsWorkers refuses a file that was meant for something else. A worker
// has a default for everything, so it would run on any such file.
func checkIsWorkers(file conffile.File) error {
	if _, isConnectors := file.Values[ClassKey]; isConnectors {
		return errors.New("it has a connector.class, so it is a connector's file: give the worker's")
	}
	if len(file.Values) == 0 {
		return nil
	}
	defaults, err := ParseSettings(conffile.File{})
	if err != nil {
		return err
	}
	// A key's first word is enough, so that a misspelt one still gets its own warning.
	firstWords := []string{"producer", "consumer", "admin", "config"}
	for _, d := range defaults.Worker.Definitions() {
		word, _, _ := strings.Cut(d.Name, ".")
		firstWords = append(firstWords, word)
	}
	for key := range file.Values {
		match := dottedKey.FindStringSubmatch(key)
		// A dedicated MirrorMaker's file, with its clusters, gets advice from the worker's settings.
		if key == "listeners" || key == "clusters" || match != nil && slices.Contains(firstWords, match[1]) {
			return nil
		}
	}
	return errors.New("none of its keys is a worker's setting, so it is not a worker's file: " +
		"write lines such as bootstrap.servers=localhost:9092. CONNECT_ names belong in the environment")
}

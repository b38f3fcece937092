package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/penstock-connect/penstock/cmd/penstock/internal/console"
	"github.com/penstock-connect/penstock/runtime"
)

func exportCommand(options runtime.Options) *cobra.Command {
	command := &cobra.Command{
		Use:   "export DIR",
		Short: "Write a cluster's connectors to files that apply reads",
		Long: `Write each connector to DIR/NAME.json. A secret is written as [hidden], which
apply reads as "keep the stored value" and never stores. Placeholders such as
${file:...} are written as they are.`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || args[0] == "" {
				return errors.New("name one folder")
			}
			return nil
		},
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
	}
	withSecrets := command.Flags().Bool("with-secrets", false, "write the secrets too, in files that only you can read")
	force := command.Flags().Bool("force", false, "replace files that exist and differ")
	return newClientCommand(command, func(ctx context.Context, c clientRun) (result, error) {
		cluster, err := readCluster(ctx, c, options)
		if err != nil {
			return nil, err
		}
		e, folder := exportResult{Files: []exportedFile{}}, readExportFolder(c.args[0])
		for _, name := range slices.Sorted(maps.Keys(cluster.configs)) {
			file, err := cluster.export(ctx, name, *withSecrets)
			if err != nil {
				return nil, err
			}
			file.Path = filepath.Join(c.args[0], folder.fileFor(name))
			if old, err := os.ReadFile(file.Path); !*force && !errors.Is(err, fs.ErrNotExist) && !bytes.Equal(old, file.text) {
				return nil, errors.Join(fmt.Errorf("%s exists and differs, so nothing was written: add --force to replace it", file.Path), err)
			}
			e.Files = append(e.Files, file)
		}
		return e, e.write(c.args[0], *withSecrets)
	})
}

type exportResult struct {
	Files []exportedFile `json:"files"`
}

type exportedFile struct {
	Name string `json:"name"`
	Path string `json:"file"`
	// Hidden has the keys whose values were left out.
	Hidden []string `json:"hidden"`

	text []byte
}

func (s clusterState) export(ctx context.Context, name string, withSecrets bool) (file exportedFile, err error) {
	file = exportedFile{Name: name, Hidden: []string{}}
	config := maps.Clone(s.configs[name])
	var found secrets
	if !withSecrets {
		if found, err = s.inStored(ctx, config, s.masked[name]); err != nil {
			return file, err
		}
	}
	for _, key := range slices.Sorted(maps.Keys(config)) {
		if withSecrets && config[key] == hiddenValue {
			return file, fmt.Errorf("the worker hides %s of %s, so nothing was written: leave --with-secrets out, or ask a worker without rest.mask.secrets", key, name)
		}
		if found.has(key) {
			config[key], file.Hidden = hiddenValue, append(file.Hidden, key)
		}
	}
	delete(config, "name")
	request := struct {
		Name         string            `json:"name"`
		InitialState string            `json:"initial_state,omitempty"`
		Config       map[string]string `json:"config"`
	}{Name: name, Config: config}
	if state := s.statuses[name].Connector.State; isAtRest(state) {
		request.InitialState = state
	}
	var text bytes.Buffer
	err = printJSON(&text, request)
	file.text = text.Bytes()
	return file, err
}

func (e exportResult) write(dir string, private bool) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	mode := fs.FileMode(0o644)
	if private {
		mode = 0o600
	}
	for _, file := range e.Files {
		// A new file, since an old one keeps its mode, and a link leads elsewhere.
		if err := os.Remove(file.Path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := os.WriteFile(file.Path, file.text, mode); err != nil {
			return err
		}
	}
	return nil
}

func (e exportResult) print(out io.Writer) {
	anyHidden := false
	for _, file := range e.Files {
		if len(file.Hidden) == 0 {
			console.PrintLine(out, "%s", file.Path)
			continue
		}
		anyHidden = true
		console.PrintLine(out, "%s, without the value of %s", file.Path, strings.Join(file.Hidden, ", "))
	}
	console.PrintLine(out, "%d exported.", len(e.Files))
	if anyHidden {
		console.PrintLine(out, "Secrets are written as %s. With this cluster, apply keeps the stored ones; for another, replace them with placeholders.", hiddenValue)
	}
}

func (exportResult) succeeded() bool { return true }

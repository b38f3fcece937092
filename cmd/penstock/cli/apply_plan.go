package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-connect/penstock/cmd/penstock/internal/service"
	"github.com/penstock-connect/penstock/runtime"
)

const (
	actionCreate = "create"
	actionUpdate = "update"
	actionDelete = "delete"
	actionKeep   = "keep"

	// parallelChecks bounds the files that the worker validates at once.
	parallelChecks = 4
)

// change is what a deploy does to one connector.
type change struct {
	Name   string `json:"name"`
	File   string `json:"file,omitempty"`
	Action string `json:"action"`
	// State is set if the deploy puts the connector in one.
	State    string          `json:"state,omitempty"`
	Settings []settingChange `json:"settings,omitempty"`
	Done     bool            `json:"done"`

	config, stored map[string]string
	secrets        secrets // of the new config
	// restsAs is PAUSED or STOPPED if --wait is not to expect running tasks.
	restsAs string
}

// settingChange has no Old for a key that is added, and no New for one that is removed.
type settingChange struct {
	Key string  `json:"key"`
	Old *string `json:"old,omitempty"`
	New *string `json:"new,omitempty"`
}

// clusterState is what a worker holds before a deploy.
type clusterState struct {
	secretFinder
	configs, masked map[string]map[string]string
	statuses        map[string]runtime.ConnectorStatus
}

func readCluster(ctx context.Context, c clientRun, options runtime.Options) (s clusterState, err error) {
	if s.configs, err = c.worker.Configs(ctx, false); err != nil {
		return s, err
	}
	if s.masked, err = c.worker.Configs(ctx, true); err != nil {
		return s, err
	}
	if s.statuses, err = c.worker.Statuses(ctx); err != nil {
		return s, err
	}
	s.secretFinder, err = newSecretFinder(c.worker, options)
	return s, err
}

// planDeploy changes nothing. Deletions come last in the plan.
func planDeploy(ctx context.Context, c clientRun, options runtime.Options, f applyFlags) (*deploy, error) {
	d := &deploy{DryRun: f.dryRun, Connectors: []*change{}, Problems: []string{}, Warnings: []string{}}
	files := readConnectorFiles(c.args, "")
	nameConnectors(files)
	cluster, err := readCluster(ctx, c, options)
	if err != nil {
		return nil, err
	}
	changes := make([]*change, len(files))
	checks, checksCtx := errgroup.WithContext(ctx)
	checks.SetLimit(parallelChecks)
	for i, file := range files {
		if len(file.Problems) == 0 && file.hasClass() {
			checks.Go(func() (err error) { changes[i], err = cluster.plan(checksCtx, file, f.dryRun); return err })
		}
	}
	if err := checks.Wait(); err != nil {
		return nil, err
	}
	unnamed := maps.Clone(cluster.configs)
	for i, file := range files {
		delete(unnamed, file.connector.Name)
		d.Problems = append(d.Problems, file.problemLines()...)
		for _, warning := range file.Warnings {
			d.Warnings = append(d.Warnings, file.Path+": warning: "+warning)
		}
		if len(file.Problems) == 0 {
			d.Connectors = append(d.Connectors, changes[i])
		}
	}
	if f.prune && len(d.Problems) == 0 {
		d.planPruning(slices.Sorted(maps.Keys(unnamed)), len(cluster.configs), f.maxPrune)
	}
	return d, nil
}

// planPruning takes a negative limit for the default, which catches another cluster's folder.
func (d *deploy) planPruning(names []string, existing, limit int) {
	for _, name := range names {
		d.Connectors = append(d.Connectors, &change{Name: name, Action: actionDelete})
	}
	if limit < 0 {
		limit = existing / 2
	}
	if len(names) > limit {
		d.Problems = append(d.Problems, fmt.Sprintf("--prune would delete %d of the cluster's %d connectors, and may delete %d: "+
			"check the folder and --url, or add --max-prune %[1]d", len(names), existing, limit))
	}
}

// plan adds what is wrong with a file to it. An error is a failure to ask the worker.
func (s clusterState) plan(ctx context.Context, file *checkedFile, dryRun bool) (*change, error) {
	given := file.connector
	stored, exists := s.configs[given.Name]
	ch := &change{Name: given.Name, File: file.Path, Action: actionKeep, config: maps.Clone(given.Values), stored: stored}
	if ch.keepHiddenValues(file); len(file.Problems) > 0 {
		return ch, nil
	}
	differing, err := s.differingKeys(ctx, ch, file)
	if err != nil || len(file.Problems) > 0 {
		return ch, err
	}
	// A file that is only under review must not send a stored secret to an address that it names.
	offline := dryRun && !maps.Equal(ch.config, given.Values)
	if err := s.validate(ctx, ch, file, offline); err != nil {
		return nil, err
	}
	var old secrets
	if exists && len(differing) > 0 {
		if old, err = s.inStored(ctx, stored, s.masked[ch.Name]); err != nil {
			return nil, err
		}
	}
	for _, key := range differing {
		ch.Settings = append(ch.Settings, settingChange{key, shownValue(stored, key, old, ch.secrets), shownValue(ch.config, key, ch.secrets, old)})
	}
	state := s.statuses[ch.Name].Connector.State
	if !exists && given.InitialState != stateRunning || exists && given.State != "" && given.State != state {
		ch.State = given.InitialState
	}
	switch {
	case !exists:
		ch.Action = actionCreate
	case len(differing) > 0 || ch.State != "":
		ch.Action = actionUpdate
	}
	// An operator's pause outlasts a deploy, and fails only one that changes that connector.
	if isAtRest(ch.State) {
		ch.restsAs = ch.State
	} else if ch.State == "" && isAtRest(state) && (ch.Action == actionKeep || given.InitialState == state) {
		ch.restsAs = state
	}
	if ch.State == "" && isAtRest(state) && given.InitialState != state {
		file.Warnings = append(file.Warnings, fmt.Sprintf("%s is %s, and stays so until it is resumed", ch.Name, state))
	}
	return ch, nil
}

// shownValue hides a secret of own, and any of the other config that the value holds.
func shownValue(config map[string]string, key string, own, other secrets) *string {
	value, isSet := config[key]
	switch {
	case !isSet:
		return nil
	case own.has(key), other.redact(value) != value, other.has(key) && !holdsNoSecret(value):
		return new(hiddenValue)
	}
	return &value
}

// keepHiddenValues lets a file's hidden value stand for the stored one. If the
// worker hides that too, it stays hidden, and the worker puts it back.
func (ch *change) keepHiddenValues(file *checkedFile) {
	for _, key := range slices.Sorted(maps.Keys(ch.config)) {
		if !strings.Contains(ch.config[key], hiddenValue) {
			continue
		}
		if stored, isSet := ch.stored[key]; isSet && strings.TrimSpace(ch.config[key]) == hiddenValue {
			ch.config[key] = stored
		} else if ch.config[key] != stored {
			file.Problems = append(file.Problems, problem{key, hiddenProblem})
		}
	}
}

func (s clusterState) differingKeys(ctx context.Context, ch *change, file *checkedFile) (keys []string, err error) {
	if slices.Contains(slices.Collect(maps.Values(ch.stored)), hiddenValue) {
		if keys, err = s.remote.Compare(ctx, ch.Name, ch.config); !isNotFound(err) {
			return keys, err
		}
	}
	both := map[string]string{}
	maps.Copy(both, ch.stored)
	maps.Copy(both, ch.config)
	keys = slices.DeleteFunc(slices.Sorted(maps.Keys(both)), func(key string) bool {
		old, wasSet := ch.stored[key]
		value, isSet := ch.config[key]
		return key == "name" || wasSet && isSet && old == value
	})
	for _, key := range slices.Sorted(maps.Keys(ch.config)) {
		// Something hides it that is not known to put it back, such as a proxy.
		if ch.config[key] == hiddenValue && len(keys) > 0 {
			file.Problems = append(file.Problems, problem{key, hiddenProblem})
		}
	}
	return keys, nil
}

// validate has the worker check the new config, and finds its secrets.
func (s clusterState) validate(ctx context.Context, ch *change, file *checkedFile, offline bool) error {
	validate := s.remote.Validate
	if offline {
		validate = s.remote.ValidateOffline
	}
	validation, err := validate(ctx, ch.config)
	ch.secrets = s.in(ch.config, validation)
	if isVerdict(err) {
		file.Problems = append(file.Problems, problem{service.ClassKey, fmt.Sprintf("%.600s", ch.secrets.redact(err.Error()))})
		return nil
	}
	for _, entry := range validation.Configs {
		for _, message := range entry.Value.Errors {
			file.Problems = append(file.Problems, problem{entry.Value.Name, ch.secrets.redact(message)})
		}
		for line := range strings.Lines(entry.Definition.Documentation) {
			if warning, found := strings.CutPrefix(line, "Warning: "); found {
				file.Warnings = append(file.Warnings, ch.secrets.redact(strings.TrimSpace(warning)))
			}
		}
	}
	return err
}

func (ch *change) goal() goal {
	g := goal{name: ch.Name, state: stateRunning, strict: true, oldValues: map[string]string{}}
	if ch.restsAs != "" {
		g.state = ch.restsAs
	}
	for _, s := range ch.Settings {
		if old, wasSet := ch.stored[s.Key]; wasSet && s.Key != "tasks.max" {
			g.oldValues[s.Key] = old
		}
	}
	return g
}

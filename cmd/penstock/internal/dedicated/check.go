package dedicated

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime"
)

// checker has the workers and connectors validate their settings, and puts what
// they find on the file's keys. Java hands most keys to several of them, so a key
// is without effect only if it is so for each.
type checker struct {
	*Findings
	plan
	options runtime.Options

	used    map[string]bool   // by the file's key
	ignored map[string]string // the same; the reason, if one was given
	warned  map[string]bool   // the same
	// The keys that a worker and a connector have, for advice on a misplaced one.
	workerKeys, connectorKeys []string
}

func newChecker(p plan, options runtime.Options, found *Findings) *checker {
	c := &checker{Findings: found, plan: p, options: options, used: map[string]bool{}, ignored: map[string]string{}, warned: map[string]bool{}}
	for _, f := range p.others { // the nodes that run them judge these
		c.weigh(f, f.worker, nil)
		c.weigh(f, f.shared, nil)
	}
	return c
}

func (c *checker) checkFlow(f flow) runtime.Flow {
	checked := runtime.Flow{
		Source: f.source, Target: f.target, Enabled: f.enabled, Replicas: f.replicas(),
		SourceClient: f.sourceClient(), Topics: f.shared["topics"].value, Groups: f.shared["groups"].value,
		Connectors: map[string]map[string]string{},
	}
	var worker *runtime.Worker
	var err error
	if checked.Settings, err = runtime.LoadSettings(f.worker.values()); err == nil {
		worker, err = runtime.New(checked.Settings, c.options)
	}
	if err != nil {
		c.refuse(f.name(), f.worker, err)
		return checked
	}
	c.weigh(f, f.worker, worker.KeyedWarnings())
	if c.workerKeys == nil {
		for _, d := range checked.Settings.Definitions() {
			c.workerKeys = append(c.workerKeys, d.Name)
		}
	}
	for _, name := range connectorNames {
		checked.Connectors[name] = f.connector(name)
		c.checkConnector(f, worker, name)
	}
	return checked
}

func (c *checker) checkConnector(f flow, worker *runtime.Worker, name string) {
	validation, err := worker.Validate(name, f.connector(name))
	if err != nil {
		c.refuse(f.name(), f.shared, err)
		return
	}
	var problems []connect.Problem
	var inert []string
	for _, config := range validation.Configs {
		if config.Definition.Importance == "LOW" { // how a validation marks a key that is only accepted
			inert = append(inert, config.Value.Name)
		}
		if !slices.Contains(c.connectorKeys, config.Value.Name) {
			c.connectorKeys = append(c.connectorKeys, config.Value.Name)
		}
		for _, message := range config.Value.Errors {
			problems = append(problems, connect.Problem{Key: config.Value.Name, Message: f.respell(config.Value.Name, message)})
		}
	}
	c.refuse(f.name(), f.shared, &runtime.SettingsError{Problems: problems})
	var warnings []connect.Warning
	for _, w := range validation.KeyedWarnings {
		// A connector advises a client's prefix for such a key, which would take it from the worker.
		_, name, _ := strings.Cut(w.Key, ".cluster.")
		if !slices.Contains(c.workerKeys, name) || !strings.Contains(w.Message, "applies here") {
			warnings = append(warnings, connect.Warning{Key: w.Key, Message: f.respell(w.Key, w.Message)})
		}
	}
	c.weigh(f, f.shared, warnings, inert...)
}

// respell puts a connector's message about a cluster's key into the file's terms.
func (f flow) respell(key, message string) string {
	if origin := f.shared[key].origin; origin == key || origin == "" || strings.Contains(origin, arrow) {
		return message
	}
	var pairs []string
	for side, alias := range map[string]string{"source.": f.source, "target.": f.target} {
		pairs = append(pairs, side+"cluster.", alias+".")
		for _, client := range clients {
			pairs = append(pairs, side+client+".", alias+"."+client+".")
		}
	}
	return strings.NewReplacer(pairs...).Replace(message)
}

// refuse adds an error's problems. One that no key of the file accounts for is put on the flow.
func (f *Findings) refuse(flow string, given settings, err error) {
	problems := []connect.Problem{{Message: strings.ReplaceAll(err.Error(), "\n", "; ")}}
	if keyed, ok := errors.AsType[*runtime.SettingsError](err); ok {
		problems = keyed.Problems
	}
	for _, p := range problems {
		origin := given[p.Key].origin
		isAlsoOnAKey := func(other connect.Problem) bool { return other.Message == p.Message && given[other.Key].origin != "" }
		if origin != "" || !slices.ContainsFunc(problems, isAlsoOnAKey) {
			if origin == "" {
				origin = flow
			}
			f.problem(origin, "%s", p.Message)
		}
	}
}

// weigh takes one worker's or connector's warnings on the settings that it was given.
func (c *checker) weigh(f flow, given settings, warnings []connect.Warning, inert ...string) {
	ignored := map[string]bool{}
	for _, key := range inert {
		ignored[key] = true
	}
	for _, w := range warnings {
		origin := given[w.Key].origin
		switch {
		case strings.Contains(w.Message, "no effect") && w.Key != "":
			ignored[w.Key] = true
			if rank(w.Message) > rank(c.ignored[origin]) {
				c.ignored[origin] = w.Message
			}
		case c.warned[origin]:
		case origin != "":
			c.warned[origin] = true
			c.warn(origin, w.Message)
		case f.enabled:
			c.warn(f.name(), w.Message)
		}
	}
	for key, each := range given {
		c.used[each.origin] = c.used[each.origin] || !ignored[key]
	}
}

// rank prefers a reason or a correction to the mere word that a key is unknown.
func rank(warning string) int {
	switch {
	case warning == "":
		return 0
	case strings.Contains(warning, "not a setting here"), strings.HasSuffix(warning, "no effect"):
		return 1
	}
	return 2
}

// warnOfUnused warns of each key that nothing uses, once all flows are checked.
func (c *checker) warnOfUnused(file settings) {
	for _, key := range slices.Sorted(maps.Keys(file)) {
		if c.used[key] || isAPIKey(key) || isSwitch(key) && !strings.Contains(key, arrow) {
			continue
		}
		if message := c.whyUnused(key); message != "" {
			c.warn(key, message)
		}
	}
}

// whyUnused is empty for a key that would count if its flow ran, and for a default
// that every flow replaces.
func (c *checker) whyUnused(key string) string {
	_, reached := c.used[key]
	name, ofFlow := c.flowKey(key)
	ofCluster := slices.IndexFunc(c.aliases, func(alias string) bool { return strings.HasPrefix(key, alias+".") })
	example := c.selected[max(0, slices.IndexFunc(c.selected, func(f flow) bool { return f.enabled }))]
	quoted := fmt.Sprintf("%.200q", key)
	switch {
	case key == "name" || name == "name":
		return quoted + " has no effect: a flow's connectors are named after their classes"
	case key == "group.id":
		return quoted + " has no effect, as in Java: a flow's group is its source's alias followed by -mm2"
	case rank(c.ignored[key]) > 1:
		return c.ignored[key]
	case !reached && (ofFlow || isConnectorsKey(key) || isConnectionKey(key)):
		return ""
	case ofFlow && c.isWorkers(name):
		target := strings.TrimSuffix(key[strings.Index(key, arrow)+len(arrow):], name)
		return fmt.Sprintf("%s has no effect, as in Java, where a flow's keys do not reach its worker: write %.200s", quoted, target+name)
	case ofFlow:
	case strings.Contains(key, arrow):
		return quoted + " has no effect: it does not start with two different aliases of clusters"
	case ofCluster >= 0 && !reached:
		return ""
	case ofCluster >= 0:
		alias := c.aliases[ofCluster]
		name = key[len(alias)+1:]
		if _, isAtTop := c.used[name]; isAtTop && isWorkersKey(name) {
			return fmt.Sprintf("%s has no effect: as in Java, the top level's %s wins", quoted, name)
		}
		if slices.Contains(c.workerKeys, name) {
			return fmt.Sprintf("%s has no effect: it is a worker's setting, and no flow leads to %s", quoted, alias)
		}
		if slices.Contains(c.connectorKeys, name) {
			return fmt.Sprintf("%s has no effect on a cluster: write %s.%s, or the like", quoted, example.name(), name)
		}
	case strings.HasPrefix(key, "consumer."):
		return fmt.Sprintf("%s has no effect at the top level, as in Java: write %s.%.200s, or the like", quoted, example.source, key)
	case !reached && c.isWorkers(key):
		return fmt.Sprintf("%s has no effect at the top level, as in Java: write %s.%.200s, or the like", quoted, example.target, key)
	case !reached && (slices.Contains(c.connectorKeys, key) || hasAnyPrefix(key, []string{"transforms.", "predicates.", "producer.override.", "topic.creation."})):
		return fmt.Sprintf("%s has no effect at the top level, as in Java: write %s.%.200s, or the like", quoted, example.name(), key)
	case !reached:
		if typos := connect.Parse(declareTopLevel, map[string]string{key: ""}, nil).Warnings; len(typos) > 0 {
			return typos[0]
		}
	}
	return quoted + " is not a setting and has no effect"
}

func (c *checker) isWorkers(key string) bool {
	return slices.Contains(c.workerKeys, key) || hasAnyPrefix(key, []string{"producer.", "admin."}) && !strings.Contains(key, ".override.")
}

// declareTopLevel declares names only, for the parser to find a near miss among.
func declareTopLevel(c *connect.Config) {
	for _, key := range append([]string{clustersKey, internalRESTKey, serversKey}, connectorKeys...) {
		c.String(nil, key, "")
	}
}

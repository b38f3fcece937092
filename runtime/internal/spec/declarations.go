package spec

import (
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/catalog"
)

// declarations is what a config's plugins declare, each read on its own, so that
// one's fault does not hide another's secrets.
type declarations struct {
	secrets []connect.Definition
	// unread has the settings of converters, transforms and predicates that this
	// worker lacks. Another worker may have them, and any may be a secret.
	unread map[string]bool
	// panicked is the key that names a plugin that panicked, or else connector.class.
	panicked string
}

func (l *Loader) declarations(config map[string]string) declarations {
	return l.declarationsOf(catalog.References(l.withDefaultConverters(config)), config)
}

// otherSecrets returns the secrets that the plugins declare, less the connector's
// if the report has its definitions: parsing those again is much of a Load's cost.
func (v *validation) otherSecrets() []connect.Definition {
	plugins := catalog.References(v.loader.withDefaultConverters(v.values))
	if v.connector.Instance() != nil {
		plugins = slices.DeleteFunc(plugins, func(r catalog.Reference) bool { return r.Key == classKey })
	}
	return v.loader.declarationsOf(plugins, v.values).secrets
}

func (l *Loader) declarationsOf(plugins []catalog.Reference, config map[string]string) declarations {
	found := declarations{unread: map[string]bool{}, panicked: classKey}
	keys := sortedKeys(config)
	for _, r := range plugins {
		settings := map[string]string{}
		first, _ := slices.BinarySearch(keys, r.Prefix)
		for _, key := range keys[first:] {
			if !strings.HasPrefix(key, r.Prefix) {
				break
			}
			settings[key] = config[key]
		}
		entry, known := l.Plugins.Find(r.Kind, r.Name)
		if !known {
			for key := range settings {
				if r.Kind != catalog.Connector && !isWorkersKey(r, key) {
					found.unread[key] = true
				}
			}
			continue
		}
		report, err := l.parsePlugin(entry, r.Prefix, settings)
		if err != nil {
			if r.InUse {
				found.panicked = r.Key
			}
			// What it declares for no settings still tells most of its secrets.
			report, _ = l.parsePlugin(entry, r.Prefix, nil)
		}
		found.secrets = append(found.secrets, slices.DeleteFunc(report.Definitions, func(d connect.Definition) bool { return !d.IsSecret() })...)
	}
	return found
}

// isWorkersKey reports whether a key under a plugin's prefix is not the plugin's own.
func isWorkersKey(r catalog.Reference, key string) bool {
	return key == r.Key || r.Kind == catalog.Transform && (key == r.Prefix+"predicate" || key == r.Prefix+"negate")
}

// withDefaultConverters names the worker's converters where config names none,
// since their settings may have been put in it all the same.
func (l *Loader) withDefaultConverters(config map[string]string) map[string]string {
	defaults := map[string]string{}
	for _, part := range parts {
		defaults[converterKey(part)] = l.workerValues[converterKey(part)]
	}
	return merge(defaults, config)
}

// parsePlugin parses the settings of one plugin, which are under prefix.
func (l *Loader) parsePlugin(entry catalog.Entry, prefix string, settings map[string]string) (report connect.Report, panicked error) {
	panicked = guard(func() {
		report = connect.Parse(func(c *connect.Config) { c.Under(prefix, entry.Declare) }, settings, l.workerValues)
	})
	return report, panicked
}

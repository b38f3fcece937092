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
	// panicked is the key that names a plugin that panicked, or else connector.class.
	panicked string
}

func (l *Loader) declarations(config map[string]string) declarations {
	found := declarations{panicked: classKey}
	keys := sortedKeys(config)
	for _, r := range catalog.References(l.withDefaultConverters(config)) {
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

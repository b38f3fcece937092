package catalog

import (
	"maps"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connect"
)

// Reference is a setting in a connector's config that names a plugin.
type Reference struct {
	Kind Kind
	// Key is the setting, and Name its value.
	Key, Name string
	// Prefix starts the keys of the plugin's own settings.
	Prefix string
	// InUse is false for an alias that transforms or predicates does not list.
	InUse bool
}

// DecoderKey is the setting that names the converter with which a source's bytes
// are read before its transforms.
func DecoderKey(part connect.Part) string { return string(part) + ".decoder" }

// References lists the plugins that a config names, by key.
func References(config map[string]string) []Reference {
	listed := map[string]bool{}
	for _, list := range []string{"transforms", "predicates"} {
		for _, alias := range connect.SplitList(config[list]) {
			listed[list+"."+alias+"."] = true
		}
	}
	var found []Reference
	for _, key := range slices.Sorted(maps.Keys(config)) {
		r := Reference{Key: key, Name: strings.TrimSpace(config[key]), InUse: true}
		switch {
		case r.Name == "":
			continue
		case key == "connector.class":
			r.Kind = Connector
		case key == "key.converter", key == "value.converter", key == "header.converter":
			r.Kind, r.Prefix = converterKind(connect.Part(strings.TrimSuffix(key, ".converter"))), key+"."
		case key == "key.decoder", key == "value.decoder", key == "header.decoder":
			r.Kind, r.Prefix = converterKind(connect.Part(strings.TrimSuffix(key, ".decoder"))), key+"."
		default:
			prefix, ok := strings.CutSuffix(key, ".type")
			list, alias, _ := strings.Cut(prefix, ".")
			r.Kind = map[string]Kind{"transforms": Transform, "predicates": Predicate}[list]
			r.Prefix, r.InUse = prefix+".", listed[prefix+"."]
			// An unlisted alias with a dot is more likely a setting such as target.type.
			if !ok || r.Kind == "" || !r.InUse && strings.Contains(alias, ".") {
				continue
			}
		}
		found = append(found, r)
	}
	return found
}

// Missing returns the plugins that a config uses and that a worker with those
// classes lacks. A name with a placeholder is taken to be there.
func Missing(config map[string]string, classes []string) []string {
	var missing []string
	for _, r := range References(config) {
		matches := func(class string) bool { return class == r.Name || isAlias(r.Name, class, r.Kind) }
		if r.InUse && !strings.Contains(r.Name, "${") && !slices.ContainsFunc(classes, matches) {
			missing = append(missing, r.Name)
		}
	}
	return missing
}

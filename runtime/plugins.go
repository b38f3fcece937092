package runtime

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/catalog"
	"github.com/penstock-connect/penstock/runtime/internal/spec"
)

// Plugins lists the connectors, and unless connectorsOnly the converters,
// transforms and predicates too.
func (w *Worker) Plugins(connectorsOnly bool) []PluginInfo {
	plugins := []PluginInfo{}
	for _, p := range w.loader.Plugins.Entries() {
		if p.Kind == catalog.Connector || !connectorsOnly {
			plugins = append(plugins, PluginInfo{Class: p.Class, Type: p.Type(), Version: cmp.Or(p.Version, w.opts.Version)})
		}
	}
	return plugins
}

// PluginConfig describes a plugin's settings.
func (w *Worker) PluginConfig(plugin string) ([]ConfigDefinition, error) {
	declared, found := w.loader.Definitions(plugin)
	if !found {
		return nil, failure(http.StatusNotFound, "Unknown plugin %.200s: GET /connector-plugins?connectorsOnly=false lists them", plugin)
	}
	definitions, _ := defineAll(declared)
	return definitions, nil
}

// Validate checks a connector's config, with no network I/O but that of
// [connect.Config.Verify], which gets a minute. plugin is the end
// of its connector.class; "Connector" may be left off.
func (w *Worker) Validate(plugin string, config map[string]string) (Validation, error) {
	return w.validate(plugin, config, func(config map[string]string) (*spec.Connector, connect.Report) {
		return w.loader.LoadAndVerify(context.Background(), config)
	})
}

// ValidateOffline is [Worker.Validate] with no network I/O at all. It suits a config
// that is still being typed, whose password must not go to a half-written address.
func (w *Worker) ValidateOffline(plugin string, config map[string]string) (Validation, error) {
	return w.validate(plugin, config, w.loader.Load)
}

func (w *Worker) validate(plugin string, config map[string]string, load func(map[string]string) (*spec.Connector, connect.Report)) (Validation, error) {
	class := strings.TrimSpace(config["connector.class"])
	if class == "" {
		return Validation{}, failure(http.StatusBadRequest, "Connector config contains no connector type: add connector.class")
	}
	found, err := w.loader.Plugins.Connector(class)
	names := func(class string) bool {
		return strings.HasSuffix(strings.TrimSuffix(class, "Connector"), strings.TrimSuffix(plugin, "Connector"))
	}
	if !names(class) && (err != nil || !names(found.Class)) {
		return Validation{}, failure(http.StatusBadRequest, "Included connector type %.200s does not match request type %.200s", class, plugin)
	}
	if err != nil {
		return Validation{}, failure(http.StatusBadRequest, "%v", err)
	}

	_, report := load(config)
	faults := map[string][]string{}
	for _, p := range report.Problems {
		faults[p.Key] = append(faults[p.Key], p.Message)
	}
	definitions, groups := defineAll(report.Definitions)
	v := Validation{Name: class, ErrorCount: len(report.Problems), Groups: groups, Warnings: report.Warnings, KeyedWarnings: report.KeyedWarnings}
	shown := w.Mask(config)
	for i, d := range report.Definitions {
		definition := definitions[i]
		value := ConfigValue{
			Name: d.Name, Value: definition.DefaultValue, Visible: true,
			RecommendedValues: append([]string{}, d.Choices...), Errors: append([]string{}, faults[d.Name]...),
		}
		for _, name := range append([]string{d.Name}, d.Aliases...) {
			if text, given := shown[name]; given {
				value.Value = new(strings.TrimSpace(text))
			}
		}
		v.Configs = append(v.Configs, ValidatedConfig{Definition: definition, Value: value})
	}
	return v, nil
}

// Mask returns a copy of a connector or task config with its secrets hidden.
func (w *Worker) Mask(config map[string]string) map[string]string { return w.loader.Mask(config) }

// defineAll describes settings, and lists the groups that forms put them in.
func defineAll(declared []connect.Definition) (definitions []ConfigDefinition, groups []string) {
	definitions, groups = []ConfigDefinition{}, []string{}
	sizes := map[string]int{}
	for _, d := range declared {
		definition, group := define(d), groupOf(d.Name)
		if sizes[group]++; sizes[group] == 1 {
			groups = append(groups, group)
		}
		definition.Group, definition.Order = &group, sizes[group]
		definitions = append(definitions, definition)
	}
	return definitions, groups
}

// groupOf uses Java's names for its groups.
func groupOf(key string) string {
	for _, g := range []struct{ prefix, group string }{
		{"transforms", "Transforms"}, {"predicates", "Predicates"}, {"errors.", "Error Handling"}, {"topic.creation.", "Topic Creation"},
		{"exactly.once.", "Exactly Once Support"}, {"transaction.boundary", "Exactly Once Support"},
	} {
		if strings.HasPrefix(key, g.prefix) {
			return g.group
		}
	}
	return "Common"
}

func define(d connect.Definition) ConfigDefinition {
	definition := ConfigDefinition{
		Name: d.Name, Type: d.Type, Required: d.IsRequired, Importance: "MEDIUM", Documentation: d.Doc,
		Width: "NONE", DisplayName: d.Name, Dependents: []string{},
	}
	if d.HasDefault {
		definition.DefaultValue = &d.DefaultValue
	}
	switch {
	case d.IsRequired, d.IsImportant:
		definition.Importance = "HIGH"
	case d.IsInert:
		definition.Importance = "LOW"
	}
	return definition
}

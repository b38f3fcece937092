package rest

import (
	"errors"
	"maps"
	"net/http"
	"slices"

	"github.com/penstock-connect/penstock/internal/conffile"
	"github.com/penstock-connect/penstock/runtime"
)

// maxStrayFaults keeps a validation's reply in proportion to its request.
const maxStrayFaults = 1000

func listPlugins(c *call) (reply, error) {
	return found(orEmpty(c.worker.Plugins(c.flag("connectorsOnly", true))), nil)
}

func getPluginConfig(c *call) (reply, error) {
	definitions, err := c.worker.PluginConfig(c.param("plugin"))
	return found(orEmpty(definitions), err)
}

// validateConfig reports a null as a fault of its key, as Java does, since
// forms send them. A masked secret stands for the stored one.
func validateConfig(c *call) (reply, error) {
	object, err := c.flatObject()
	if err != nil {
		return reply{}, err
	}
	faults := map[string]string{}
	for key, value := range object {
		if value == nil {
			_, fault := conffile.Object{key: nil}.Settings()
			faults[key] = fault.Error()
			delete(object, key)
		}
	}
	given, err := object.Settings()
	if err != nil {
		return reply{}, badBody(err)
	}
	config := maps.Clone(given)
	stored, unrestored, err := c.restoreSecrets(config["name"], config)
	if err != nil {
		return reply{}, err
	}
	maps.Copy(faults, unrestored)
	maps.Copy(faults, c.exposedSecrets(given, config, stored.Config))
	maps.DeleteFunc(config, func(key, _ string) bool { return faults[key] != "" })
	validate := c.worker.Validate
	// A validation leaves no trace, so it never sends a stored secret to an address of the caller's.
	if c.flag("offline", false) || stored.Config != nil && !maps.Equal(config, stored.Config) {
		validate = c.worker.ValidateOffline
	}
	v, err := validate(c.param("plugin"), config)
	if err != nil {
		return reply{}, err
	}
	if err := addFaults(&v, faults); err != nil {
		return reply{}, err
	}
	documentWarnings(&v, c.worker.Mask(config))
	for i, entry := range v.Configs {
		if given[entry.Value.Name] == hidden { // the rest of the config may no longer mark it as a secret
			v.Configs[i].Value.Value = new(hidden)
		}
	}
	return reply{code: http.StatusOK, body: v, warnings: warningHeaders(v.KeyedWarnings)}, nil
}

// addFaults adds an error to each key.
func addFaults(v *runtime.Validation, faults map[string]string) error {
	declared := len(v.Configs)
	for _, key := range slices.Sorted(maps.Keys(faults)) {
		at := slices.IndexFunc(v.Configs[:declared], func(entry runtime.ValidatedConfig) bool { return entry.Value.Name == key })
		if at < 0 {
			if len(v.Configs)-declared == maxStrayFaults {
				return badBody(errors.New(faults[key]))
			}
			at = addUndeclared(v, key)
		}
		v.Configs[at].Value.Errors = append(v.Configs[at].Value.Errors, faults[key])
		v.ErrorCount++
	}
	return nil
}

// addUndeclared adds an entry for a key that nothing declares, and returns its
// index. kcctl needs a definition beside each error, and forms need a group.
func addUndeclared(v *runtime.Validation, key string) int {
	group := "Common"
	at := len(v.Configs)
	v.Configs = append(v.Configs, runtime.ValidatedConfig{
		Definition: runtime.ConfigDefinition{
			Name: key, Type: "STRING", Importance: "LOW", Width: "NONE", DisplayName: key, Dependents: []string{}, Group: &group, Order: at + 1,
		},
		Value: runtime.ConfigValue{Name: key, RecommendedValues: []string{}, Errors: []string{}, Visible: true},
	})
	return at
}

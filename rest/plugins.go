package rest

import (
	"maps"
	"net/http"
	"slices"

	"github.com/penstock-connect/penstock/internal/conffile"
	"github.com/penstock-connect/penstock/runtime"
)

// maxStrayNulls keeps a validation's reply in proportion to its request.
const maxStrayNulls = 1000

func listPlugins(c *call) (reply, error) {
	return found(orEmpty(c.worker.Plugins(c.flag("connectorsOnly", true))), nil)
}

func getPluginConfig(c *call) (reply, error) {
	definitions, err := c.worker.PluginConfig(c.param("plugin"))
	return found(orEmpty(definitions), err)
}

// validateConfig reports a null as a fault of its key, as Java does, since
// forms send them.
func validateConfig(c *call) (reply, error) {
	object, err := c.flatObject()
	if err != nil {
		return reply{}, err
	}
	var nulls []string
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if object[key] == nil {
			nulls = append(nulls, key)
			delete(object, key)
		}
	}
	config, err := object.Settings()
	if err != nil {
		return reply{}, badBody(err)
	}
	v, err := c.worker.Validate(c.param("plugin"), config)
	declared := len(v.Configs)
	for _, key := range nulls {
		_, fault := conffile.Object{key: nil}.Settings()
		at := slices.IndexFunc(v.Configs[:declared], func(entry runtime.ValidatedConfig) bool { return entry.Value.Name == key })
		if at < 0 {
			if len(v.Configs)-declared == maxStrayNulls {
				return reply{}, badBody(fault)
			}
			at = addUndeclared(&v, key)
		}
		v.Configs[at].Value.Errors = append(v.Configs[at].Value.Errors, fault.Error())
		v.ErrorCount++
	}
	documentWarnings(&v, c.worker.Mask(config))
	return reply{code: http.StatusOK, body: v, warnings: warningHeaders(v.KeyedWarnings)}, err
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

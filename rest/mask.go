package rest

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/runtime"
)

// hidden is what [runtime.Worker.Mask] puts in a secret's place.
const hidden = "[hidden]"

// masks reports whether the operator or the caller wants secrets hidden.
func (c *call) masks() bool { return c.maskSecrets || c.flag("mask", false) }

func (c *call) shownConfig(config map[string]string) map[string]string {
	if c.masks() {
		return c.worker.Mask(config)
	}
	return config
}

func (c *call) shownInfo(info runtime.ConnectorInfo) runtime.ConnectorInfo {
	info.Config, info.Tasks = c.shownConfig(info.Config), orEmpty(info.Tasks)
	return info
}

// shownTasks masks each task's config as laid over the connector's, which names
// the class that says what is secret.
func (c *call) shownTasks(tasks []runtime.TaskInfo) ([]runtime.TaskInfo, error) {
	if !c.masks() {
		return orEmpty(tasks), nil
	}
	info, err := c.worker.Connector(c.Context(), c.name())
	shown := make([]runtime.TaskInfo, len(tasks))
	for i, task := range tasks {
		whole := map[string]string{}
		maps.Copy(whole, info.Config)
		maps.Copy(whole, task.Config)
		masked := c.worker.Mask(whole)
		maps.DeleteFunc(masked, func(key, _ string) bool { _, own := task.Config[key]; return !own })
		shown[i] = runtime.TaskInfo{ID: task.ID, Config: masked}
	}
	return shown, err
}

// unmask puts stored secrets back into a config that was read with them hidden,
// so that reading, editing and writing one does not destroy them.
func (c *call) unmask(name string, config map[string]string) error {
	_, faults, err := c.restoreSecrets(name, config)
	if len(faults) > 0 {
		return refusal(http.StatusBadRequest, "%s", faults[slices.Min(slices.Collect(maps.Keys(faults)))])
	}
	return err
}

// restoreSecrets does that, and says by key why a mask could not be replaced. It
// reads the stored connector only if config has a mask.
func (c *call) restoreSecrets(name string, config map[string]string) (stored runtime.ConnectorInfo, faults map[string]string, err error) {
	if !c.masks() {
		return stored, nil, nil
	}
	if slices.Contains(slices.Collect(maps.Values(config)), hidden) {
		if stored, err = c.worker.Connector(c.Context(), name); err != nil && asError(err).Code != http.StatusNotFound {
			return stored, nil, err
		}
	}
	faults = map[string]string{}
	for key, value := range config {
		switch secret, isStored := stored.Config[key]; {
		case value == hidden && isStored:
			config[key] = secret
		case value == hidden:
			faults[key] = fmt.Sprintf("%.200q is %s, but no value is stored for it: send the secret itself.", key, hidden)
		case strings.Contains(value, hidden):
			faults[key] = partlyMasked(key)
		}
	}
	return stored, faults, nil
}

// exposedSecrets has a fault for each restored value that is no secret in config, as
// when the setting that it copies is gone. A plugin's error could quote such a value.
func (c *call) exposedSecrets(given, config, stored map[string]string) map[string]string {
	faults := map[string]string{}
	if stored == nil {
		return faults
	}
	before, after := c.worker.Mask(stored), c.worker.Mask(config)
	for key, value := range given {
		if value == hidden && before[key] == hidden && after[key] != hidden {
			faults[key] = fmt.Sprintf("%.200q is stored with a secret in it, which this config would no longer hide: send the whole new value.", key)
		}
	}
	return faults
}

// unmaskPatch leaves out of a patch the secrets that are to be kept.
func (c *call) unmaskPatch(patch map[string]*string) error {
	for _, key := range slices.Sorted(maps.Keys(patch)) {
		switch value := patch[key]; {
		case !c.masks() || value == nil:
		case *value == hidden:
			delete(patch, key)
		case strings.Contains(*value, hidden):
			return refusal(http.StatusBadRequest, "%s", partlyMasked(key))
		}
	}
	return nil
}

func partlyMasked(key string) string {
	return fmt.Sprintf("%.200q has %s beside other text: send %[2]s alone to keep the stored secret, or the whole new value.", key, hidden)
}

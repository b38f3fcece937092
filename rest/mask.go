package rest

import (
	"maps"
	"net/http"
	"slices"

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
	if !c.masks() || !slices.Contains(slices.Collect(maps.Values(config)), hidden) {
		return nil
	}
	stored, err := c.worker.Connector(c.Context(), name)
	if err != nil && asError(err).Code != http.StatusNotFound {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(config)) {
		if config[key] != hidden {
			continue
		}
		secret, ok := stored.Config[key]
		if !ok {
			return refusal(http.StatusBadRequest, "%.200q is %s, but no value is stored for it: send the secret itself.", key, hidden)
		}
		config[key] = secret
	}
	return nil
}

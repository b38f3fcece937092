package rest

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/internal/conffile"
	"github.com/penstock-connect/penstock/runtime"
)

const (
	healthTimeout = 10 * time.Second
	// maxStrayNulls keeps a validation's reply in proportion to its request.
	maxStrayNulls = 1000
)

type healthReport struct {
	Status  string `json:"status"`
	Message string `json:"message"`
}

type levelRequest struct {
	Level string `json:"level"`
}

func serverInfo(c *call) (reply, error) { return found(c.worker.Info(), nil) }

func health(c *call) (reply, error) {
	ctx, cancel := context.WithTimeout(c.Context(), healthTimeout)
	defer cancel()
	err := c.worker.Health(ctx)
	if err == nil {
		return found(healthReport{"healthy", "The worker has started and is ready for requests."}, nil)
	}
	failure, status := asError(err), "unhealthy"
	if failure.Code == http.StatusServiceUnavailable {
		status = "starting"
	}
	return reply{code: failure.Code, body: healthReport{status, failure.Message}}, nil
}

func metrics(c *call) (reply, error) { return found(c.worker.Metrics(), nil) }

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
			at, v.Configs = len(v.Configs), append(v.Configs, undeclared(key))
		}
		v.Configs[at].Value.Errors = append(v.Configs[at].Value.Errors, fault.Error())
		v.ErrorCount++
	}
	return found(v, err)
}

// undeclared makes up a definition, since kcctl needs one beside each error.
func undeclared(key string) runtime.ValidatedConfig {
	return runtime.ValidatedConfig{
		Definition: runtime.ConfigDefinition{Name: key, Type: "STRING", Importance: "LOW", Width: "NONE", DisplayName: key, Dependents: []string{}, Order: -1},
		Value:      runtime.ConfigValue{Name: key, RecommendedValues: []string{}, Visible: true},
	}
}

func listLoggers(c *call) (reply, error) { return found(c.worker.Loggers(), nil) }

func getLogger(c *call) (reply, error) {
	level, ok := c.worker.Loggers()[c.param("logger")]
	if !ok {
		return reply{}, refusal(http.StatusNotFound, "Logger %.200s not found.", c.param("logger"))
	}
	return found(level, nil)
}

func setLogger(c *call) (reply, error) {
	var request levelRequest
	if err := c.decode(&request); err != nil {
		return reply{}, err
	}
	if request.Level == "" {
		return reply{}, refusal(http.StatusBadRequest, `Name the level, as in {"level": "DEBUG"}.`)
	}
	if strings.EqualFold(c.URL.Query().Get("scope"), "cluster") {
		return reply{code: http.StatusNoContent}, c.worker.SetClusterLevel(c.Context(), c.param("logger"), request.Level)
	}
	affected, err := c.worker.SetLevel(c.param("logger"), request.Level)
	return found(orEmpty(affected), err)
}

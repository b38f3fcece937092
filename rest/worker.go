package rest

import (
	"context"
	"net/http"
	"strings"
	"time"
)

const healthTimeout = 10 * time.Second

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

func validateConfig(c *call) (reply, error) {
	config, err := c.settings()
	if err != nil {
		return reply{}, err
	}
	return found(c.worker.Validate(c.param("plugin"), config))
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

package rest

import (
	"net/http"
	"strings"
)

type levelRequest struct {
	Level string `json:"level"`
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

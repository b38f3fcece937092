package rest

import (
	"net/http"

	"github.com/penstock-connect/penstock/runtime"
)

// audience says who may call a route, and on which listeners.
type audience int

const (
	users   audience = iota
	admins           // on admin.listeners
	workers          // signed with the session key, and so asked for no login
)

// route is one operation of the API.
type route struct {
	method, pattern string
	summary         string
	audience        audience
	// takesJSON is whether the request has a body.
	takesJSON bool
	handle    func(*call) (reply, error)
}

func routes() []route {
	const (
		get, post, put, patch, del = http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete

		connector    = "/connectors/{name}"
		plugin       = "/connector-plugins/{plugin}"
		body, noBody = true, false
	)
	return []route{
		{get, "/", "Show the version and the Kafka cluster", users, noBody, serverInfo},
		{get, "/health", "Check that the worker is ready", users, noBody, health},
		{get, "/metrics", "Read metrics, in Prometheus' format", users, noBody, metrics},
		{get, "/openapi.json", "Read this API's description", users, noBody, describeAPI},
		{get, "/ui", "Show the status page", users, noBody, statusPage},
		{get, "/ui/{file}", "Read one of the status page's files", users, noBody, statusPageFile},

		{get, "/connectors", "List connectors", users, noBody, listConnectors},
		{post, "/connectors", "Create a connector", users, body, createConnector},
		{get, connector, "Show a connector", users, noBody, getConnector},
		{del, connector, "Delete a connector", users, noBody, act(http.StatusNoContent, (*runtime.Worker).Delete)},
		{get, connector + "/config", "Show a connector's config", users, noBody, getConfig},
		{put, connector + "/config", "Create a connector or replace its config", users, body, putConfig},
		{patch, connector + "/config", "Change part of a connector's config", users, body, patchConfig},
		{get, connector + "/status", "Show the state of a connector and its tasks", users, noBody, getStatus},
		{put, connector + "/pause", "Pause a connector", users, noBody, act(http.StatusAccepted, (*runtime.Worker).Pause)},
		{put, connector + "/resume", "Resume a paused or stopped connector", users, noBody, act(http.StatusAccepted, (*runtime.Worker).Resume)},
		{put, connector + "/stop", "Stop a connector and drop its tasks", users, noBody, act(http.StatusNoContent, (*runtime.Worker).Stop)},
		{post, connector + "/restart", "Restart a connector, and its tasks if asked", users, noBody, restartConnector},
		{get, connector + "/tasks", "List a connector's tasks", users, noBody, listTasks},
		{get, connector + "/tasks/{task}/status", "Show a task's state", users, noBody, getTaskStatus},
		{post, connector + "/tasks/{task}/restart", "Restart a task", users, noBody, restartTask},
		{get, connector + "/topics", "List the topics a connector has written to", users, noBody, listTopics},
		{put, connector + "/topics/reset", "Forget a connector's topics", users, noBody, act(http.StatusAccepted, (*runtime.Worker).ResetTopics)},
		{get, connector + "/offsets", "Show a connector's offsets", users, noBody, getOffsets},
		{patch, connector + "/offsets", "Change a stopped connector's offsets", users, body, alterOffsets},
		{del, connector + "/offsets", "Reset a stopped connector's offsets", users, noBody, resetOffsets},

		{get, "/connector-plugins", "List plugins", users, noBody, listPlugins},
		{get, plugin + "/config", "List a plugin's settings", users, noBody, getPluginConfig},
		{put, plugin + "/config/validate", "Validate a connector config", users, body, validateConfig},

		{get, "/admin/loggers", "List log levels", admins, noBody, listLoggers},
		{get, "/admin/loggers/{logger}", "Show a logger's level", admins, noBody, getLogger},
		{put, "/admin/loggers/{logger}", "Set a logger's level", admins, body, setLogger},

		{post, connector + "/tasks", "Store task configs, for another worker", workers, body, signed((*runtime.Worker).PutTaskConfigs)},
		{put, connector + "/fence", "Fence old tasks, for another worker", workers, noBody, signed((*runtime.Worker).Fence)},
	}
}

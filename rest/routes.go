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
		{get, "/", users, noBody, serverInfo},
		{get, "/health", users, noBody, health},
		{get, "/metrics", users, noBody, metrics},
		{get, "/activity", users, noBody, getActivity},
		{get, "/openapi.json", users, noBody, describeAPI},
		{get, "/ui", users, noBody, statusPage},
		{get, "/ui/{file}", users, noBody, statusPageFile},

		{get, "/connectors", users, noBody, listConnectors},
		{post, "/connectors", users, body, createConnector},
		{get, connector, users, noBody, getConnector},
		{del, connector, users, noBody, act(http.StatusNoContent, (*runtime.Worker).Delete)},
		{get, connector + "/config", users, noBody, getConfig},
		{put, connector + "/config", users, body, putConfig},
		{patch, connector + "/config", users, body, patchConfig},
		{post, connector + "/config/compare", users, body, compareConfig},
		{get, connector + "/status", users, noBody, getStatus},
		{put, connector + "/pause", users, noBody, act(http.StatusAccepted, (*runtime.Worker).Pause)},
		{put, connector + "/resume", users, noBody, act(http.StatusAccepted, (*runtime.Worker).Resume)},
		{put, connector + "/stop", users, noBody, act(http.StatusNoContent, (*runtime.Worker).Stop)},
		{post, connector + "/restart", users, noBody, restartConnector},
		{get, connector + "/tasks", users, noBody, listTasks},
		{get, connector + "/tasks/{task}/status", users, noBody, getTaskStatus},
		{post, connector + "/tasks/{task}/restart", users, noBody, restartTask},
		{get, connector + "/topics", users, noBody, listTopics},
		{put, connector + "/topics/reset", users, noBody, act(http.StatusAccepted, (*runtime.Worker).ResetTopics)},
		{get, connector + "/offsets", users, noBody, getOffsets},
		{patch, connector + "/offsets", users, body, alterOffsets},
		{del, connector + "/offsets", users, noBody, resetOffsets},
		{post, connector + "/operations/{operation}", users, body, operate},
		{get, connector + "/tail", users, noBody, showsRecords(tail)},
		{get, connector + "/dead-letters", users, noBody, showsRecords(listDeadLetters)},
		{post, connector + "/dead-letters/replay", users, noBody, showsRecords(replayDeadLetters)},

		{get, "/connector-plugins", users, noBody, listPlugins},
		{get, plugin + "/config", users, noBody, getPluginConfig},
		{put, plugin + "/config/validate", users, body, validateConfig},

		{get, "/admin/loggers", admins, noBody, listLoggers},
		{get, "/admin/loggers/{logger}", admins, noBody, getLogger},
		{put, "/admin/loggers/{logger}", admins, body, setLogger},

		{post, connector + "/tasks", workers, body, signed((*runtime.Worker).PutTaskConfigs)},
		{put, connector + "/fence", workers, noBody, signed((*runtime.Worker).Fence)},
	}
}

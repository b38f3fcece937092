package rest

import (
	"context"
	"net/http"
	"slices"

	"github.com/penstock-connect/penstock/runtime"
)

// expansion holds the parts of a connector that were asked for.
type expansion struct {
	Status *runtime.ConnectorStatus `json:"status,omitempty"`
	Info   *runtime.ConnectorInfo   `json:"info,omitempty"`
}

type topicList struct {
	Topics []string `json:"topics"`
}

func listConnectors(c *call) (reply, error) {
	expand, ok := c.URL.Query()["expand"]
	if !ok {
		names, err := c.worker.Connectors(c.Context())
		return found(orEmpty(names), err)
	}
	overview, err := c.worker.Overview(c.Context())
	expanded := make(map[string]expansion, len(overview))
	for name, all := range overview {
		var e expansion
		if slices.Contains(expand, "status") {
			e.Status = new(shownStatus(all.Status))
		}
		if slices.Contains(expand, "info") {
			e.Info = new(c.shownInfo(all.Info))
		}
		expanded[name] = e
	}
	return found(expanded, err)
}

func createConnector(c *call) (reply, error) {
	object, err := c.object()
	if err != nil {
		return reply{}, err
	}
	const fix = `send {"name": ..., "config": {...}}, with the settings inside config`
	// Clients send tasks and type back from a reply.
	if err := onlyMembers(object, fix, "name", "config", "initial_state", "tasks", "type"); err != nil {
		return reply{}, err
	}
	request, err := object.Connector()
	if err != nil {
		return reply{}, badBody(err)
	}
	if err := c.unmask(request.Name, request.Values); err != nil {
		return reply{}, err
	}
	info, err := c.worker.Create(c.Context(), request.Name, request.Values, request.InitialState)
	return c.created(info), err
}

func (c *call) created(info runtime.ConnectorInfo) reply {
	answer := c.stored(info)
	answer.code, answer.location = http.StatusCreated, connectorPath(info.Name)
	return answer
}

func (c *call) stored(info runtime.ConnectorInfo) reply {
	return reply{code: http.StatusOK, body: c.shownInfo(info), warnings: warningHeaders(info.Warnings)}
}

func connectorPath(name string) string { return "/connectors/" + escapeSegment(name) }

func getConnector(c *call) (reply, error) {
	info, err := c.worker.Connector(c.Context(), c.name())
	return found(c.shownInfo(info), err)
}

func getConfig(c *call) (reply, error) {
	info, err := c.worker.Connector(c.Context(), c.name())
	return found(c.shownConfig(info.Config), err)
}

func putConfig(c *call) (reply, error) {
	object, err := c.flatObject()
	if err != nil {
		return reply{}, err
	}
	config, err := object.Settings()
	if err != nil {
		return reply{}, badBody(err)
	}
	if err := c.unmask(c.name(), config); err != nil {
		return reply{}, err
	}
	info, created, err := c.worker.PutConfig(c.Context(), c.name(), config)
	if created {
		return c.created(info), err
	}
	return c.stored(info), err
}

func patchConfig(c *call) (reply, error) {
	object, err := c.flatObject()
	if err != nil {
		return reply{}, err
	}
	patch, err := object.Patch()
	if err != nil {
		return reply{}, badBody(err)
	}
	if err := c.unmaskPatch(patch); err != nil {
		return reply{}, err
	}
	info, err := c.worker.PatchConfig(c.Context(), c.name(), patch)
	return c.stored(info), err
}

// act makes a route of an operation that takes a name and has no reply.
func act(code int, operation func(*runtime.Worker, context.Context, string) error) func(*call) (reply, error) {
	return func(c *call) (reply, error) {
		return reply{code: code}, operation(c.worker, c.Context(), c.name())
	}
}

// signed makes a route of an operation that one worker asks of another.
func signed(operation func(*runtime.Worker, context.Context, string, runtime.SignedCall) error) func(*call) (reply, error) {
	return func(c *call) (reply, error) {
		signedCall := runtime.SignedCall{Body: c.body, Signature: c.Header.Get(signatureHeader), Algorithm: c.Header.Get(algorithmHeader)}
		return reply{code: http.StatusNoContent}, operation(c.worker, c.Context(), c.name(), signedCall)
	}
}

func getStatus(c *call) (reply, error) {
	status, err := c.worker.Status(c.Context(), c.name())
	return found(shownStatus(status), err)
}

func shownStatus(status runtime.ConnectorStatus) runtime.ConnectorStatus {
	status.Tasks = orEmpty(status.Tasks)
	return status
}

func restartConnector(c *call) (reply, error) {
	options := runtime.RestartOptions{IncludeTasks: c.flag("includeTasks", false), OnlyFailed: c.flag("onlyFailed", false)}
	if options == (runtime.RestartOptions{}) {
		return reply{code: http.StatusNoContent}, c.worker.RestartConnector(c.Context(), c.name())
	}
	status, err := c.worker.Restart(c.Context(), c.name(), options)
	return reply{code: http.StatusAccepted, body: shownStatus(status)}, err
}

func listTasks(c *call) (reply, error) {
	tasks, err := c.worker.Tasks(c.Context(), c.name())
	if err != nil {
		return reply{}, err
	}
	tasks, err = c.shownTasks(tasks)
	return found(tasks, err)
}

func getTaskStatus(c *call) (reply, error) {
	task, err := c.task()
	if err != nil {
		return reply{}, err
	}
	return found(c.worker.TaskStatus(c.Context(), c.name(), task))
}

func restartTask(c *call) (reply, error) {
	task, err := c.task()
	if err != nil {
		return reply{}, err
	}
	return reply{code: http.StatusNoContent}, c.worker.RestartTask(c.Context(), c.name(), task)
}

func listTopics(c *call) (reply, error) {
	topics, err := c.worker.Topics(c.Context(), c.name())
	return found(map[string]topicList{c.name(): {orEmpty(topics)}}, err)
}

package client

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-connect/penstock/runtime"
)

// Connectors returns the connectors' names, sorted.
func (c *Client) Connectors(ctx context.Context) ([]string, error) {
	var names []string
	err := c.exchange(ctx, http.MethodGet, "/connectors", nil, &names)
	slices.Sort(names)
	return names, err
}

// Activity returns each connector's written count and lag, from all workers.
// A Java worker answers 404.
func (c *Client) Activity(ctx context.Context) (runtime.Activity, error) {
	var activity runtime.Activity
	err := c.exchange(ctx, http.MethodGet, "/activity", nil, &activity)
	return activity, err
}

// Configs returns every connector's config. With mask, a Penstock worker hides
// the secrets; with rest.mask.secrets it does so either way.
func (c *Client) Configs(ctx context.Context, mask bool) (map[string]map[string]string, error) {
	var all map[string]runtime.Overview
	// Asked for statuses too, Java leaves out a connector that has none yet.
	err := c.exchange(ctx, http.MethodGet, "/connectors?expand=info&mask="+strconv.FormatBool(mask), nil, &all)
	configs := make(map[string]map[string]string, len(all))
	for name, connector := range all {
		configs[name] = connector.Info.Config
	}
	return configs, err
}

// Statuses returns every connector's status. A Java worker leaves out a
// connector that it has not started yet.
func (c *Client) Statuses(ctx context.Context) (map[string]runtime.ConnectorStatus, error) {
	var all map[string]runtime.Overview
	err := c.exchange(ctx, http.MethodGet, "/connectors?expand=status", nil, &all)
	statuses := make(map[string]runtime.ConnectorStatus, len(all))
	for name, connector := range all {
		statuses[name] = connector.Status
	}
	return statuses, err
}

// Tasks returns a connector's task configs.
func (c *Client) Tasks(ctx context.Context, connector string) ([]runtime.TaskInfo, error) {
	var tasks []runtime.TaskInfo
	err := c.exchange(ctx, http.MethodGet, pathOf(connector)+"/tasks", nil, &tasks)
	return tasks, err
}

// Validate has the worker check a config, which names its class.
func (c *Client) Validate(ctx context.Context, config map[string]string) (runtime.Validation, error) {
	return c.validate(ctx, config, "")
}

// ValidateOffline leaves out the checks that use the network. A Java worker makes them anyway.
func (c *Client) ValidateOffline(ctx context.Context, config map[string]string) (runtime.Validation, error) {
	return c.validate(ctx, config, "?offline=true")
}

func (c *Client) validate(ctx context.Context, config map[string]string, query string) (runtime.Validation, error) {
	var validation runtime.Validation
	path := "/connector-plugins/" + escapeSegment(strings.TrimSpace(config["connector.class"])) + "/config/validate"
	err := c.exchange(ctx, http.MethodPut, path+query, config, &validation)
	return validation, err
}

// Compare returns the keys in which config differs from the stored one, also
// where replies mask it. A Java worker answers 404.
func (c *Client) Compare(ctx context.Context, connector string, config map[string]string) ([]string, error) {
	var differing struct{ Keys []string }
	err := c.exchange(ctx, http.MethodPost, pathOf(connector)+"/config/compare", config, &differing)
	return differing.Keys, err
}

// Create adds a connector. initialState is RUNNING, PAUSED, STOPPED or empty.
func (c *Client) Create(ctx context.Context, connector string, config map[string]string, initialState string) error {
	request := map[string]any{"name": connector, "config": config}
	if initialState != "" && initialState != "RUNNING" { // Java before 3.7 refuses the member
		request["initial_state"] = initialState
	}
	return c.exchange(ctx, http.MethodPost, "/connectors", request, nil)
}

// PutConfig replaces a connector's config, or creates the connector.
func (c *Client) PutConfig(ctx context.Context, connector string, config map[string]string) error {
	return c.exchange(ctx, http.MethodPut, pathOf(connector)+"/config", config, nil)
}

// Delete removes a connector. Its offsets stay.
func (c *Client) Delete(ctx context.Context, connector string) error {
	return c.exchange(ctx, http.MethodDelete, pathOf(connector), nil, nil)
}

// SetState asks for a connector to be RUNNING, PAUSED or STOPPED. Its status
// shows when it is.
func (c *Client) SetState(ctx context.Context, connector, state string) error {
	action, known := map[string]string{"RUNNING": "/resume", "PAUSED": "/pause", "STOPPED": "/stop"}[state]
	if !known {
		return fmt.Errorf("the state is %q: use RUNNING, PAUSED or STOPPED", state)
	}
	return c.exchange(ctx, http.MethodPut, pathOf(connector)+action, nil, nil)
}

// Restart restarts a connector, and what the options select.
func (c *Client) Restart(ctx context.Context, connector string, o runtime.RestartOptions) error {
	query := fmt.Sprintf("/restart?includeTasks=%t&onlyFailed=%t", o.IncludeTasks, o.OnlyFailed)
	return c.exchange(ctx, http.MethodPost, pathOf(connector)+query, nil, nil)
}

// RestartTask restarts one task.
func (c *Client) RestartTask(ctx context.Context, connector string, task int) error {
	return c.exchange(ctx, http.MethodPost, fmt.Sprintf("%s/tasks/%d/restart", pathOf(connector), task), nil, nil)
}

type offsetList struct {
	Offsets []runtime.Offset `json:"offsets"`
}

// Offsets returns a connector's stored offsets. Their numbers are [json.Number]s.
func (c *Client) Offsets(ctx context.Context, connector string) ([]runtime.Offset, error) {
	var list offsetList
	err := c.exchange(ctx, http.MethodGet, pathOf(connector)+"/offsets", nil, &list)
	return list.Offsets, err
}

// AlterOffsets sets or deletes offsets of a stopped connector, and returns the worker's message.
func (c *Client) AlterOffsets(ctx context.Context, connector string, offsets []runtime.Offset) (string, error) {
	var reply struct{ Message string }
	err := c.exchange(ctx, http.MethodPatch, pathOf(connector)+"/offsets", offsetList{offsets}, &reply)
	return reply.Message, err
}

// ResetOffsets deletes all offsets of a stopped connector, and returns the worker's message.
func (c *Client) ResetOffsets(ctx context.Context, connector string) (string, error) {
	var reply struct{ Message string }
	err := c.exchange(ctx, http.MethodDelete, pathOf(connector)+"/offsets", nil, &reply)
	return reply.Message, err
}

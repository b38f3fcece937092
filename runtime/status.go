package runtime

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"strings"

	"github.com/penstock-connect/penstock/runtime/internal/state"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

const olderConfigNotice = wire.NoticePrefix + "this task runs an older config than the stored one, " +
	"which has not been planned into tasks yet: see the connector's status"

// Status returns the state of a connector and its tasks.
func (w *Worker) Status(ctx context.Context, name string) (ConnectorStatus, error) {
	c, connector, err := w.find(ctx, name)
	if err != nil {
		return ConnectorStatus{}, err
	}
	return w.statusOf(c, name, connector), nil
}

// TaskStatus returns the state of one task.
func (w *Worker) TaskStatus(ctx context.Context, name string, task int) (TaskStatus, error) {
	c, job, err := w.findTask(ctx, name, task)
	if err != nil {
		return TaskStatus{}, err
	}
	return TaskStatus{ID: task, State: w.stateOf(c, job)}, nil
}

// Overview returns every connector's config and status, by name.
func (w *Worker) Overview(ctx context.Context) (map[string]Overview, error) {
	c, snapshot, err := w.read(ctx)
	all := map[string]Overview{}
	for _, name := range snapshot.Names() {
		connector, _ := snapshot.Connector(name)
		all[name] = Overview{Info: w.describe(name, connector), Status: w.statusOf(c, name, connector)}
	}
	return all, err
}

func (w *Worker) findTask(ctx context.Context, name string, task int) (*services, wire.Job, error) {
	c, connector, err := w.find(ctx, name)
	job := wire.Job{Connector: name, Task: task}
	if err == nil && (task < 0 || task >= len(connector.Tasks)) {
		err = failure(http.StatusNotFound, "Connector %s has no task %d", name, task)
	}
	return c, job, err
}

func (w *Worker) statusOf(c *services, name string, connector state.Connector) ConnectorStatus {
	status := ConnectorStatus{Name: name, Connector: w.stateOf(c, wire.ConnectorJob(name)), Tasks: []TaskStatus{}, Type: w.typeOf(connector)}
	for task := range connector.Tasks {
		status.Tasks = append(status.Tasks, TaskStatus{ID: task, State: w.stateOf(c, wire.Job{Connector: name, Task: task})})
	}
	return status
}

func (w *Worker) stateOf(c *services, job wire.Job) State {
	status, own := c.statuses.Get(job)
	if status.State == "" || !own && status.WorkerID == w.id {
		// No one has spoken for the job, or an earlier life of this worker has.
		status = wire.Status{State: wire.StateUnassigned, WorkerID: status.WorkerID, Version: status.Version}
	}
	connector, _ := c.configs.Snapshot().Connector(job.Connector)
	if job.IsTask() && connector.TasksConfig != nil && !maps.Equal(connector.TasksConfig, connector.Config) {
		status.Trace = strings.TrimSpace(status.Trace + "\n" + olderConfigNotice)
	}
	if cause := cmp.Or(c.cutOff(), c.statuses.Trouble()); cause != nil && !own {
		stale := fmt.Sprintf("This view is stale: worker %s cannot reach Kafka, and shows what it last read: %v", w.id, cause)
		status.Trace = strings.TrimSpace(stale + "\n" + status.Trace)
	}
	return State{State: string(status.State), WorkerID: status.WorkerID, Trace: status.Trace, Version: status.Version}
}

package runtime

import (
	"context"

	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// Pause asks a connector's tasks to stop polling. They stay open.
func (w *Worker) Pause(ctx context.Context, name string) error {
	return w.setTarget(ctx, name, wire.Paused)
}

// Resume asks a paused or stopped connector to run.
func (w *Worker) Resume(ctx context.Context, name string) error {
	return w.setTarget(ctx, name, wire.Started)
}

func (w *Worker) setTarget(ctx context.Context, name string, target wire.Target) error {
	c, _, err := w.find(ctx, name)
	if err != nil {
		return err
	}
	return publicError(name, c.herder.Append(ctx, wire.ConfigEntry{Kind: wire.KindTarget, Name: name, Target: target}))
}

// Stop closes a connector's tasks and removes them, so that its offsets can be
// changed.
func (w *Worker) Stop(ctx context.Context, name string) error {
	return w.leadExisting(ctx, name,
		wire.ConfigEntry{Kind: wire.KindCommit, Name: name},
		wire.ConfigEntry{Kind: wire.KindTarget, Name: name, Target: wire.Stopped})
}

// RestartConnector restarts the connector itself, and none of its tasks.
func (w *Worker) RestartConnector(ctx context.Context, name string) error {
	c, _, err := w.find(ctx, name)
	if err != nil {
		return err
	}
	return publicError(name, c.herder.Restart(ctx, wire.ConnectorJob(name)))
}

// RestartTask restarts one task.
func (w *Worker) RestartTask(ctx context.Context, name string, task int) error {
	c, job, err := w.findTask(ctx, name, task)
	if err != nil {
		return err
	}
	return publicError(name, c.herder.Restart(ctx, job))
}

// Restart asks the connector's owners to restart what o selects, and returns
// its status with those parts shown as RESTARTING.
func (w *Worker) Restart(ctx context.Context, name string, o RestartOptions) (ConnectorStatus, error) {
	status, err := w.Status(ctx, name)
	if err != nil {
		return status, err
	}
	mark := func(s *State) {
		if !o.OnlyFailed || s.State == string(wire.StateFailed) {
			s.State, s.Trace = string(wire.StateRestarting), ""
		}
	}
	mark(&status.Connector)
	for i := range status.Tasks {
		if o.IncludeTasks {
			mark(&status.Tasks[i].State)
		}
	}
	return status, w.leadExisting(ctx, name,
		wire.ConfigEntry{Kind: wire.KindRestart, Name: name, IncludeTasks: o.IncludeTasks, OnlyFailed: o.OnlyFailed})
}

package herder

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/state"
	"github.com/penstock-connect/penstock/runtime/internal/task"
	"github.com/penstock-connect/penstock/runtime/internal/task/sink"
	"github.com/penstock-connect/penstock/runtime/internal/task/source"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// runTask runs a task until it is stopped or fails. Being fenced is no failure
// while the task is still ours: a former owner's last act can cause it.
func (h *Herder) runTask(ctx context.Context, in *instance) error {
	config := taskConfig(in.connector, in.job)
	var backoff signal.Backoff
	for {
		err := h.runTaskOnce(ctx, in, config)
		switch {
		case ctx.Err() != nil:
			return err
		case errors.Is(err, kafka.ErrFenced):
			in.log.Warn("Another producer fenced this task; starting again if it is still ours")
		case errors.Is(err, connect.ErrRestart):
			in.log.Warn("Starting again from the stored offsets", "cause", in.status.redacted(err))
		default:
			return err
		}
		in.status.forget(mainWork)
		in.status.setState(wire.StateRestarting)
		in.status.setStall(mainWork, err, time.Now())
		backoff.Wait(ctx)
	}
}

// taskConfig lays a task's settings over those that its connector had when it
// planned the task.
func taskConfig(c state.Connector, job wire.Job) map[string]string {
	config := maps.Clone(c.TasksConfig)
	maps.Copy(config, c.Tasks[job.Task])
	config["name"] = job.Connector
	return config
}

func (h *Herder) runTaskOnce(ctx context.Context, in *instance, config map[string]string) error {
	loaded, report := h.load(in, config)
	if loaded == nil {
		return report.Err()
	}
	defer h.stopPlugin(in, loaded)
	var own map[string]string
	if loaded.Plugin.ExactTaskSettings {
		own = h.opts.Loader.Resolve(in.connector.Tasks[in.job.Task])
	}
	opts := task.Options{
		TaskSettings: own,
		ID:           in.job.Task, Spec: loaded, Log: in.log, Clients: h.opts.Clients, Memory: h.opts.Memory, InternalTopics: h.internalTopics(loaded),
		Tap: &h.Tap,
		OnStatus: func(status task.Status) {
			in.status.setStall(mainWork, status.Trouble, status.Since)
			in.status.setState(runningOrPaused(status.Paused))
		},
		OnNotice: func(subject, text string) { in.status.setNotice(mainWork, subject, text) },
		OnTopic: func(topic string) {
			if h.opts.TrackTopics {
				h.opts.Statuses.UseTopic(in.job, topic)
			}
		},
	}
	if loaded.Sink != nil {
		return in.runTask(ctx, sink.New(opts))
	}
	return h.runSource(ctx, in, opts)
}

func (h *Herder) runSource(ctx context.Context, in *instance, opts task.Options) error {
	var sourceOpts source.Options
	if h.opts.ExactlyOnce {
		sourceOpts.TransactionalID = h.transactionalID(in.job)
		sourceOpts.CheckOwner = func(ctx context.Context) error { return h.confirmOwner(ctx, in) }
		if err := in.retry(ctx, mainWork, func() error { return h.fenceEarlierTasks(ctx, in) }); err != nil {
			return err
		}
	}
	var offsets *offsetsView
	err := in.retry(ctx, mainWork, func() (err error) {
		offsets, err = h.openOffsets(ctx, opts.Spec)
		return err
	})
	if offsets != nil {
		defer offsets.Close()
	}
	if err != nil {
		return err
	}
	sourceOpts.Offsets = offsets.stored
	return in.runTask(ctx, h.opts.NewTask(opts, sourceOpts))
}

func (in *instance) runTask(ctx context.Context, t task.Task) error {
	in.setTask(t)
	in.log.Info("Starting")
	return t.Run(ctx)
}

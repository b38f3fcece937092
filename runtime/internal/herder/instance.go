package herder

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/plugin"
	"github.com/penstock-connect/penstock/runtime/internal/reconcile"
	"github.com/penstock-connect/penstock/runtime/internal/spec"
	"github.com/penstock-connect/penstock/runtime/internal/state"
	"github.com/penstock-connect/penstock/runtime/internal/task"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// instance is one run of a job, on a goroutine of its own.
type instance struct {
	progress reconcile.Instance // only the loop uses it

	job       wire.Job
	connector state.Connector // as at the start
	log       *slog.Logger
	status    *jobStatus
	cancel    context.CancelFunc
	gone      chan struct{} // closed once the loop has forgotten it

	controlMu sync.Mutex
	paused    bool
	task      task.Task
}

func (h *Herder) start(job wire.Job, snapshot state.Snapshot) {
	c, _ := snapshot.Connector(job.Connector)
	plugin, _ := h.opts.Loader.Plugins.Connector(c.Config["connector.class"]) // loading reports an unknown class
	ctx, cancel := context.WithCancel(context.Background())
	in := &instance{
		progress: reconcile.Instance{StartMark: snapshot.Mark, Target: c.Target},
		job:      job, connector: c, cancel: cancel, gone: make(chan struct{}), paused: c.Target == wire.Paused,
		log: h.opts.Logger(cmp.Or(plugin.Class, "penstock.herder")).With("connector", job.Connector),
	}
	run := h.runConnector
	if job.IsTask() {
		run, in.log = h.runTask, in.log.With("task", job.Task)
	}
	in.status = newJobStatus(in.log, cmp.Or(plugin.Version, h.opts.Version), func(status wire.Status) { h.opts.Statuses.Claim(job, status) })
	if job.IsTask() && plugin.Deleted != nil {
		h.hosted[job.Connector] = plugin
	}
	if !h.reported[job] {
		in.status.setState(wire.StateUnassigned)
	}
	h.running[job], h.reported[job] = in, true
	freed := h.freeing[job.Connector]
	go func() {
		if freed != nil {
			<-freed // or the plugin could free what this run keeps
		}
		err := run(ctx, in)
		_ = h.call(context.Background(), func() { h.exited(in, err) })
	}()
}

func (h *Herder) exited(in *instance, err error) {
	in.cancel()
	if in.progress.Ending {
		if err != nil && !errors.Is(err, context.Canceled) {
			in.log.Warn("Stopped with an error", "cause", in.status.redacted(err))
		} else {
			in.log.Info("Stopped")
		}
		h.forget(in)
		return
	}
	err = cmp.Or(err, errors.New("it ended without being told to"))
	in.progress.Failed, in.progress.FailMark = true, h.opts.Configs.Snapshot().Mark
	in.log.Error("Failed, and stays so until restarted or reconfigured", "cause", in.status.redacted(err))
	in.status.finish(wire.StateFailed, err)
}

// restart ends an instance whose job stays here.
func (h *Herder) restart(in *instance) {
	// A healthy connector is replaced too fast for the state to mean anything.
	if in.job.IsTask() || in.progress.Failed {
		in.status.finish(wire.StateRestarting, nil)
	}
	h.end(in)
}

func (h *Herder) end(in *instance) {
	in.status.silence()
	in.progress.Ending = true
	in.cancel()
	if in.progress.Failed {
		h.forget(in)
	}
}

func (h *Herder) forget(in *instance) {
	delete(h.running, in.job)
	close(in.gone)
}

func (in *instance) setTarget(target wire.Target) {
	in.progress.Target = target
	in.controlMu.Lock()
	defer in.controlMu.Unlock()
	if in.paused = target == wire.Paused; in.task != nil {
		in.task.SetPaused(in.paused)
	}
}

func (in *instance) setTask(t task.Task) {
	in.controlMu.Lock()
	defer in.controlMu.Unlock()
	in.task = t
	t.SetPaused(in.paused)
}

func (in *instance) currentTask() task.Task {
	in.controlMu.Lock()
	defer in.controlMu.Unlock()
	return in.task
}

// load validates a config, and keeps its secrets out of later reports.
func (h *Herder) load(in *instance, config map[string]string) (*spec.Connector, connect.Report) {
	loaded, report := h.opts.Loader.Load(config)
	if loaded != nil {
		in.status.setRedactor(loaded.Redact)
	}
	return loaded, report
}

// stopPlugin tells a [connect.Stopper] that its job has ended.
func (h *Herder) stopPlugin(in *instance, loaded *spec.Connector) {
	stopper, ok := loaded.Instance().(connect.Stopper)
	if !ok {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), max(loaded.Worker.ShutdownTimeout, plugin.CancelGrace))
	defer cancel()
	if err := plugin.Call(ctx, "Stop", func() error { return stopper.Stop(ctx) }); err != nil {
		in.log.Warn("The connector did not stop cleanly", "cause", in.status.redacted(err))
	}
}

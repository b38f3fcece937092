package herder

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/reconcile"
	"github.com/penstock-connect/penstock/runtime/internal/spec"
	"github.com/penstock-connect/penstock/runtime/internal/state"
	"github.com/penstock-connect/penstock/runtime/internal/store"
	"github.com/penstock-connect/penstock/runtime/internal/task"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// blip is how long a fault may last before it shows in a status.
const blip = 2 * time.Second

// instance is one run of a job, on a goroutine of its own.
type instance struct {
	reconcile.Instance // the loop's alone

	job       wire.Job
	connector state.Connector // as at the start
	version   string
	log       *slog.Logger
	statuses  *store.Statuses
	cancel    context.CancelFunc
	gone      chan struct{} // closed once the loop has forgotten it

	controlMu sync.Mutex
	paused    bool
	task      *task.Task

	reportMu     sync.Mutex
	silenced     bool // an ending instance no longer speaks for its job
	redact       func(string) string
	stalledSince time.Time
}

func (h *Herder) start(job wire.Job, snapshot state.Snapshot) {
	c, _ := snapshot.Connector(job.Connector)
	plugin, _ := h.opts.Catalog.Find(c.Config["connector.class"]) // loading reports an unknown class
	ctx, cancel := context.WithCancel(context.Background())
	in := &instance{
		Instance: reconcile.Instance{StartMark: snapshot.Mark, Target: c.Target},
		job:      job, connector: c, version: cmp.Or(plugin.Version, h.opts.Version),
		log:      h.opts.Logger(cmp.Or(plugin.Class, "penstock.herder")).With("connector", job.Connector),
		statuses: h.opts.Statuses, cancel: cancel, gone: make(chan struct{}),
		paused: c.Target == wire.Paused, redact: func(text string) string { return text },
	}
	run := h.runConnector
	if job.IsTask() {
		run, in.log = h.runTask, in.log.With("task", job.Task)
	}
	if job.IsTask() && plugin.Deleted != nil {
		h.hosted[job.Connector] = plugin
	}
	if !h.reported[job] {
		in.report(wire.StateUnassigned, nil, time.Time{})
	}
	h.running[job], h.reported[job] = in, true
	go func() {
		err := run(ctx, in)
		_ = h.call(context.Background(), func() { h.exited(in, err) })
	}()
}

func (h *Herder) exited(in *instance, err error) {
	in.cancel()
	if in.Ending {
		if err != nil && !errors.Is(err, context.Canceled) {
			in.log.Warn("Stopped with an error", "cause", in.redact(err.Error()))
		} else {
			in.log.Info("Stopped")
		}
		h.forget(in)
		return
	}
	err = cmp.Or(err, errors.New("it ended without being told to"))
	in.Failed, in.FailMark = true, h.opts.Configs.Snapshot().Mark
	in.log.Error("Failed, and stays so until restarted or reconfigured", "cause", in.redact(err.Error()))
	in.report(wire.StateFailed, err, time.Time{})
}

// restart ends an instance whose job stays here.
func (h *Herder) restart(in *instance) {
	// A healthy connector is replaced too fast for the state to mean anything.
	if in.job.IsTask() || in.Failed {
		in.reportLast(wire.StateRestarting)
	}
	h.end(in)
}

func (h *Herder) end(in *instance) {
	in.reportMu.Lock()
	in.silenced = true
	in.reportMu.Unlock()
	in.Ending = true
	in.cancel()
	if in.Failed {
		h.forget(in)
	}
}

func (h *Herder) forget(in *instance) {
	delete(h.running, in.job)
	close(in.gone)
}

// report sets the job's status. With a since, cause is a passing one.
func (in *instance) report(state wire.State, cause error, since time.Time) {
	in.reportMu.Lock()
	defer in.reportMu.Unlock()
	if in.silenced {
		return
	}
	status := wire.Status{State: state, Version: in.version}
	in.stalledSince = time.Time{}
	if cause != nil && since.IsZero() {
		status.Trace = in.redact(cause.Error())
	} else if cause != nil {
		status.Trace, in.stalledSince = in.redact(stalled(since, cause)), since
	}
	in.statuses.Claim(in.job, status)
}

func (in *instance) reportLast(state wire.State) {
	in.reportMu.Lock()
	defer in.reportMu.Unlock()
	in.silenced, in.stalledSince = true, time.Time{}
	in.statuses.Claim(in.job, wire.Status{State: state, Version: in.version})
}

func (in *instance) setTarget(target wire.Target) {
	in.Target = target
	in.controlMu.Lock()
	defer in.controlMu.Unlock()
	if in.paused = target == wire.Paused; in.task != nil {
		in.task.SetPaused(in.paused)
	}
}

func (in *instance) setTask(t *task.Task) {
	in.controlMu.Lock()
	defer in.controlMu.Unlock()
	in.task = t
	t.SetPaused(in.paused)
}

func (in *instance) currentTask() *task.Task {
	in.controlMu.Lock()
	defer in.controlMu.Unlock()
	return in.task
}

// load validates a config, and keeps its secrets out of later reports.
func (h *Herder) load(in *instance, config map[string]string) (*spec.Connector, error) {
	loaded, report := h.opts.Catalog.Load(config)
	if loaded == nil {
		return nil, report.Err()
	}
	in.reportMu.Lock()
	in.redact = loaded.Redact
	in.reportMu.Unlock()
	if !in.job.IsTask() {
		for _, warning := range report.Warnings {
			in.log.Warn(warning)
		}
	}
	return loaded, nil
}

// retry repeats a step for as long as its fault is a passing one. The job's
// status has the cause meanwhile, under the given state.
func (in *instance) retry(ctx context.Context, state wire.State, step func() error) error {
	var backoff signal.Backoff
	var shown string
	for since := time.Now(); ; {
		err := step()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if !connect.IsRetriable(err) {
			if err == nil && shown != "" {
				in.report(state, nil, time.Time{})
			}
			return err
		}
		if time.Since(since) >= blip && err.Error() != shown {
			shown = err.Error()
			in.log.Warn("Cannot progress; retrying", "cause", in.redact(shown))
			in.report(state, err, since)
		}
		backoff.Wait(ctx)
	}
}

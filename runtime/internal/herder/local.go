package herder

import (
	"context"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/member"
	"github.com/penstock-connect/penstock/runtime/internal/task"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// LocalJob is a job that this worker answers for.
type LocalJob struct {
	Job wire.Job
	// StalledSince is zero unless a retriable fault holds the job up.
	StalledSince time.Time
	// Task is nil for a connector, and for a task that has not started.
	Task task.Task
	// TasksMark is that of the task configs with which it started.
	TasksMark int64
}

// LocalJobs lists what runs here, and what did until Kafka was lost.
func (h *Herder) LocalJobs(ctx context.Context) (jobs []LocalJob, err error) {
	err = h.call(ctx, func() {
		view := h.Member.View()
		for job := range h.reported {
			local := LocalJob{Job: job, StalledSince: view.LostAt}
			if in := h.running[job]; in != nil {
				local.Task, local.TasksMark = in.currentTask(), in.connector.TasksMark
				if view.Lost == nil {
					local.StalledSince = in.status.stalledSince()
				}
			}
			jobs = append(jobs, local)
		}
		for job := range h.suspended {
			jobs = append(jobs, LocalJob{Job: job, StalledSince: view.LostAt})
		}
	})
	return jobs, err
}

// Backlogs has what was last measured for each task that this worker answers
// for and that is not open.
func (h *Herder) Backlogs(ctx context.Context) (map[wire.Job]connect.Measurer, error) {
	backlogs := map[wire.Job]connect.Measurer{}
	err := h.call(ctx, func() {
		for job, b := range h.backlogs {
			backlogs[job] = b
		}
	})
	return backlogs, err
}

// Restart replaces a job's instance if it runs here, and returns once the old
// one has stopped. Otherwise an [ElsewhereError] names the next worker to ask:
// the leader, who alone knows the owner.
func (h *Herder) Restart(ctx context.Context, job wire.Job) error {
	view, err := h.awaitView(ctx, func(v member.View) bool {
		settled := v.LeaderURL != "" && v.ConfigMark >= h.opts.Configs.Snapshot().JobsMark
		return settled && (v.Owned[job] || !v.Leader || v.Owners[job] != "" && v.Owners[job] != h.opts.URL)
	})
	switch {
	case err != nil:
		return err
	case !view.Owned[job] && view.Leader:
		return &ElsewhereError{URL: view.Owners[job], Role: "owner"}
	case !view.Owned[job]:
		return &ElsewhereError{URL: view.LeaderURL, Role: "leader"}
	}
	var old *instance
	err = h.call(ctx, func() {
		if old = h.running[job]; old != nil && !old.progress.Ending {
			h.restart(old)
		}
	})
	if err != nil || old == nil {
		return err
	}
	select {
	case <-old.gone:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

package herder

import (
	"context"
	"time"

	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/member"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// doLeaderDuties does what the leader does unasked: it keeps a session key in
// the config topic, and after each round sets right the statuses no one owns.
func (h *Herder) doLeaderDuties(ctx context.Context) {
	var done member.View
	var backoff signal.Backoff
	for ctx.Err() == nil {
		changed := h.Member.Changed.Next()
		view := h.Member.View()
		if view.Leader && view.Rounds != done.Rounds {
			h.correctStatuses(view)
			done.Rounds = view.Rounds
		}
		// Taking a turn in a new term also fences the old leader without delay.
		if view.Leader && (view.Term != done.Term || h.opts.Signing.isDue(h.opts.Configs.Snapshot().SessionKey, time.Now())) {
			if err := h.Lead(ctx, h.renewSessionKey); err != nil {
				if backoff.Wait(ctx) {
					h.log.Warn("Could not take up the leader's duties; trying again", "cause", err)
				}
				continue
			}
			done.Term, backoff = view.Term, signal.Backoff{}
		}
		if view.Leader && h.opts.Dedicated && h.opts.ExactlyOnce {
			if err := h.fenceUnasked(ctx, view); err != nil && ctx.Err() == nil {
				h.log.Warn("Could not fence earlier tasks; trying again", "cause", err)
			}
		}
		// Each heartbeat is a change, so the key's age needs no timer.
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (h *Herder) renewSessionKey(ctx context.Context, turn *Turn) error {
	if !h.opts.Signing.isDue(turn.Snapshot.SessionKey, time.Now()) {
		return nil
	}
	return turn.Append(ctx, wire.ConfigEntry{Kind: wire.KindSessionKey, SessionKey: h.opts.Signing.newKey(time.Now())})
}

// correctStatuses deletes the statuses of jobs that are gone, and takes back
// what a departed worker said of jobs that nobody runs.
func (h *Herder) correctStatuses(view member.View) {
	snapshot := h.opts.Configs.Snapshot()
	for _, job := range h.opts.Statuses.Jobs() {
		status, _ := h.opts.Statuses.Get(job)
		switch {
		case status.State == "" || view.Owners[job] != "":
		case !snapshot.Has(job):
			h.opts.Statuses.Put(job, wire.Status{})
		case status.State != wire.StateUnassigned:
			h.opts.Statuses.Put(job, wire.Status{State: wire.StateUnassigned, WorkerID: status.WorkerID, Version: status.Version})
		}
	}
}

// Package herder is a worker's control loop. It starts and stops connectors
// and tasks to match the config topic and the group's assignment, reports their
// status, and makes the writes that only the leader may make.
package herder

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/catalog"
	"github.com/penstock-connect/penstock/runtime/internal/member"
	"github.com/penstock-connect/penstock/runtime/internal/reconcile"
	"github.com/penstock-connect/penstock/runtime/internal/spec"
	"github.com/penstock-connect/penstock/runtime/internal/state"
	"github.com/penstock-connect/penstock/runtime/internal/store"
	"github.com/penstock-connect/penstock/runtime/internal/task"
	"github.com/penstock-connect/penstock/runtime/internal/task/source"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// Options is what a Herder works with.
type Options struct {
	Group   member.Settings
	Signing Signing
	// URL is this worker's advertised address.
	URL string
	// ExactlyOnce runs tasks in transactions. FencedLeader does so for the
	// leader's writes, which a cluster turns on first.
	ExactlyOnce, FencedLeader bool
	TrackTopics               bool
	// Dedicated is for a flow of a dedicated MirrorMaker, whose workers need not
	// reach each other: the leader runs every connector, and so plans for itself,
	// and it fences earlier tasks unasked.
	Dedicated bool
	// OnJoinFault is [member.Options.OnJoinFault].
	OnJoinFault func(context.Context, error)
	// Version stands in for a plugin that has none.
	Version string

	Loader      *spec.Loader
	Client      *cluster.Client
	Clients     *cluster.Pool
	Coordinator member.Coordinator

	Configs Configs
	// ConfigChanged is notified of each record that Configs reads.
	ConfigChanged   *signal.Change
	NewLeaderWriter func(context.Context) (LeaderWriter, error)

	Offsets        *store.Offsets
	Statuses       Statuses
	OffsetsTopic   store.Topic
	InternalTopics []string
	// Servers is the worker's bootstrap.servers.
	Servers []string
	Memory  *task.MemoryBudget
	// NewTask makes a task that has not started. Only tests set it.
	NewTask func(task.Options, source.Options) task.Task
	Peers   *http.Client
	Logger  func(name string) *slog.Logger
}

// Herder runs one worker's share of the cluster's jobs.
type Herder struct {
	// Tap shows the records of the tasks that run here.
	Tap task.Tap

	// Member is this worker's place in the group.
	Member *member.Member

	opts   Options
	log    *slog.Logger
	calls  chan func()
	ended  chan struct{}
	leader leadership
	// background has the goroutines that Run waits for, beside the instances.
	background sync.WaitGroup

	// Only the loop touches these.
	running   map[wire.Job]*instance
	progress  map[wire.Job]reconcile.Instance // kept only to be reused, since each heartbeat reconciles
	reported  map[wire.Job]bool               // jobs whose status this worker has claimed
	suspended map[wire.Job]bool               // jobs given up with the lease
	hosted    map[string]connect.Plugin       // by connector, of the tasks that have run here
	freeing   map[string]chan struct{}        // by connector; closed once Plugin.Deleted has returned or timed out
	backlogs  map[wire.Job]*backlog
	quiet     []chan struct{} // to close once no instance is ending
	draining  bool
}

// New returns a herder that is not running yet.
func New(opts Options) *Herder {
	if opts.NewTask == nil {
		opts.NewTask = func(o task.Options, s source.Options) task.Task { return source.New(o, s) }
	}
	h := &Herder{
		opts: opts, log: opts.Logger("penstock.herder"),
		calls: make(chan func()), ended: make(chan struct{}),
		leader:  leadership{turn: make(chan struct{}, 1)},
		running: map[wire.Job]*instance{}, progress: map[wire.Job]reconcile.Instance{}, reported: map[wire.Job]bool{}, suspended: map[wire.Job]bool{},
		hosted: map[string]connect.Plugin{}, freeing: map[string]chan struct{}{}, backlogs: map[wire.Job]*backlog{},
	}
	h.Member = member.New(member.Options{
		Settings: opts.Group, URL: opts.URL, Coordinator: opts.Coordinator, Topics: opts.InternalTopics,
		Configs: opts.Configs, ConfigChanged: opts.ConfigChanged,
		Log: opts.Logger("penstock.group"), AwaitStopped: h.awaitStopped,
		LeaderRunsConnectors: opts.Dedicated, OnJoinFault: opts.OnJoinFault,
		Classes: opts.Loader.Plugins.Classes(),
		CanRun: func(config map[string]string, classes []string) bool {
			return len(catalog.Missing(config, classes)) == 0
		},
	})
	return h
}

// Run joins the group and runs its jobs. When ctx ends it stops them, and
// leaves the group only then, so that their next owners find their offsets.
func (h *Herder) Run(ctx context.Context) error {
	inGroup, leave := context.WithCancel(context.WithoutCancel(ctx))
	stopping, stop := context.WithCancel(ctx)
	defer stop()
	h.opts.Statuses.Disown()
	var joinErr error
	h.background.Go(func() {
		defer stop()
		joinErr = h.Member.Run(inGroup)
	})
	h.background.Go(func() { h.doLeaderDuties(inGroup) })
	h.background.Go(func() { h.watchBacklogs(stopping) })
	h.opts.Statuses.OnTopicsReset(func(connector string) {
		_ = h.call(inGroup, func() { h.forgetTopics(connector) })
	})

	h.loop(stopping)

	flush, cancel := context.WithTimeout(inGroup, h.opts.Group.SyncTimeout)
	defer cancel()
	if h.Member.View().Lost == nil && h.opts.Statuses.Flush(flush) != nil {
		h.log.Warn("Could not write the last statuses")
	}
	leave()
	h.background.Wait()
	h.leader.close()
	return joinErr
}

// loop owns the running instances. It never waits for the network, nor for a
// plugin call that may block.
func (h *Herder) loop(ctx context.Context) {
	defer close(h.ended)
	stop := ctx.Done()
	for {
		configChanged, groupChanged := h.opts.ConfigChanged.Next(), h.Member.Changed.Next()
		h.reconcile()
		if h.draining && len(h.running) == 0 {
			return
		}
		select {
		case <-configChanged:
		case <-groupChanged:
		case call := <-h.calls:
			call()
		case <-stop:
			h.draining, stop = true, nil
		}
	}
}

// call runs f on the loop and waits for it.
func (h *Herder) call(ctx context.Context, f func()) error {
	done := make(chan struct{})
	select {
	case h.calls <- func() { f(); close(done) }:
		<-done
		return nil
	case <-h.ended:
		return errShuttingDown
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (h *Herder) awaitStopped(ctx context.Context) error {
	quiet := make(chan struct{})
	if err := h.call(ctx, func() { h.quiet = append(h.quiet, quiet) }); err != nil {
		return err
	}
	select {
	case <-quiet:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (h *Herder) reconcile() {
	view, snapshot := h.Member.View(), h.opts.Configs.Snapshot()
	h.opts.Statuses.SetGeneration(view.Generation)
	if h.draining {
		view.Owned = nil
	}
	assignment := reconcile.Assignment{Owned: view.Owned, ConfigMark: view.ConfigMark}
	// Ending a failed instance frees its job at once, so look again.
	for again := true; again; {
		clear(h.progress)
		for job, in := range h.running {
			h.progress[job] = in.progress
		}
		actions := reconcile.Diff(snapshot, assignment, h.progress)
		for _, action := range actions {
			h.carryOut(action, snapshot, view)
		}
		again = len(actions) > 0
	}
	h.releaseStatuses(snapshot, view)
	for _, in := range h.running {
		if in.progress.Ending {
			return
		}
	}
	h.tellOfDeleted(snapshot)
	for _, quiet := range h.quiet {
		close(quiet)
	}
	h.quiet = nil
}

func (h *Herder) carryOut(action reconcile.Action, snapshot state.Snapshot, view member.View) {
	in := h.running[action.Job]
	switch action.Verb {
	case reconcile.Start:
		h.start(action.Job, snapshot)
	case reconcile.Restart:
		h.restart(in)
	case reconcile.Stop:
		h.end(in)
		if view.Lost != nil {
			h.opts.Statuses.Claim(in.job, withoutOwner(view))
		}
	case reconcile.Pause:
		in.setTarget(wire.Paused)
	case reconcile.Resume:
		in.setTarget(wire.Started)
	}
}

// releaseStatuses gives up the status of each job that has left this worker.
func (h *Herder) releaseStatuses(snapshot state.Snapshot, view member.View) {
	if view.Lost == nil {
		clear(h.suspended)
	}
	for job := range h.reported {
		if h.running[job] != nil || view.Owned[job] && reconcile.Wanted(snapshot, job) {
			continue
		}
		delete(h.reported, job)
		if !snapshot.Has(job) {
			h.opts.Statuses.Release(job, wire.Status{})
			continue
		}
		h.opts.Statuses.Release(job, withoutOwner(view))
		if view.Lost != nil {
			h.suspended[job] = true
		}
	}
}

func withoutOwner(view member.View) wire.Status {
	status := wire.Status{State: wire.StateUnassigned}
	if view.Lost != nil {
		status.Trace = stalledTrace(view.LostAt, fmt.Errorf("this worker cannot reach Kafka, and has stopped its work until it can: %w", view.Lost))
	}
	return status
}

func (h *Herder) forgetTopics(connector string) {
	for job, in := range h.running {
		if t := in.currentTask(); t != nil && job.Connector == connector {
			t.ForgetTopics()
		}
	}
}

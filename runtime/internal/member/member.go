// Package member keeps a worker in its Connect group: it joins, leads rounds
// when chosen, sends heartbeats, and tells the worker what it owns.
//
// Ownership is a lease. It lasts for the session timeout from the last request
// that the coordinator answered; past that, the coordinator may have given the
// jobs away, so the member gives them up too.
package member

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/group"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/assign"
	"github.com/penstock-connect/penstock/runtime/internal/state"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// Settings are a worker's group settings.
type Settings struct {
	GroupID, ClientID string
	Protocols         []wire.Protocol

	SessionTimeout, HeartbeatInterval, RebalanceTimeout time.Duration
	// SyncTimeout bounds catching up with the config topic in a round.
	SyncTimeout time.Duration
	// MaxDelay is how long a departed worker's jobs wait for it.
	MaxDelay time.Duration
}

// Configs is the config topic.
type Configs interface {
	Snapshot() state.Snapshot
	CatchUp(context.Context) error
}

// Options is what a Member works with.
type Options struct {
	Settings
	URL         string
	Coordinator Coordinator
	Configs     Configs
	// ConfigChanged is notified of each record that Configs reads.
	ConfigChanged *signal.Change
	Log           *slog.Logger
	// Topics are the internal topics, which all workers of a group must share.
	Topics []string
	// Classes are this worker's plugins. CanRun reports whether a worker with such
	// a list has all that a config names.
	Classes []string
	CanRun  func(config map[string]string, classes []string) bool
	// LeaderRunsConnectors shares only the tasks among the workers.
	LeaderRunsConnectors bool
	// OnJoinFault, if set, is given each fault that would end Run. The member tries
	// again when it returns.
	OnJoinFault func(context.Context, error)
	// AwaitStopped returns once all that the View and the config have revoked
	// or replaced has stopped.
	AwaitStopped func(context.Context) error
}

// View is the member's place in the group. Its maps are never changed.
type View struct {
	// Rounds counts the rebalances that this member has completed.
	Rounds     int
	Generation int32
	// LeaderURL is empty while the member is not in the group.
	LeaderURL string
	Leader    bool
	// Term changes whenever this member becomes the leader.
	Term int
	// ConfigMark is how far every member had acted on the config in this round.
	ConfigMark  int64
	Owned       map[wire.Job]bool
	Rebalancing bool
	// Owners has the URL of each job's owner, revoked jobs included. Only the
	// leader knows it.
	Owners map[wire.Job]string
	// Unowned lists the jobs that no member was given. Only the leader knows it.
	Unowned []wire.Job
	// Peers are the workers that share the jobs. Only the leader knows them.
	Peers []Peer
	// Lost is why the member gave up its lease, at LostAt. The next round clears it.
	Lost   error
	LostAt time.Time
}

// Member is one worker's membership.
type Member struct {
	// Changed is notified when the View changes, and of each heartbeat.
	Changed signal.Change

	opts         Options
	mark         string // starts the IDs of the members that work is shared with
	heartbeatNow signal.Wakeup
	id           atomic.Pointer[string]

	// Only Run uses these.
	session  Session
	memory   assign.Memory
	ledOn    int64     // the config mark of the last round led
	rejoinAt time.Time // when held jobs are due

	mu        sync.Mutex
	view      View
	contact   time.Time // when the last answered request was sent
	confirmed time.Time // the same, for a heartbeat with no rebalance under way
}

// New returns a member that has not joined yet.
func New(opts Options) *Member {
	return &Member{opts: opts, mark: markFor(opts.Topics), heartbeatNow: signal.NewWakeup()}
}

// View returns the member's place in the group. A process that was frozen past
// its lease leads nothing, even before it has noticed.
func (m *Member) View() View {
	m.mu.Lock()
	defer m.mu.Unlock()
	view := m.view
	if time.Since(m.contact) >= m.opts.SessionTimeout {
		view.Leader, view.LeaderURL = false, ""
	}
	return view
}

// Confirm returns once the coordinator has vouched for the member's generation
// after the call began, and with it for all that the View then says.
func (m *Member) Confirm(ctx context.Context) error {
	asked := time.Now()
	m.heartbeatNow.Notify()
	err := m.Changed.Await(ctx, func() bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		return !m.confirmed.Before(asked)
	})
	if err != nil {
		return connect.Retriable(fmt.Errorf("the coordinator of group %s has not confirmed this worker: %w", m.opts.GroupID, err))
	}
	return nil
}

// Run keeps the member in the group until ctx ends, then leaves. Its error is a
// fault that needs a person, met before the first round was done.
func (m *Member) Run(ctx context.Context) error {
	idPrefix := m.mark
	if name, lock, err := lockAddress(m.opts.GroupID, m.opts.URL); err == nil {
		defer lock.Close()
		idPrefix += "-" + name
		m.removePredecessors(ctx, idPrefix)
	}
	m.session = m.opts.Coordinator.NewSession(group.Options{
		ProtocolType: wire.ProtocolType, ClientID: markedClientID(idPrefix, m.opts.ClientID),
		SessionTimeout: m.opts.SessionTimeout, RebalanceTimeout: m.opts.RebalanceTimeout,
	})
	defer m.leave(ctx)
	var backoff signal.Backoff
	for ctx.Err() == nil {
		rounds := m.View().Rounds
		err := m.withLease(ctx, m.generation)
		if m.View().Rounds > rounds {
			backoff.Reset()
		}
		switch {
		case err == nil || ctx.Err() != nil || errors.Is(err, kafka.ErrRebalancing):
			continue
		case errors.Is(err, kafka.ErrEvicted) || m.leaseLeft() <= 0:
			m.giveUp(ctx, err)
		}
		if m.View().Rounds == 0 && !connect.IsRetriable(err) && !errors.Is(err, kafka.ErrEvicted) {
			if err = fmt.Errorf("cannot join group %s: %w", m.opts.GroupID, err); m.opts.OnJoinFault == nil {
				return err
			}
			m.opts.OnJoinFault(ctx, err)
			continue
		}
		m.opts.Log.Warn("Could not join the group; trying again", "group", m.opts.GroupID, "cause", err)
		_ = m.withLease(ctx, func(ctx context.Context) error { backoff.Wait(ctx); return nil })
	}
	return nil
}

// generation takes part in one round and stays in it until another is due.
func (m *Member) generation(ctx context.Context) error {
	m.update(func(v *View) { v.Rebalancing = true })
	// To join is to say "I have acted on the config up to here, and no longer
	// run what was revoked or replaced". Others then start the successors.
	var actedOn int64
	prepare := func(ctx context.Context) {
		_ = m.catchUp(ctx) // the leader sees how far this member has read
		actedOn = m.opts.Configs.Snapshot().Mark
		_ = m.opts.AwaitStopped(ctx)
	}
	if view := m.View(); view.Rounds == 0 || view.Lost != nil {
		prepare(ctx)
	} else if err := m.heartbeatDuring(ctx, prepare, true); err != nil {
		return err
	}
	if revoked, err := m.round(ctx, actedOn); err != nil || revoked {
		return err
	}
	return m.heartbeatDuring(ctx, m.awaitNewJobs, false)
}

func (m *Member) catchUp(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, m.opts.SyncTimeout)
	defer cancel()
	return m.opts.Configs.CatchUp(ctx)
}

// awaitNewJobs returns when there is something new to assign.
func (m *Member) awaitNewJobs(ctx context.Context) {
	if !m.rejoinAt.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, m.rejoinAt)
		defer cancel()
	}
	decidedOn := m.View().ConfigMark
	_ = m.opts.ConfigChanged.Await(ctx, func() bool {
		snapshot := m.opts.Configs.Snapshot()
		return snapshot.JobsMark > decidedOn || m.ownsChangedClass(snapshot, decidedOn)
	})
}

// giveUp drops the lease, and waits for the worker to stop its jobs.
func (m *Member) giveUp(ctx context.Context, cause error) {
	if view := m.View(); view.Lost != nil || view.Rounds == 0 {
		return
	}
	m.opts.Log.Warn("Lost the group; stopping all work until this worker is back in it", "group", m.opts.GroupID, "cause", cause)
	m.memory = assign.Memory{}
	m.update(func(v *View) {
		*v = View{Rounds: v.Rounds, Generation: v.Generation, Term: v.Term, Rebalancing: true, Lost: cause, LostAt: time.Now()}
	})
	_ = m.opts.AwaitStopped(ctx)
}

func (m *Member) leave(ctx context.Context) {
	m.update(func(v *View) { v.Leader, v.LeaderURL = false, "" })
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), m.opts.SyncTimeout)
	defer cancel()
	if err := m.session.Leave(ctx); err != nil {
		m.opts.Log.Warn("Could not leave the group; its jobs move when the session expires", "cause", err)
	}
}

func (m *Member) update(change func(*View)) {
	m.mu.Lock()
	change(&m.view)
	m.mu.Unlock()
	m.Changed.Notify()
}

func (m *Member) ownedJobs() []wire.Job { return slices.Collect(maps.Keys(m.View().Owned)) }

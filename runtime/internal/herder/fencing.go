package herder

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/runtime/internal/member"
	"github.com/penstock-connect/penstock/runtime/internal/state"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// parallelFences bounds the producers being fenced at once.
const parallelFences = 16

// Fence makes sure, on the leader, that no earlier task of a connector can
// still write.
func (h *Herder) Fence(ctx context.Context, name string) error {
	return h.Lead(ctx, func(ctx context.Context, turn *Turn) error { return h.fence(ctx, turn, name) })
}

func (h *Herder) fence(ctx context.Context, turn *Turn, name string) error {
	c, exists := turn.Snapshot.Connector(name)
	if !exists {
		return ErrNotFound
	}
	if !c.NeedsFencing() {
		return nil
	}
	// A lone task fences the task before it by itself, having the same transactional ID.
	if c.FencedCount > 1 || c.FencedCount == 1 && len(c.Tasks) != 1 {
		if err := h.fenceProducers(ctx, name, c); err != nil {
			return err
		}
	}
	return turn.Append(ctx, wire.ConfigEntry{Kind: wire.KindTaskCount, Name: name, Count: len(c.Tasks)})
}

func (h *Herder) fenceProducers(ctx context.Context, name string, c state.Connector) error {
	loaded, report := h.loadForOffsets(c.Config)
	if loaded == nil {
		return report.Err()
	}
	client, release, err := h.opts.Clients.Get(&loaded.Producer.Connection, h.log)
	if err != nil {
		return err
	}
	defer release()
	fences, ctx := errgroup.WithContext(ctx)
	fences.SetLimit(parallelFences)
	for task := range c.FencedCount {
		fences.Go(func() error {
			return producer.Fence(ctx, client, h.transactionalID(wire.Job{Connector: name, Task: task}))
		})
	}
	return fences.Wait()
}

func (h *Herder) transactionalID(job wire.Job) string {
	return h.opts.Group.GroupID + "-" + job.String()
}

// fenceEarlierTasks has the leader fence the producers of the connector's
// earlier tasks, whose source partitions may now be this task's.
func (h *Herder) fenceEarlierTasks(ctx context.Context, in *instance) error {
	name := in.job.Connector
	if c, _ := h.opts.Configs.Snapshot().Connector(name); c.NeedsFencing() {
		err := h.Fence(ctx, name)
		if elsewhere, ok := errors.AsType[*ElsewhereError](err); ok && h.opts.Dedicated {
			err = h.awaitFenced(ctx, name)
		} else if ok {
			err = h.sendFence(ctx, elsewhere.URL, name)
		}
		if err != nil {
			return connect.Retriable(fmt.Errorf("cannot fence earlier tasks: %w", err))
		}
	}
	return h.confirmOwner(ctx, in)
}

// awaitFenced waits for the leader's fenceUnasked.
func (h *Herder) awaitFenced(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if h.opts.ConfigChanged.Await(ctx, func() bool { c, _ := h.opts.Configs.Snapshot().Connector(name); return !c.NeedsFencing() }) != nil {
		return errors.New("the leader has not done so yet, and its log says why")
	}
	return nil
}

// fenceUnasked fences for each connector whose earlier tasks every worker has
// had the time to stop.
func (h *Herder) fenceUnasked(ctx context.Context, view member.View) error {
	var faults []error
	snapshot := h.opts.Configs.Snapshot()
	for _, name := range snapshot.Names() {
		if c, _ := snapshot.Connector(name); c.NeedsFencing() && len(c.Tasks) > 0 && c.TasksMark <= view.ConfigMark {
			faults = append(faults, h.Fence(ctx, name))
		}
	}
	return errors.Join(faults...)
}

// confirmOwner checks with Kafka that the task is current and still ours. If it
// is not, the loop is about to stop it, so it has only to wait.
func (h *Herder) confirmOwner(ctx context.Context, in *instance) error {
	ctx, cancel := context.WithTimeout(ctx, h.opts.Group.SessionTimeout)
	defer cancel()
	if err := h.Member.Confirm(ctx); err != nil {
		return err
	}
	if err := h.opts.Configs.CatchUp(ctx); err != nil {
		return connect.Retriable(err)
	}
	c, _ := h.opts.Configs.Snapshot().Connector(in.job.Connector)
	if c.TasksMark != in.connector.TasksMark || c.NeedsFencing() || !h.Member.View().Owned[in.job] {
		return connect.Retriable(errors.New("the task has been replaced or moved"))
	}
	return nil
}

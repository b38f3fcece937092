package herder

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/runtime/internal/catalog"
	"github.com/penstock-connect/penstock/runtime/internal/plugin"
	"github.com/penstock-connect/penstock/runtime/internal/spec"
	"github.com/penstock-connect/penstock/runtime/internal/store"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// offsetsView is an open view of one connector's offsets.
type offsetsView struct {
	stored  *store.ConnectorOffsets
	release func() // nil unless the connector has its own topic
}

// Close releases the connector's own topic, if it has one.
func (o *offsetsView) Close() {
	o.stored.Close()
	if o.release != nil {
		o.release()
	}
}

// loadForOffsets loads a config to manage its offsets and producers. The leader
// does that even for a connector whose classes only other workers have.
func (h *Herder) loadForOffsets(config map[string]string) (*spec.Connector, connect.Report) {
	if len(catalog.Missing(config, h.opts.Loader.Plugins.Classes())) > 0 {
		return h.opts.Loader.LoadCommon(config)
	}
	return h.opts.Loader.Load(config)
}

// ownOffsetsTopic names the connector's own offset topic, or returns "". A
// transaction cannot span clusters, so under exactly-once a connector that
// writes to another cluster keeps its offsets there.
func (h *Herder) ownOffsetsTopic(ctx context.Context, loaded *spec.Connector) (string, error) {
	workers, own := h.opts.OffsetsTopic.Spec.Name, loaded.Source.OffsetsTopic
	if own == "" && h.opts.ExactlyOnce {
		own = workers
	}
	if own != workers {
		return own, nil
	}
	// The worker's topic must not be its own fallback: a late copy would overwrite
	// a newer offset.
	if same, err := h.writesToWorkersCluster(ctx, loaded); same || err != nil {
		return "", err
	}
	return own, nil
}

func (h *Herder) writesToWorkersCluster(ctx context.Context, loaded *spec.Connector) (bool, error) {
	if slices.Equal(loaded.Producer.Connection.Servers, h.opts.Servers) {
		return true, nil // and offsets can be listed with Kafka down
	}
	client, release, err := h.opts.Clients.Get(&loaded.Producer.Connection, h.log)
	if err != nil {
		return false, err
	}
	defer release()
	same, err := cluster.Same(ctx, h.opts.Client, client)
	if err != nil {
		return false, fmt.Errorf("comparing the producer's cluster with the worker's: %w", err)
	}
	return same, nil
}

func (h *Herder) internalTopics(loaded *spec.Connector) []string {
	if loaded.Source.OffsetsTopic == "" {
		return h.opts.InternalTopics
	}
	return append(slices.Clone(h.opts.InternalTopics), loaded.Source.OffsetsTopic)
}

func (h *Herder) workersOffsets(connector string) *offsetsView {
	return &offsetsView{stored: h.opts.Offsets.For(connector, nil)}
}

func (h *Herder) openOffsets(ctx context.Context, loaded *spec.Connector) (*offsetsView, error) {
	name, err := h.ownOffsetsTopic(ctx, loaded)
	if err != nil {
		return nil, err
	}
	if name == "" {
		return h.workersOffsets(loaded.Name), nil
	}
	topic := h.opts.OffsetsTopic
	topic.Spec.Name, topic.Setting = name, "offsets.storage.topic"
	client, release, err := h.opts.Clients.Get(&loaded.Producer.Connection, h.log)
	if err != nil {
		return nil, err
	}
	if _, err := topic.Ensure(ctx, client, h.log); err != nil {
		release()
		return nil, err
	}
	own := store.NewOffsets(store.Cluster{Client: client, Producer: loaded.Producer, Log: h.log}, topic.Spec.Name)
	following, stop := context.WithCancel(context.WithoutCancel(ctx))
	var follower sync.WaitGroup
	follower.Go(func() { own.Run(following) })
	return &offsetsView{h.opts.Offsets.For(loaded.Name, own), func() { stop(); follower.Wait(); release() }}, nil
}

type offsetReaderFunc func(context.Context, ...connect.Fields) ([]connect.Fields, error)

func (f offsetReaderFunc) Read(ctx context.Context, partitions ...connect.Fields) ([]connect.Fields, error) {
	return f(ctx, partitions...)
}

// offsetsOnDemand is for connectors, which seldom read offsets.
func (h *Herder) offsetsOnDemand(loaded *spec.Connector) connect.OffsetReader {
	return offsetReaderFunc(func(ctx context.Context, partitions ...connect.Fields) ([]connect.Fields, error) {
		offsets, err := h.openOffsets(ctx, loaded)
		if err != nil {
			return nil, err
		}
		defer offsets.Close()
		return offsets.stored.Read(ctx, partitions...)
	})
}

// ListOffsets returns a connector's stored offsets. With Kafka down, those in
// the worker's topic are answered from memory.
func (h *Herder) ListOffsets(ctx context.Context, name string, config map[string]string) ([]connect.OffsetChange, error) {
	// A connector that cannot be loaded still has offsets to show.
	offsets := h.workersOffsets(name)
	loaded, report := h.loadForOffsets(config)
	if loaded == nil && h.opts.Loader.IsSink(config) {
		if loaded, _ = h.opts.Loader.LoadCommon(config); loaded == nil {
			offsets.Close()
			return nil, report.Err()
		}
	}
	if loaded != nil {
		ctx, cancel := context.WithTimeout(ctx, writeTimeout)
		defer cancel()
		if loaded.Sink != nil {
			offsets.Close()
			return h.listSinkOffsets(ctx, loaded.Sink)
		}
		var err error
		if offsets, err = h.openOffsets(ctx, loaded); err != nil {
			return nil, err
		}
	}
	defer offsets.Close()
	inMemory, wait := offsets.release == nil, writeTimeout
	if inMemory {
		wait = h.opts.Group.SyncTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	if err := offsets.stored.CatchUp(ctx); err != nil && !inMemory {
		return nil, err
	}
	partitions := offsets.stored.Partitions()
	stored, err := offsets.stored.Cached(partitions...)
	var list []connect.OffsetChange
	for i, offset := range stored {
		if offset != nil {
			list = append(list, connect.OffsetChange{Partition: partitions[i], Offset: offset})
		}
	}
	return list, err
}

// Altered is what a connector made of changes to its offsets.
type Altered struct {
	// Vetted is false for a connector that does not look at them.
	Vetted   bool
	Warnings []string
}

// AlterOffsets stores changes for a stopped connector, or with reset deletes
// all of its offsets.
func (h *Herder) AlterOffsets(ctx context.Context, name string, changes []connect.OffsetChange, reset bool) (altered Altered, err error) {
	err = h.Lead(ctx, func(ctx context.Context, turn *Turn) error {
		loaded, err := h.awaitNoTasks(ctx, turn, name)
		if err != nil {
			return err
		}
		if loaded.Sink != nil {
			altered, err = h.alterSinkOffsets(ctx, loaded, changes, reset)
			return err
		}
		offsets, err := h.openOffsets(ctx, loaded)
		if err != nil {
			return err
		}
		defer offsets.Close()
		if err := offsets.stored.CatchUp(ctx); err != nil {
			return err
		}
		if reset {
			for _, partition := range offsets.stored.Partitions() {
				changes = append(changes, connect.OffsetChange{Partition: partition})
			}
		}
		if altered, err = h.vetOffsets(ctx, loaded, offsets.stored, changes); err != nil {
			return err
		}
		if err := offsets.stored.Store(ctx, changes); err != nil {
			return fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
		}
		return nil
	})
	return altered, err
}

// vetOffsets asks the connector about changes, and returns its warnings.
func (h *Herder) vetOffsets(ctx context.Context, loaded *spec.Connector, offsets connect.OffsetReader, changes []connect.OffsetChange) (Altered, error) {
	alterer, ok := loaded.Instance().(connect.OffsetAlterer)
	if !ok {
		return Altered{}, nil
	}
	env := h.env(loaded, h.opts.Logger(loaded.Plugin.Class).With("connector", loaded.Name), offsets)
	remarks := newJobStatus(env.Log, "", func(wire.Status) {})
	remarks.setRedactor(loaded.Redact)
	env.OnNotice = func(subject, text string) { remarks.setNotice(mainWork, subject, text) }
	if err := plugin.Call(ctx, "AlterOffsets", func() error { return alterer.AlterOffsets(ctx, env, changes) }); err != nil {
		return Altered{}, fmt.Errorf("%w: %s", ErrOffsetsRefused, loaded.Redact(err.Error()))
	}
	return Altered{Vetted: true, Warnings: remarks.noticeTexts()}, nil
}

// awaitNoTasks returns once no task of a stopped connector can store an offset.
func (h *Herder) awaitNoTasks(ctx context.Context, turn *Turn, name string) (*spec.Connector, error) {
	c, exists := turn.Snapshot.Connector(name)
	if !exists {
		return nil, ErrNotFound
	}
	if c.Target != wire.Stopped || len(c.Tasks) > 0 {
		return nil, ErrNotStopped
	}
	loaded, report := h.loadForOffsets(c.Config)
	if loaded == nil {
		return nil, fmt.Errorf("%w: %w", ErrOffsetsRefused, report.Err())
	}
	// Workers join a round only after stopping what the config no longer has.
	if h.Member.Changed.Await(ctx, func() bool { return h.Member.View().ConfigMark >= turn.Snapshot.JobsMark }) != nil {
		return nil, ErrRebalancing
	}
	if h.opts.ExactlyOnce && loaded.Sink == nil {
		if err := h.fence(ctx, turn, name); err != nil {
			return nil, err
		}
	}
	return loaded, nil
}

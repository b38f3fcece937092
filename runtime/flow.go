package runtime

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime/internal/herder"
	"github.com/penstock-connect/penstock/runtime/internal/member"
	"github.com/penstock-connect/penstock/runtime/internal/state"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// Flow is one direction between two clusters of a dedicated MirrorMaker.
type Flow struct {
	// Source and Target are the clusters' aliases.
	Source, Target string
	// Enabled is false for a flow that copies nothing, and only sends heartbeats.
	Enabled bool
	// Settings are those of its worker, which keeps its state on the target.
	Settings *Settings
	// Connectors are valid configs, by name. A worker that becomes the leader stores
	// those that differ, and leaves a paused or stopped connector so.
	Connectors map[string]map[string]string
	// SourceClient has the connection settings that [Node.Doctor] reaches the source with.
	SourceClient map[string]string
	// Topics and Groups are the lists of Java patterns that it tries there. Empty means all.
	Topics, Groups string
	// Replicas is what it expects the target to have brokers for. 0 checks nothing.
	Replicas int
}

// Name is "source->target".
func (f Flow) Name() string { return f.Source + "->" + f.Target }

// Path is what the paths of the flow's REST API start with.
func (f Flow) Path() string { return "/" + url.PathEscape(f.Source) + "/" + url.PathEscape(f.Target) }

// outdated names the connectors whose stored config is missing or not the flow's.
func (f Flow) outdated(snapshot state.Snapshot) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f.Connectors)), func(name string) bool {
		stored, _ := snapshot.Connector(name)
		return maps.Equal(stored.Config, f.Connectors[name])
	})
}

// keepConnectors stores the flow's connectors once in each of this worker's terms as leader.
func (w *Worker) keepConnectors(ctx context.Context, c *services) {
	group := c.herder.Member
	var view member.View
	if group.Changed.Await(ctx, func() bool { view = group.View(); return view.Rounds > 0 }) != nil {
		return
	}
	// Before a leader's first write there is nothing to differ from.
	if snapshot := c.configs.Snapshot(); !view.Leader && len(snapshot.Names()) > 0 {
		if names := w.flow.outdated(snapshot); len(names) > 0 {
			w.log.Warn("This node's file differs from the stored configs. The leader's file counts: restart the other nodes with this one",
				"connectors", names, "leader", view.LeaderURL)
		}
	}
	var backoff signal.Backoff
	for done := 0; group.Changed.Await(ctx, func() bool { view = group.View(); return view.Leader && view.Term != done }) == nil; {
		if err := c.herder.Lead(ctx, w.storeConnectors); err == nil {
			done = view.Term
			backoff.Reset()
		} else if backoff.Wait(ctx) {
			w.log.Warn("Could not store the flow's connectors; trying again", "cause", w.settings.secrets.Redact(err.Error()))
		} else {
			return
		}
	}
}

func (w *Worker) storeConnectors(ctx context.Context, turn *herder.Turn) error {
	names := w.flow.outdated(turn.Snapshot)
	if len(names) == 0 {
		w.log.Info("The stored connectors are as in the file")
		return nil
	}
	var entries []wire.ConfigEntry
	for _, name := range names {
		if stored, exists := turn.Snapshot.Connector(name); !exists && stored.Target != wire.Started {
			entries = append(entries, wire.ConfigEntry{Kind: wire.KindTarget, Name: name, Target: wire.Started})
		}
		entries = append(entries, wire.ConfigEntry{Kind: wire.KindConnector, Name: name, Properties: w.flow.Connectors[name]})
	}
	if err := turn.Append(ctx, entries...); err != nil {
		return err
	}
	w.log.Info("Stored the file's connectors", "connectors", names)
	return nil
}

// compare tells how a stored config relates to the flow's, as the end of a sentence.
func (f Flow) compare(name string, stored map[string]string) string {
	wanted, isFlows := f.Connectors[name]
	if !isFlows {
		return ""
	}
	all := maps.Clone(stored)
	maps.Copy(all, wanted)
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(key string) bool {
		a, inStored := stored[key]
		b, inWanted := wanted[key]
		return inStored && inWanted && a == b
	})
	if len(keys) == 0 {
		return "; its stored config is as in the file"
	}
	return fmt.Sprintf("; the next leader with this file changes %.1000s", strings.Join(keys, ", "))
}

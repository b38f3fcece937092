package runtime_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/test/counter"
)

func TestAWorkerWithOtherTopicsDoesNotJoin(t *testing.T) {
	b := newBench(t)
	b.start(map[string]string{"group.id": "g"})
	for _, key := range []string{"config.storage.topic", "offset.storage.topic", "status.storage.topic"} {
		why := b.refusal(map[string]string{"group.id": "g", key: "mistyped", "session.timeout.ms": "500"})
		wantText(t, why, "other internal topics", "mistyped", key)
	}
}

// planWatcher is the counter, telling how many tasks were in force at its last plan.
type planWatcher struct {
	connect.Source
	seen *atomic.Value
}

func (p planWatcher) Plan(ctx context.Context, env connect.Env, n int) ([]map[string]string, error) {
	p.seen.Store(fmt.Sprint(len(env.Planned), " in force of ", n))
	return p.Source.Plan(ctx, env, n)
}

func TestPlanSeesTheTasksInForceUnderTheSameConfig(t *testing.T) {
	var seen atomic.Value
	last := func() string { return fmt.Sprint(seen.Load()) }
	w := newBench(t).start(nil, connect.Plugin{Class: "Watcher", New: func() connect.Source {
		return planWatcher{counter.Plugin().New(), &seen}
	}})
	w.create("c", counting("t", "connector.class", "Watcher", "tasks.max", "2"))
	w.waitStates("c", "RUNNING RUNNING RUNNING")
	waitFor(t, "0 in force of 2", last)

	check(t, w.RestartConnector(t.Context(), "c"))
	waitFor(t, "2 in force of 2", last)

	must(w.PatchConfig(t.Context(), "c", map[string]*string{"tasks.max": new("3")}))
	waitFor(t, "0 in force of 3", last)
}

func TestAPluginHearsOfADeletionAndNotOfAStop(t *testing.T) {
	deleted := make(chan string, 2)
	plugin := counter.Plugin()
	plugin.Class, plugin.Deleted = "Keeper", func(connector string) { deleted <- connector }
	w := newBench(t).start(nil, plugin)
	for _, name := range []string{"stopped", "deleted"} {
		w.create(name, counting("t", "connector.class", "Keeper"))
		w.waitStates(name, "RUNNING RUNNING")
		check(t, w.Stop(t.Context(), name))
		w.waitStates(name, "STOPPED")
	}
	check(t, w.Delete(t.Context(), "deleted"))
	if got := <-deleted; got != "deleted" {
		t.Errorf("the plugin was told of %s", got)
	}
}

package runtime_test

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime"
	"github.com/penstock-connect/penstock/test/counter"
)

// flow has two counters, so that an even share would give one to a follower.
func (b *bench) flow(source string, settings map[string]string, more ...string) runtime.Flow {
	values := map[string]string{"bootstrap.servers": b.kafka.Addr(), "group.id": source, "heartbeat.interval.ms": "100"}
	maps.Copy(values, settings)
	connectors := map[string]map[string]string{}
	for _, name := range []string{"c", "d"} {
		connectors[name] = counting(source+name, append([]string{"name", name, "tasks.max", "2"}, more...)...)
	}
	return runtime.Flow{Source: source, Target: "B", Enabled: true, Settings: must(runtime.LoadSettings(values)), Connectors: connectors}
}

// runNode returns the node's first worker. Nothing answers at its address.
func (b *bench) runNode(address string, flows ...runtime.Flow) *worker {
	w := &worker{t: b.t, log: new(logBuffer), done: make(chan struct{})}
	node := must(runtime.NewNode(flows, runtime.Options{
		Plugins: []connect.Plugin{counter.Plugin()}, AdvertisedURL: runtime.UnreachableScheme + address,
		Log: slog.New(slog.NewTextHandler(w.log, nil)),
	}))
	for _, w.Worker = range node.Flows() {
		break
	}
	ctx, cancel := context.WithCancel(context.Background())
	var err error
	go func() {
		defer close(w.done)
		err = node.Run(ctx)
	}()
	w.stop = sync.OnceValue(func() error { cancel(); <-w.done; return err })
	b.t.Cleanup(func() {
		if _ = w.stop(); b.t.Failed() {
			b.t.Log(w.log)
		}
	})
	return w
}

// waitPlaces waits for where each connector runs, and how many tasks run on each node.
func (w *worker) waitPlaces(want string) {
	w.t.Helper()
	waitFor(w.t, want, func() string {
		all, _ := w.Overview(w.t.Context())
		tasks := map[string]int{}
		for _, each := range all {
			for _, task := range each.Status.Tasks {
				if task.State.State == "RUNNING" && task.Trace == "" {
					tasks[task.WorkerID]++
				}
			}
		}
		return fmt.Sprint(all["c"].Status.Connector.WorkerID, " ", all["d"].Status.Connector.WorkerID, " ", tasks)
	})
}

func TestTheLeaderOfAFlowPlansAndFencesForItsFollowers(t *testing.T) {
	b := newBench(t)
	exactlyOnce := map[string]string{"exactly.once.source.support": "enabled"}
	leader := b.awaitReady(b.runNode("one", b.flow("A", exactlyOnce)))
	leader.waitPlaces("one one map[one:4]")
	follower := b.awaitReady(b.runNode("two", b.flow("A", exactlyOnce, "tasks.max", "1")))
	follower.waitPlaces("one one map[one:2 two:2]")
	wantText(t, follower.log.String(), "file differs")

	// New tasks start only once the old are fenced, which the follower cannot ask for.
	for _, name := range []string{"c", "d"} {
		must(leader.PatchConfig(t.Context(), name, map[string]*string{"tasks.max": new("3")}))
	}
	follower.waitPlaces("one one map[one:3 two:3]")

	check(t, leader.stop())
	follower.waitPlaces("two two map[two:2]")
}

func TestAFlowThatNeedsAPersonStopsTheNodeOnlyIfNoOtherCanRun(t *testing.T) {
	b := newBench(t)
	must(b.admin.CreateTopic(t.Context(), 1, 1, map[string]*string{"cleanup.policy": new("delete")}, "deleting"))
	broken := map[string]string{"config.storage.topic": "deleting"}

	both := b.runNode("one", b.flow("X", broken), b.flow("A", nil))
	b.waitCount("Ac", 20)
	waitFor(t, "true", func() string { return fmt.Sprint(strings.Contains(fmt.Sprint(both.Health(t.Context())), "deleting")) })
	check(t, both.stop())

	idle := b.flow("A", nil)
	idle.Enabled = false
	alone := b.runNode("one", b.flow("X", broken), idle)
	<-alone.done
	wantText(t, fmt.Sprint(alone.stop()), "flow X->B", "deleting")
}

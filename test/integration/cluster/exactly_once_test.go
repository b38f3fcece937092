//go:build integration

package cluster

import (
	"net/http"
	"slices"
	"testing"

	"github.com/penstock-connect/penstock/test/rig"
)

func TestExactlyOnceUnderKillsAndFreezes(t *testing.T) {
	t.Parallel()
	const rounds, streams = 20, 6
	for _, fault := range []string{"kill", "freeze"} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			workers := startWorkers(t, 3, map[string]string{
				"exactly.once.source.support": "enabled", "session.timeout.ms": "1500", "heartbeat.interval.ms": "150",
			})
			polled := counting(t, workers[0], streams, "exactly.once.support", "required", "interval.ms", "100")
			// These tasks nearly always have a transaction open when the fault strikes.
			timed := counting(t, workers[0], streams, "interval.ms", "100",
				"transaction.boundary", "interval", "transaction.boundary.interval.ms", "300")
			// The Kafka source copies the first topic as it grows, aborted records and all.
			rig.Check(t, workers[0].CreateConnector("copy", map[string]string{
				"connector.class": "KafkaSourceConnector", "source.cluster.bootstrap.servers": kafka.Bootstrap(),
				"topics": polled, "topic.format": "${topic}-copy", "tasks.max": "3", "batch.interval.ms": "200",
				"exactly.once.support": "required",
			}))
			rig.Check(t, workers[0].WaitState("copy", "RUNNING", 3))
			for round := range rounds {
				victim := workers[round%3]
				others := slices.Delete(slices.Clone(workers), round%3, round%3+1)
				waitRunningOn(t, workers, polled, timed)
				if fault == "kill" {
					victim.Kill()
				} else {
					victim.Freeze()
				}
				if round%5 == 4 {
					// New tasks must also fence a worker that never saw them.
					rig.Eventually(t, rig.Patience, func() error {
						waitRunningOn(t, others, polled, timed)
						return others[0].Expect(http.StatusOK, http.MethodPatch, "/connectors/"+timed+"/config", map[string]int{"batch": round})
					})
				}
				waitRunningOn(t, others, polled, timed)
				if fault == "kill" {
					rig.Check(t, victim.Restart())
				} else {
					victim.Thaw()
				}
			}
			waitRunningOn(t, workers, polled, timed)
			wantEachOnce(t, polled, streams)
			wantEachOnce(t, timed, streams)
			wantEachOnce(t, polled+"-copy", streams)
		})
	}
}

func TestAnotherAddressOfTheWorkersClusterGetsNoSecondCopyOfOffsets(t *testing.T) {
	t.Parallel()
	w := rig.NewPenstock(t, builtIn(rig.Name("group"), map[string]string{
		"exactly.once.source.support": "enabled", "producer.bootstrap.servers": kafka.DirectBootstrap(),
	}))
	startCopy(t, w)
	terminate(t, w, 0) // which waits for any copy
	offsets, err := kafka.WaitRecords(w.Group+"-offsets", 1, rig.ReadCommitted)
	rig.Check(t, err)
	for _, r := range offsets {
		if !r.Attrs.IsTransactional() {
			t.Errorf("%s was written outside a transaction, where it can overwrite a newer offset", r.Key)
		}
	}
}

// waitRunningOn waits until all tasks of the connectors run on workers, and each
// of those has some.
func waitRunningOn(t *testing.T, workers []*rig.Worker, names ...string) {
	t.Helper()
	for _, name := range names {
		_, err := workers[0].WaitStatus(name, func(s rig.Status) bool {
			busy := map[string]bool{}
			for _, task := range s.Tasks {
				if task.State != "RUNNING" || !slices.ContainsFunc(workers, func(w *rig.Worker) bool { return w.Addr == task.WorkerID }) {
					return false
				}
				busy[task.WorkerID] = true
			}
			return len(busy) == len(workers)
		})
		rig.Check(t, err)
	}
}

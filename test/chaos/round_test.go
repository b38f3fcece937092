//go:build integration

package main

import (
	"testing"
	"time"

	"github.com/penstock-connect/penstock/test/rig"
)

// TestAShortRound strikes with one fault of each family. It does not ask for every
// duplicate to be explained: on a busy machine, sends time out unprompted.
func TestAShortRound(t *testing.T) {
	kafka, err := startBrokers()
	rig.Check(t, err)
	rig.Cleanup(t, kafka)
	run := func(t *testing.T, m mode, worker string, names ...string) result {
		kinds, err := kindsNamed(names...)
		rig.Check(t, err)
		r := round{mode: m, worker: worker, rate: 500}
		for _, k := range kinds {
			r.steps = append(r.steps, step{kind: k, flow: pubsubFlow, hold: k.shortest, calm: 300 * time.Millisecond})
		}
		result, err := r.run(kafka)
		result.print(t.Output())
		rig.Check(t, err)
		return result
	}
	t.Run("at-least-once", func(t *testing.T) {
		rig.Check(t, run(t, atLeastOnce, "", "worker-kill", "kafka-cut", "pubsub-redeliver", "reconfigure").broken())
	})
	t.Run("exactly-once", func(t *testing.T) {
		rig.Check(t, run(t, exactlyOnce, "", "worker-kill", "leader-move", "kafka-replies-lost", "pubsub-acks-refused", "pause").broken())
	})
	t.Run("a hasty worker is caught", func(t *testing.T) {
		for _, v := range run(t, atLeastOnce, hastyWorker, "too-few-replicas").verdicts {
			if v.lost == 0 {
				t.Errorf("the checker found no loss: %v", v)
			}
		}
	})
}

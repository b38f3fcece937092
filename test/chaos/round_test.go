//go:build integration

package main

import (
	"errors"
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
			s := step{kind: k, flow: k.flowFor(pubsubFlow), hold: k.shortest, calm: 300 * time.Millisecond}
			if k.name == "broker-fence" || k.name == "too-few-replicas" {
				s.hold = 12 * time.Second // long enough for the lag check
			}
			r.steps = append(r.steps, s)
		}
		result, err := r.run(kafka)
		result.print(t.Output())
		if rig.Check(t, err); worker == "" {
			rig.Check(t, errors.Join(result.lag.err, result.forwarding.tooLittle()))
		}
		return result
	}
	t.Run("at-least-once", func(t *testing.T) {
		result := run(t, atLeastOnce, "", "worker-kill", "kafka-cut", "pubsub-redeliver", "publish-replies-lost", "publishes-refused-kill", "reconfigure", "long-pause")
		if rig.Check(t, result.broken()); result.lag.withBacklog == 0 {
			t.Errorf("the lag check saw no backlog: %v", result.lag)
		}
	})
	t.Run("exactly-once", func(t *testing.T) {
		rig.Check(t, run(t, exactlyOnce, "", "worker-kill", "broker-fence", "leader-move", "kafka-replies-lost", "pubsub-acks-refused", "pause").broken())
	})
	t.Run("a translation that is off by one is caught", func(t *testing.T) {
		result, err := round{mode: exactlyOnce, worker: offByOneWorker, rate: 500, records: 3000}.run(kafka)
		result.print(t.Output())
		rig.Check(t, err)
		var late, early bool
		for _, m := range result.groups.mistakes {
			late = late || m.partition%2 == 0 && m.landing == skips
			early = early || m.partition%2 == 1 && m.landing == rereads
		}
		if !late || !early || result.broken() == nil {
			t.Errorf("found a skip: %v; found a re-read: %v; the verdict is %v", late, early, result.broken())
		}
	})
	t.Run("a hasty worker is caught", func(t *testing.T) {
		result := run(t, atLeastOnce, hastyWorker, "too-few-replicas", "publishes-refused-kill")
		if result.lag.err == nil {
			t.Errorf("the lag check found nothing wrong: %v", result.lag)
		}
		for _, v := range result.verdicts {
			if v.lost == 0 {
				t.Errorf("the checker found no loss: %v", v)
			}
		}
	})
}

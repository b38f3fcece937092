//go:build integration

// Package fenced runs workers beside an Apache Kafka broker that is cut off from
// the controller but not from them, and so still claims what it used to lead.
package fenced

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/test/rig"
)

// recovery bounds the wait for a worker to turn to the healthy brokers.
const recovery = time.Minute

// scenario sets something up on a healthy cluster, and returns what to check once the broker is fenced.
type scenario func(*testing.T, cluster) (check func(*testing.T))

func TestBesideAFencedBroker(t *testing.T) {
	c := newCluster(t)
	checks := map[string]func(*testing.T){}
	for name, prepare := range map[string]scenario{
		"a restarted task reports no loss":        restartedTask(nil),
		"a restarted task doubles nothing":        restartedTask(settings{"failOnDataLoss": "false"}),
		"a running task follows the new leader":   runningTask,
		"the config topic follows the new leader": configTopic,
		"a member follows the new coordinator":    groupMember,
	} {
		checks[name] = prepare(t, c)
	}
	rig.Check(t, c.Fence(c.Brokers[fenced]))
	requireStale(t, c)
	for name, check := range checks {
		t.Run(name, func(t *testing.T) { t.Parallel(); check(t) })
	}
}

// requireStale makes sure that the fault is the one meant: the broker answers, and believes that it is live.
func requireStale(t *testing.T, c cluster) {
	address, _, _ := strings.Cut(c.fencedFirst(), ",")
	client, err := kgo.NewClient(kgo.SeedBrokers(address))
	rig.Check(t, err)
	defer client.Close()
	reply, err := kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), client.SeedBrokers()[0])
	if rig.Check(t, err); len(reply.Brokers) != len(c.Brokers) {
		t.Fatalf("the fenced broker lists %v", reply.Brokers)
	}
}

// restartedTask has read past the fenced broker's log when it starts again, and asks that broker first.
func restartedTask(extra settings) scenario {
	return func(t *testing.T, c cluster) func(*testing.T) {
		p, group := c.pipe(t), c.group(t, healthy, healthy)
		p.feed(t, 0, 100)
		return func(t *testing.T) {
			w := rig.NewPenstock(t, rig.WorkerOptions{
				Bootstrap: c.withoutFenced(), Group: group, Properties: settings{"exactly.once.source.support": "enabled"},
			})
			p.feed(t, 100, 200)
			rig.Check(t, w.CreateConnector(p.name, p.config(c.withoutFenced(), extra)))
			p.expect(t, w, 200)

			path := "/connectors/" + p.name
			rig.Check(t, w.Expect(http.StatusNoContent, http.MethodPut, path+"/stop", nil))
			rig.Check(t, w.WaitState(p.name, "STOPPED", 0))
			rig.Check(t, w.Expect(http.StatusOK, http.MethodPut, path+"/config", p.config(c.fencedFirst(), extra)))
			p.feed(t, 200, 210)
			rig.Check(t, w.Expect(http.StatusAccepted, http.MethodPut, path+"/resume", nil))
			p.expect(t, w, 210)
		}
	}
}

func runningTask(t *testing.T, c cluster) func(*testing.T) {
	p := c.pipe(t)
	w := rig.NewPenstock(t, rig.WorkerOptions{Bootstrap: c.withoutFenced(), Group: c.group(t, healthy, healthy)})
	rig.Check(t, w.CreateConnector(p.name, p.config(c.fencedFirst(), nil)))
	p.feed(t, 0, 100)
	p.expect(t, w, 100)
	return func(t *testing.T) {
		p.feed(t, 100, 200)
		p.expect(t, w, 200)
	}
}

func configTopic(t *testing.T, c cluster) func(*testing.T) {
	p := c.pipe(t)
	w := rig.NewPenstock(t, rig.WorkerOptions{Bootstrap: c.fencedFirst(), Group: c.group(t, healthy, fenced)})
	p.feed(t, 0, 10)
	return func(t *testing.T) {
		rig.Check(t, w.CreateConnector(p.name, p.config(c.withoutFenced(), nil)))
		p.expect(t, w, 10)
	}
}

// groupMember has a worker whose heartbeats the fenced broker still accepts. It
// must rebalance with a newcomer, which joins at the new coordinator.
func groupMember(t *testing.T, c cluster) func(*testing.T) {
	group := c.group(t, fenced, healthy)
	rig.NewPenstock(t, rig.WorkerOptions{Bootstrap: c.fencedFirst(), Group: group})
	return func(t *testing.T) {
		newcomer := rig.NewPenstock(t, rig.WorkerOptions{Bootstrap: c.withoutFenced(), Group: group})
		rig.Eventually(t, recovery, func() error {
			described, err := c.describe(t.Context(), group)
			if err == nil && (described.State != "Stable" || len(described.Members) != 2) {
				err = fmt.Errorf("the group is %s with %d members", described.State, len(described.Members))
			}
			return err
		})
		rig.Check(t, newcomer.Healthy())
	}
}

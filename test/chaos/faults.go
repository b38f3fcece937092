package main

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
	"github.com/penstock-connect/penstock/test/rig"
	"github.com/penstock-connect/penstock/test/rig/proxy"
)

// scope says which connectors a fault touches.
type scope int

const (
	allConnectors scope = iota
	pubsubUsers         // the Pub/Sub source and the sink
	pubsubOnly
	sinkOnly
	oneConnector // the step's
	oneWorker    // those with a task on the step's worker
)

// kind is a kind of fault.
type kind struct {
	name              string
	weight            int
	scope             scope
	shortest, longest time.Duration
	// doubles is how the fault can double a record under at-least-once, or "" if it must not.
	doubles string
	inject  injector
}

// injector starts a fault and returns what ends it, or nil if nothing has to.
type injector func(*bed, step) (heal func() error, err error)

func (k *kind) String() string { return k.name }

const (
	crashed     = "written, but the offset or ack went with the worker"
	timedOut    = "a send timed out yet landed, or the session or a lease ran out"
	redelivered = "redelivered to a worker that had not written it"
	cutOff      = "redelivered to a worker that had not written it, or published with no reply"
	unanswered  = "published, but the reply was lost"
	overtook    = "published ahead of a refused record of another key, when the task stopped"

	second = time.Second
)

var (
	reconfigure = &kind{"reconfigure", 6, oneConnector, 0, 0, "", changeConfig}
	restart     = &kind{"restart", 6, oneConnector, 0, 0, "", restartTasks}
	// longPause is for the Kafka source, and lasts until the lag check must see a backlog.
	longPause = &kind{"long-pause", 1, oneConnector, 13 * second, 14 * second, "", pause}
	// outageKill is for the sink, and lasts for more than two commit intervals.
	outageKill = &kind{"publishes-refused-kill", 2, oneWorker, 5 * second / 2, 3 * second, crashed, killDuringOutage}
)

// The lengths straddle the session, request and delivery timeouts. The weights
// add up to 100, so that a full round is one whole deck.
var kinds = []*kind{
	{"worker-kill", 8, oneWorker, 0, second, crashed, killWorker},
	{"worker-freeze", 6, oneWorker, second, 7 * second, crashed, freezeWorker},
	{"worker-term", 5, oneWorker, 0, second, "", terminateWorker},
	{"broker-kill", 2, allConnectors, 0, second, timedOut, killBroker},
	{"broker-freeze", 3, allConnectors, second, 6 * second, timedOut, freezeBroker},
	{"broker-fence", 3, allConnectors, second, 14 * second, timedOut, fenceBroker},
	{"leader-move", 6, allConnectors, 0, 0, timedOut, moveLeaders},
	{"too-few-replicas", 2, allConnectors, 5 * second, 12 * second, timedOut, starveReplicas},
	{"kafka-cut", 8, allConnectors, 0, 5 * second, timedOut, onLinks(brokerLinks, cut)},
	{"kafka-stall", 3, allConnectors, second, 6 * second, timedOut, onLinks(brokerLinks, (*proxy.Proxy).Stall)},
	{"kafka-replies-lost", 5, allConnectors, second, 6 * second, timedOut, onLinks(brokerLinks, (*proxy.Proxy).StallReplies)},
	{"kafka-half-open", 3, allConnectors, 0, 0, timedOut, onLinks(brokerLinks, (*proxy.Proxy).HalfOpen)},
	{"pubsub-cut", 2, pubsubUsers, 0, 2 * second, cutOff, onLinks(pubsubLinks, cut)},
	{"pubsub-stall", 2, pubsubUsers, second, 5 * second, cutOff, onLinks(pubsubLinks, (*proxy.Proxy).Stall)},
	{"pubsub-half-open", 1, pubsubUsers, 0, 0, cutOff, onLinks(pubsubLinks, (*proxy.Proxy).HalfOpen)},
	{"pubsub-redeliver", 6, pubsubOnly, second / 2, second, redelivered, redeliver},
	{"pubsub-acks-refused", 3, pubsubOnly, second, 2 * second, redelivered, onPubSub(refuseAcks)},
	{"pubsub-acks-lost", 2, pubsubOnly, second / 2, second, redelivered, onPubSub(loseAcks)},
	{"pubsub-outage", 2, pubsubOnly, second, 2 * second, redelivered, onPubSub(failCalls)},
	{"pubsub-stream-reset", 3, pubsubOnly, 0, 0, redelivered, resetStreams},
	{"publishes-refused", 2, sinkOnly, second, 4 * second, overtook, onDestination(refusePublishes)},
	{"publish-replies-lost", 2, sinkOnly, second / 2, second, unanswered, onDestination(losePublishReplies)},
	outageKill,
	{"pause", 6, oneConnector, 0, second, "", pause},
	longPause,
	reconfigure,
	restart,
}

// flowFor returns the flow that a fault of this kind must aim at, or else the chosen one.
func (k *kind) flowFor(chosen int) int {
	switch k {
	case longPause:
		return kafkaFlow
	case outageKill:
		return sinkFlow
	}
	return chosen
}

// hidesSource reports whether a fault keeps the workers from asking the source's
// brokers where their logs end, so that they cannot know the lag.
func (k *kind) hidesSource() bool {
	return strings.HasPrefix(k.name, "kafka-") || k.name == "broker-kill" || k.name == "broker-freeze"
}

// touched returns, by flow, whether the step is about to touch it.
func (b *bed) touched(s step) ([]bool, error) {
	touched := make([]bool, len(b.flows))
	touched[s.flow] = s.kind.scope == oneConnector || s.during != nil
	for i, f := range b.flows {
		switch s.kind.scope {
		case allConnectors:
			touched[i] = true
		case pubsubUsers:
			touched[pubsubFlow], touched[sinkFlow] = true, true
		case pubsubOnly:
			touched[pubsubFlow] = true
		case sinkOnly:
			touched[sinkFlow] = true
		case oneWorker:
			status, err := b.workers[0].Status(f.name)
			if err != nil {
				return nil, err
			}
			touched[i] = touched[i] || slices.ContainsFunc(status.Tasks, func(t rig.State) bool { return t.WorkerID == b.victim.Addr })
		}
	}
	return touched, nil
}

// aim makes the owner of one of the step's tasks the victim of worker faults.
func (b *bed) aim(s step) error {
	return rig.Wait(patience, func() error {
		status, err := b.workers[0].Status(b.flows[s.flow].name)
		if err != nil {
			return err
		}
		for _, w := range b.workers {
			if len(status.Tasks) > 0 && status.Tasks[s.pick%len(status.Tasks)].WorkerID == w.Addr {
				b.victim = w
				return nil
			}
		}
		return fmt.Errorf("a task has no owner: %+v", status)
	})
}

func killWorker(b *bed, _ step) (func() error, error) {
	b.victim.Kill()
	return b.victim.Restart, nil
}

func freezeWorker(b *bed, _ step) (func() error, error) { return freeze(b.victim.Process), nil }

func freeze(p *rig.Process) (thaw func() error) {
	p.Freeze()
	return func() error { p.Thaw(); return nil }
}

func terminateWorker(b *bed, _ step) (func() error, error) {
	code, err := b.victim.Term()
	if err == nil && code != 0 {
		err = fmt.Errorf("the worker's exit code is %d", code)
	}
	return b.victim.Restart, err
}

func cut(p *proxy.Proxy) {
	p.Refuse()
	p.Cut()
}

// brokerLinks returns one broker's link for half of the picks, and else all.
func brokerLinks(b *bed, s step) (links []*proxy.Proxy) {
	for i, broker := range b.kafka.Brokers {
		if s.pick == i || s.pick >= len(b.kafka.Brokers) {
			links = append(links, broker.Proxy)
		}
	}
	return links
}

func pubsubLinks(b *bed, _ step) []*proxy.Proxy {
	return []*proxy.Proxy{b.pubsubProxy, b.destination.link}
}

func onLinks(choose func(*bed, step) []*proxy.Proxy, harm func(*proxy.Proxy)) injector {
	return func(b *bed, s step) (func() error, error) {
		links := choose(b, s)
		for _, link := range links {
			harm(link)
		}
		return func() error {
			for _, link := range links {
				link.Heal()
			}
			return nil
		}, nil
	}
}

func (s step) code() codes.Code {
	return []codes.Code{codes.Unavailable, codes.ResourceExhausted, codes.Internal}[s.pick%3]
}

func refuseAcks(s step) pubsubfake.Faults { return pubsubfake.Faults{RefuseAcks: s.code()} }
func failCalls(s step) pubsubfake.Faults  { return pubsubfake.Faults{Outage: s.code()} }
func loseAcks(s step) pubsubfake.Faults {
	return pubsubfake.Faults{LoseAcks: 0.1, Seed: uint64(s.pick)}
}

func onPubSub(faults func(step) pubsubfake.Faults) injector {
	return func(b *bed, s step) (func() error, error) {
		b.pubsub.SetFaults(faults(s))
		return func() error { b.pubsub.SetFaults(pubsubfake.Faults{}); return nil }, nil
	}
}

// redeliver ends all leases again and again, to catch messages at every stage.
func redeliver(b *bed, _ step) (func() error, error) {
	stop := make(chan struct{})
	go func() {
		for {
			b.pubsub.Redeliver(rig.Project, b.flows[pubsubFlow].name)
			select {
			case <-stop:
				return
			case <-time.After(70 * time.Millisecond):
			}
		}
	}()
	return func() error { close(stop); return nil }, nil
}

func resetStreams(b *bed, s step) (func() error, error) {
	b.pubsub.ResetStreams(s.code())
	return nil, nil
}

func pause(b *bed, s step) (func() error, error) {
	f := b.flows[s.flow]
	if err := b.call(s.pick, http.MethodPut, f.path("/pause"), nil); err != nil {
		return nil, err
	}
	err := rig.Wait(patience, func() error { return inState(b.workers[0], f.name, "PAUSED", f.tasks) })
	return func() error { return b.call(s.pick+1, http.MethodPut, f.path("/resume"), nil) }, err
}

// changeConfig also changes how many tasks there are, where that is allowed.
func changeConfig(b *bed, s step) (func() error, error) {
	f := b.flows[s.flow]
	if f.tasks > 1 {
		f.tasks = 2 + (f.tasks+1)%2
	}
	f.revision++
	f.config["tasks.max"] = strconv.Itoa(f.tasks)
	f.config["producer.override.linger.ms"] = strconv.Itoa(f.revision % 2 * 5)
	return nil, b.call(s.pick, http.MethodPut, f.path("/config"), f.config)
}

func restartTasks(b *bed, s step) (func() error, error) {
	return nil, b.call(s.pick, http.MethodPost, b.flows[s.flow].path("/restart?includeTasks=true"), nil)
}

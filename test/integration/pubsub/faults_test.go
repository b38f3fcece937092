//go:build integration

package pubsub

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"

	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
	"github.com/penstock-connect/penstock/test/rig"
)

func TestPauseAndSIGTERMAddNoDuplicate(t *testing.T) {
	t.Parallel()
	p := subscribed(t)
	p.create(nil)
	stop := p.load(p.toEmulator)
	p.awaitFlow()

	rig.Check(t, p.Expect(http.StatusAccepted, http.MethodPut, path+"/pause", nil))
	rig.Check(t, p.WaitState(name, "PAUSED", 1))
	paused := p.count()
	p.await("a backlog", func() bool {
		unacked, err := emulator.Unacked(p.topic)
		return err == nil && len(unacked) >= 600
	})
	if n := p.count(); n != paused {
		t.Errorf("%d records were written while paused", n-paused)
	}
	rig.Check(t, p.Expect(http.StatusAccepted, http.MethodPut, path+"/resume", nil))

	for range 2 {
		p.awaitFlow()
		if code, err := p.Term(); err != nil || code != 0 {
			t.Fatalf("SIGTERM gave exit code %d: %v", code, err)
		}
		rig.Check(t, p.Restart())
	}
	p.awaitFlow()
	total := stop()
	rig.Check(t, emulator.WaitEmpty(p.topic))
	if duplicates := p.checkNumbers(total); duplicates != 0 {
		t.Errorf("%d duplicates among %d messages", duplicates, total)
	}
}

func TestSIGKILLLosesNothing(t *testing.T) {
	t.Parallel()
	p := subscribed(t)
	p.create(nil)
	stop := p.load(p.toEmulator)
	p.awaitFlow()
	p.Kill()
	total := stop()
	rig.Check(t, p.Restart())
	rig.Check(t, p.WaitState(name, "RUNNING", 1))
	rig.Check(t, emulator.WaitEmpty(p.topic))
	t.Logf("%d duplicates among %d messages", p.checkNumbers(total), total)
}

func TestKafkaStalledPastTheDeliveryTimeout(t *testing.T) {
	t.Parallel()
	const total, size, limit = 1500, 40 << 10, 1 << 20
	p := newPipeline(t, kafka.Bootstrap(), settings{"session.timeout.ms": "120000", "rebalance.timeout.ms": "180000"})
	rig.Check(t, emulator.CreateSubscription(p.topic, p.topic))
	p.create(settings{"producer.override.delivery.timeout.ms": "3000", "flow.control.max.outstanding.bytes": fmt.Sprint(limit)})
	rig.Check(t, p.toEmulator([]string{"0"}))
	rig.Check(t, emulator.WaitEmpty(p.topic))
	idle, err := p.Usage()
	rig.Check(t, err)

	network := kafka.Brokers[0].Proxy
	network.Stall()
	defer network.Heal()
	messages := make([]*rig.Message, total-1)
	for i := range messages {
		messages[i] = &rig.Message{Data: fmt.Appendf(nil, "%-*d", size, i+1)}
	}
	p.publish(messages...)
	p.await("a time-out to give everything back", func() bool {
		if held := p.metric("outstanding_bytes"); held > limit {
			t.Fatalf("the task holds %v bytes", held)
		}
		return p.metric("nacks_total") > 0 && p.metric("outstanding_messages") == 0
	})
	_, err = p.WaitStatus(name, func(s rig.Status) bool { return len(s.Tasks) == 1 && s.Tasks[0].Trace != "" })
	rig.Check(t, err)
	unacked, err := emulator.Unacked(p.topic)
	rig.Check(t, err)
	if written := int(p.count()); len(unacked) != total-written {
		t.Fatalf("%d of %d messages are unacked, and %d are written", len(unacked), total, written)
	}
	stalled, err := p.Usage()
	rig.Check(t, err)
	t.Logf("resident memory: %d MiB before, at most %d MiB since", idle.Resident>>20, stalled.Peak>>20)
	if grown := stalled.Peak - idle.Resident; grown > total*size*3/4 {
		t.Errorf("memory grew by %d MiB, with a backlog of %d MiB", grown>>20, total*size>>20)
	}

	network.Heal()
	p.await("every message", func() bool { return p.count() >= total })
	rig.Check(t, emulator.WaitEmpty(p.topic))
	t.Logf("%d duplicates", p.checkNumbers(total))
}

// The emulator cannot refuse acks, so this test pulls from the fake.
func TestExactlyOnceThroughSIGKILLAndRefusedAcks(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, kafka.DirectBootstrap(), settings{"exactly.once.source.support": "enabled"})
	fake, err := pubsubfake.Start(0)
	rig.Check(t, err)
	t.Cleanup(fake.Close)
	fake.CreateSubscription(rig.Project, p.topic, p.topic, pubsubfake.SubscriptionOptions{Ordered: true, MaxLease: 2 * time.Second})
	stats := func() pubsubfake.Stats { return fake.Stats(rig.Project, p.topic) }

	config := settings{"exactly.once.support": "required", "pubsub.endpoint": fake.Addr(), "pubsub.emulator": "true"}
	for _, wrong := range []settings{{"tasks.max": "2"}, {"transaction.boundary": "interval"}} {
		rig.Check(t, p.Expect(http.StatusBadRequest, http.MethodPut, path+"/config", p.config(merged(config, wrong))))
	}
	p.create(config)
	stop := p.load(func(numbers []string) error {
		messages := make([]pubsubfake.Message, len(numbers))
		for i, number := range numbers {
			if messages[i].Data = []byte(number); i%2 == 0 {
				messages[i].OrderingKey = fmt.Sprint("key-", i%6)
			}
		}
		_, err := fake.Publish(rig.Project, p.topic, messages...)
		return err
	})
	for range 2 {
		p.awaitFlow()
		refused := stats().RefusedAcks
		fake.SetFaults(pubsubfake.Faults{RefuseAcks: codes.Internal})
		p.await("refused acks", func() bool { return stats().RefusedAcks >= refused+100 })
		p.Kill()
		fake.SetFaults(pubsubfake.Faults{})
		rig.Check(t, p.Restart())
		p.await("redeliveries that the ledger knows", func() bool { return p.metric("redeliveries_suppressed_total") > 0 })
	}
	total := stop()
	p.await("an empty subscription", func() bool { return stats().Backlog == 0 })
	_, err = kafka.WaitRecords(p.topic, total, rig.ReadCommitted)
	rig.Check(t, err)
	if duplicates := p.checkNumbers(total); duplicates != 0 {
		t.Errorf("%d duplicates among %d messages", duplicates, total)
	}
	p.checkOrder()
}

// checkOrder fails unless each key's numbers first appear in rising order.
func (p *pipeline) checkOrder() {
	p.t.Helper()
	seen, last := map[int]bool{}, map[string]int{}
	for _, r := range p.read() {
		n := number(p.t, r.Value)
		if seen[n] {
			continue
		}
		if n < last[string(r.Key)] {
			p.t.Fatalf("key %s has message %d after %d", r.Key, n, last[string(r.Key)])
		}
		seen[n], last[string(r.Key)] = true, n
	}
}

func TestOrderingKeysKeepTheirOrder(t *testing.T) {
	t.Parallel()
	const total = 900
	p := newPipeline(t, kafka.DirectBootstrap(), nil)
	rig.Check(t, emulator.CreateSubscription(p.topic, p.topic, rig.Ordered))
	messages := make([]*rig.Message, total)
	for i := range messages {
		messages[i] = &rig.Message{Data: fmt.Append(nil, i), OrderingKey: fmt.Sprint("key-", i/300)}
	}
	p.publish(messages...)
	p.create(nil)
	_, err := kafka.WaitRecords(p.topic, total, rig.ReadCommitted)
	rig.Check(t, err)
	p.checkNumbers(total)
	p.checkOrder()
}

func TestASubscriptionThatIsDeletedAndMadeAgainHeals(t *testing.T) {
	t.Parallel()
	p := subscribed(t)
	p.create(nil)
	rig.Check(t, p.toEmulator([]string{"0"}))
	p.await("the ack", func() bool { return p.metric("acks_total") == 1 })

	_, err := emulator.Subscriber.DeleteSubscription(t.Context(), &pubsubpb.DeleteSubscriptionRequest{Subscription: rig.SubscriptionPath(p.topic)})
	rig.Check(t, err)
	status, err := p.WaitStatus(name, func(s rig.Status) bool {
		return len(s.Tasks) == 1 && strings.Contains(s.Tasks[0].Trace, "does not exist")
	})
	if rig.Check(t, err); status.Tasks[0].State != "RUNNING" {
		t.Fatalf("the task is %+v", status.Tasks[0])
	}
	rig.Check(t, emulator.CreateSubscription(p.topic, p.topic))
	rig.Check(t, p.toEmulator([]string{"1"}))
	p.await("the new message", func() bool { return p.count() >= 2 })
	_, err = p.WaitStatus(name, func(s rig.Status) bool { return len(s.Tasks) == 1 && s.Tasks[0].Trace == "" })
	rig.Check(t, err)
	if duplicates := p.checkNumbers(2); duplicates != 0 {
		t.Errorf("%d duplicates", duplicates)
	}
}

func TestOrderedSubscriptionWithExactlyOnceDelivery(t *testing.T) {
	t.Parallel()
	const total = 90
	p := newPipeline(t, kafka.DirectBootstrap(), nil)
	rig.Check(t, emulator.CreateSubscription(p.topic, p.topic, rig.Ordered, func(s *pubsubpb.Subscription) { s.EnableExactlyOnceDelivery = true }))
	messages := make([]*rig.Message, total)
	for i := range messages {
		messages[i] = &rig.Message{Data: fmt.Append(nil, i), OrderingKey: fmt.Sprint("key-", i/30)}
	}
	p.publish(messages...)
	p.create(nil)
	p.await("every ack", func() bool { return p.metric("acks_total") >= total })
	if duplicates, failed := p.checkNumbers(total), p.metric("failed_acks_total"); duplicates != 0 || failed != 0 {
		t.Errorf("%d duplicates and %v failed acks", duplicates, failed)
	}
	p.checkOrder()
}

//go:build integration

package writer_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/test/rig"
	"github.com/penstock-connect/penstock/test/rig/proxy"
)

// These tests disturb the whole brokers, so they do not run in parallel.

func everyProxy(do func(*proxy.Proxy)) {
	for _, b := range brokers.Brokers {
		do(b.Proxy)
	}
}

func TestStallPastTheDeadline(t *testing.T) {
	f := newFixture(t, 1, nil)
	w, msgs := f.writer(producer.Options{}, map[string]string{"max.in.flight.requests.per.connection": "1"}), f.numbered(0, 4)
	rig.Check(t, w.Send(f.ctx, msgs[0]))
	everyProxy((*proxy.Proxy).StallReplies)
	defer everyProxy((*proxy.Proxy).Heal)
	msgs[1].Deadline = time.Now().Add(3 * time.Second)
	done := make(chan struct{})
	w.Write(msgs[1:2], func() { close(done) })
	_, err := brokers.WaitRecords(f.topic, 2, rig.ReadCommitted)
	rig.Check(t, err)
	if err := w.Send(f.ctx, msgs[2:]...); !errors.Is(err, producer.ErrTimedOut) || msgs[2].Result != connect.Unsent {
		t.Errorf("behind the stalled batch: %v, %v", msgs[2].Result, err)
	}
	if <-done; !errors.Is(msgs[1].Err, producer.ErrTimedOut) || msgs[1].Result != connect.Unknown {
		t.Errorf("the stalled batch: %v, %v", msgs[1].Result, msgs[1].Err)
	}
	everyProxy((*proxy.Proxy).Heal)
	rig.Check(t, admin.Writable(f.ctx, f.client, f.topic))
	f.holds(msgs[:2])
}

func TestLostRepliesAndHalfOpenConnections(t *testing.T) {
	f := newFixture(t, 1, nil)
	w, msgs := f.writer(producer.Options{}, map[string]string{"request.timeout.ms": "2000"}), f.numbered(0, 30)
	rig.Check(t, w.Send(f.ctx, msgs[:10]...))
	everyProxy((*proxy.Proxy).StallReplies)
	sent := make(chan error, 1)
	go func() { sent <- w.Send(f.ctx, msgs[10:20]...) }()
	_, err := brokers.WaitRecords(f.topic, 20, rig.ReadCommitted)
	everyProxy((*proxy.Proxy).Cut)
	everyProxy((*proxy.Proxy).Heal)
	rig.Check(t, errors.Join(err, <-sent))

	for _, b := range brokers.Brokers {
		b.Proxy.HalfOpen()
	}
	rig.Check(t, w.Send(f.ctx, msgs[20:]...))
	f.holds(msgs)
}

func TestKilledLeaderAndTooFewReplicas(t *testing.T) {
	f := newFixture(t, 6, map[string]string{"min.insync.replicas": "2"})
	strict := newFixture(t, 1, map[string]string{"min.insync.replicas": "3"})
	topic, err := f.client.Topic(f.ctx, f.topic)
	rig.Check(t, err)
	victim := brokers.Brokers[topic.Partitions[0].Leader]

	w, msgs := f.writer(producer.Options{}, map[string]string{"batch.size": "4000"}), f.numbered(0, 60000)
	rig.Check(t, w.Send(f.ctx, msgs[:1000]...))
	early, done := make(chan struct{}), make(chan struct{})
	w.Write(msgs[1000:5000], func() { close(early) })
	w.Write(msgs[5000:], func() { close(done) })
	<-early
	victim.Kill()
	rig.Check(t, w.Send(f.ctx, f.numbered(60000, 60100)...))
	<-done

	rig.Eventually(t, rig.Patience, func() error {
		if err := admin.Writable(f.ctx, strict.client, strict.topic); !connect.IsRetriable(err) || !strings.Contains(err.Error(), "min.insync.replicas is 3") {
			return fmt.Errorf("Writable should name the replicas: %w", err)
		}
		return nil
	})
	held, sent := strict.numbered(0, 10), make(chan error, 1)
	strictWriter := strict.writer(producer.Options{}, nil)
	go func() { sent <- strictWriter.Send(f.ctx, held...) }()
	strict.awaitTrouble("in-sync replicas")
	rig.Check(t, victim.Start())
	rig.Check(t, <-sent)
	strict.awaitTrouble("<nil>")
	strict.holds(held)
	f.holds(f.numbered(0, 60100))
}

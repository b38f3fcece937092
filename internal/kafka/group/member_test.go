package group

import (
	"errors"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/kafkatest"
	"github.com/penstock-connect/penstock/internal/standin"
)

func TestGroupMembership(t *testing.T) {
	r := kafkatest.New(t, standin.KafkaOptions{Brokers: 3})
	join := func(g *Member, name string) (Joined, string) {
		joined, err := g.Join(r.Ctx, []Protocol{{"first", []byte(name)}, {"second", []byte{}}})
		assignments := map[string][]byte{}
		for _, m := range joined.Members {
			assignments[m.ID] = append([]byte("for "), m.Metadata...)
		}
		own, syncErr := g.Sync(r.Ctx, assignments)
		if err != nil || syncErr != nil || joined.Protocol != "first" || string(own) != "for "+name {
			t.Error(joined, string(own), err, syncErr)
		}
		return joined, string(own)
	}
	options := Options{ProtocolType: "connect", ClientID: "worker", SessionTimeout: time.Minute, RebalanceTimeout: time.Minute}
	g := Named(r.Client, "g")
	a, b := g.NewMember(options), g.NewMember(options)
	if d, err := g.Describe(r.Ctx); err != nil || d.State != "Dead" {
		t.Fatal(d, err)
	}
	join(a, "a")
	r.Kafka.RehashCoordinators()
	r.Must(a.Heartbeat(r.Ctx))
	second := make(chan Joined)
	go func() { joined, _ := join(b, "b"); second <- joined }()
	r.Until("a rebalance", func() bool { return errors.Is(a.Heartbeat(r.Ctx), kafka.ErrRebalancing) })
	if first, _ := join(a, "a"); first.Generation != (<-second).Generation {
		t.Fatal("the generations differ")
	}
	if d, err := g.Describe(r.Ctx); err != nil || len(d.Members) != 2 || d.Members[0].ClientID != "worker" || d.ProtocolType != "connect" {
		t.Fatal(d, err)
	}
	r.Must(b.Leave(r.Ctx))
	forgotten := *a
	r.Must(a.Leave(r.Ctx))
	if evicted := forgotten; !errors.Is(evicted.Heartbeat(r.Ctx), kafka.ErrEvicted) {
		t.Error("a member that left is not evicted")
	}
	if joined, _ := join(&forgotten, "c"); len(joined.Members) != 1 {
		t.Error(joined)
	}
}

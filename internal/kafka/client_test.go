package kafka

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/standin"
)

func TestAdminCalls(t *testing.T) {
	for _, versions := range []*kversion.Versions{kversion.Stable(), kversion.V2_8_0()} {
		r := newWriteRig(t, standin.KafkaOptions{Brokers: 3, Extra: []kfake.Opt{kfake.ClusterID("c"), kfake.MaxVersions(versions)}})
		c := r.client
		if cluster, err := c.Cluster(r.ctx); err != nil || cluster != (Cluster{"c", 3}) {
			t.Fatal(cluster, err)
		}
		if _, err := c.Topic(r.ctx, "t"); !errors.Is(err, ErrUnknownTopic) {
			t.Fatal(err)
		}
		for _, want := range []bool{true, false} {
			spec := TopicSpec{Name: "t", Partitions: 2, Replication: -1, Config: map[string]string{"cleanup.policy": "compact"}}
			if created, err := c.CreateTopic(r.ctx, spec); err != nil || created != want {
				t.Fatal(created, err)
			}
		}
		r.ok(c.GrowTopic(r.ctx, "t", 4))
		r.ok(c.GrowTopic(r.ctx, "t", 3))
		if topics, err := c.Topics(r.ctx); err != nil || len(topics) != 1 || len(topics[0].Partitions) != 4 || topics[0].ID == "" {
			t.Fatal(topics, err)
		}
		r.ok(c.SetTopicConfig(r.ctx, "t", map[string]string{"retention.ms": "-1"}))
		all, own, err := c.TopicConfig(r.ctx, "t")
		if err != nil || len(all) <= 2 || !maps.Equal(own, propertiesOf("cleanup.policy=compact", "retention.ms=-1")) {
			t.Fatal(own, err)
		}
		r.ok(r.writer(WriterOptions{}).Send(r.ctx, Message{Topic: "t", Key: []byte("k")}))
	}
}

func TestOffsetCalls(t *testing.T) {
	r := newWriteRig(t, standin.KafkaOptions{Brokers: 2, Partitions: 4})
	var msgs []Message
	for i := range 12 {
		msgs = append(msgs, Message{Topic: "t", Partition: int32(i % 4), Time: time.UnixMilli(int64(1000 * (1 + i/4)))})
	}
	r.ok(r.writer(WriterOptions{}).Send(r.ctx, msgs...))
	r.fault(kmsg.ListOffsets, kerr.NotLeaderForPartition, 3)
	_, err := r.client.ListOffsets(r.ctx, map[TopicPartition]int64{{"t", 4}: Latest}, true)
	if !errors.Is(err, ErrUnknownTopic) {
		t.Fatal(err)
	}
	found, err := r.client.ListOffsets(r.ctx, map[TopicPartition]int64{{"t", 0}: Earliest, {"t", 1}: Latest, {"t", 2}: 1500, {"t", 3}: 9000}, true)
	if want := (map[TopicPartition]int64{{"t", 0}: 0, {"t", 1}: 3, {"t", 2}: 1, {"t", 3}: -1}); err != nil || !maps.Equal(found, want) {
		t.Fatal(found, err)
	}

	if none, err := r.client.GroupOffsets(r.ctx, "g"); err != nil || len(none) != 0 {
		t.Fatal(none, err)
	}
	offsets := map[TopicPartition]int64{{"t", 0}: 2, {"t", 3}: 0}
	r.ok(r.client.CommitGroupOffsets(r.ctx, "g", offsets))
	if stored, err := r.client.GroupOffsets(r.ctx, "g"); err != nil || !maps.Equal(stored, offsets) {
		t.Fatal(stored, err)
	}
	r.fault(kmsg.OffsetCommit, kerr.UnknownMemberID, 1)
	mentions(t, r.client.CommitGroupOffsets(r.ctx, "g", offsets), "live members")
}

func TestGroupMembership(t *testing.T) {
	r := newWriteRig(t, standin.KafkaOptions{Brokers: 3})
	join := func(g *Group, name string) (Joined, string) {
		joined, err := g.Join(r.ctx, []GroupProtocol{{"first", []byte(name)}, {"second", []byte{}}})
		assignments := map[string][]byte{}
		for _, m := range joined.Members {
			assignments[m.ID] = append([]byte("for "), m.Metadata...)
		}
		own, syncErr := g.Sync(r.ctx, assignments)
		if err != nil || syncErr != nil || joined.Protocol != "first" || string(own) != "for "+name {
			t.Error(joined, string(own), err, syncErr)
		}
		return joined, string(own)
	}
	options := GroupOptions{ID: "g", ProtocolType: "connect", ClientID: "worker", SessionTimeout: time.Minute, RebalanceTimeout: time.Minute}
	a, b := r.client.Group(options), r.client.Group(options)
	if d, err := r.client.DescribeGroup(r.ctx, "g"); err != nil || d.State != "Dead" {
		t.Fatal(d, err)
	}
	join(a, "a")
	r.kafka.RehashCoordinators()
	r.ok(a.Heartbeat(r.ctx))
	second := make(chan Joined)
	go func() { joined, _ := join(b, "b"); second <- joined }()
	r.until("a rebalance", func() bool { return errors.Is(a.Heartbeat(r.ctx), ErrRebalancing) })
	if first, _ := join(a, "a"); first.Generation != (<-second).Generation {
		t.Fatal("the generations differ")
	}
	if d, err := r.client.DescribeGroup(r.ctx, "g"); err != nil || len(d.Members) != 2 || d.Members[0].ClientID != "worker" || d.ProtocolType != "connect" {
		t.Fatal(d, err)
	}
	r.ok(b.Leave(r.ctx))
	forgotten := *a
	r.ok(a.Leave(r.ctx))
	if evicted := forgotten; !errors.Is(evicted.Heartbeat(r.ctx), ErrEvicted) {
		t.Error("a member that left is not evicted")
	}
	if joined, _ := join(&forgotten, "c"); len(joined.Members) != 1 {
		t.Error(joined)
	}
}

func TestCallsEndWithTheirContext(t *testing.T) {
	r := newWriteRig(t, standin.KafkaOptions{})
	r.client.settings.RequestTimeout = time.Hour
	arrived, _ := r.stall(kmsg.Metadata)
	ctx, cancel := context.WithCancel(r.ctx)
	go func() { <-arrived; cancel() }()
	if _, err := r.client.Cluster(ctx); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	_, err := r.client.Cluster(r.ctx)
	r.ok(err)
	r.kafka.Close()
	if _, err := r.client.Cluster(r.ctx); !connect.IsRetriable(err) {
		t.Fatal(err)
	}
	r.client.Close()
	if _, err := r.client.Cluster(r.ctx); !errors.Is(err, errClientClosed) {
		t.Fatal(err)
	}
}

func TestASilentBootstrapServerIsPassedOver(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t, standin.KafkaOptions{})
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	r.ok(err)
	defer silent.Close()
	s, err := ParseSettings(propertiesOf("bootstrap.servers="+silent.Addr().String()+", PLAINTEXT://"+r.kafka.Addr()+",",
		"request.timeout.ms=3600000", "socket.connection.setup.timeout.ms=3600000"))
	r.ok(err)
	c, err := NewClient(s, nil)
	r.ok(err)
	defer c.Close()
	_, err = c.Cluster(r.ctx)
	r.ok(err)
}

func TestPoolSharesEqualSettings(t *testing.T) {
	var pool Pool
	get := func(properties ...string) (*Client, func()) {
		s, err := ParseSettings(propertiesOf(append(properties, "bootstrap.servers=127.0.0.1:1", "security.protocol=SASL_PLAINTEXT", "sasl.mechanism=PLAIN")...))
		if err != nil {
			t.Fatal(err)
		}
		c, release, err := pool.Get(s, nil)
		if err != nil {
			t.Fatal(err)
		}
		return c, release
	}
	const jaas = `sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username="u" password=`
	a, releaseA := get(jaas+`"p";`, "client.id=a")
	b, releaseB := get(jaas+`"p";`, "client.id=b")
	other, releaseOther := get(jaas + `"q";`)
	defer releaseOther()
	releaseA()
	releaseA()
	if a != b || a == other || a.life.Err() != nil {
		t.Error("equal settings, and only those, share a client that stays open")
	}
	if releaseB(); a.life.Err() == nil {
		t.Error("the last release should close the client")
	}
}

func TestProducerSettingsWarnAndRefuse(t *testing.T) {
	for property, want := range map[string]string{
		"acks=all": "", "acks=-1": "", "enable.idempotence=TRUE": "", "compression.type=LZ4": "", "ssl.keystore.type=PEM": "",
		"sasl.mechanism=GSSAPI": "", "bootstrap.servers=[::1]:9092": "",
		"acks=1": "warning", "enable.idempotence=false": "warning", "retries=0": "warning", "max.block.ms=9223372036854775807": "warning",
		"ssl.truststore.location=/nowhere": "warning", "sasl.jaas.config=x": "warning",
		"partitioner.class=com.example.Mine": "problem", "compression.type=brotli": "problem", "bootstrap.servers=kafka": "problem",
		"bootstrap.servers=a:1 b:2": "problem", "security.protocol=SASL_SSL": "problem", "delivery.timeout.ms=0": "problem",
	} {
		report := connect.Parse(new(ProducerSettings).Declare, propertiesOf(property), nil)
		got := strings.Repeat("problem", len(report.Problems)) + strings.Repeat("warning", len(report.Warnings))
		if got != want || len(report.Unknown) > 0 {
			t.Errorf("%s: want %q, got %v %v %v", property, want, report.Problems, report.Warnings, report.Unknown)
		}
	}
	keys := []string{"bootstrap.servers", "ssl.anything", "sasl.jaas.config", "security.protocol", "request.timeout.ms", "client.id", "linger.ms", "ssl"}
	if i := slices.IndexFunc(keys, func(key string) bool { return !IsConnectionKey(key) }); i != 5 || slices.ContainsFunc(keys[i:], IsConnectionKey) {
		t.Error("IsConnectionKey should hold for the first five of", keys)
	}
}

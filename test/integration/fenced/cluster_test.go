//go:build integration

package fenced

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/test/rig"
)

// The broker that is fenced, and one that stays healthy.
const fenced, healthy int32 = 0, 1

type settings = map[string]string

// cluster places each topic and group on a chosen broker, so that a test fails
// for its own reason only.
type cluster struct {
	*rig.Kafka
	client *kgo.Client
}

func newCluster(t *testing.T) cluster {
	kafka := rig.NewKafka(t, rig.KafkaOptions{Brokers: 3, Fenceable: true, Properties: settings{
		"offsets.topic.num.partitions": "3", // one led by each broker
		"auto.leader.rebalance.enable": "false",
	}})
	client, err := kafka.Client()
	rig.Check(t, err)
	t.Cleanup(client.Close)
	return cluster{kafka, client}
}

// fencedFirst and withoutFenced are values for bootstrap.servers.
func (c cluster) fencedFirst() string { return c.Bootstrap() }

func (c cluster) withoutFenced() string {
	_, others, _ := strings.Cut(c.Bootstrap(), ",")
	return others
}

// topic creates a topic of one partition. Only one that the fenced broker leads has a replica there.
func (c cluster) topic(t *testing.T, name string, leader int32, policy string) string {
	t.Helper()
	topic := kmsg.NewCreateTopicsRequestTopic()
	topic.Topic, topic.NumPartitions, topic.ReplicationFactor = name, -1, -1
	topic.ReplicaAssignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{0, 1, 2}[leader:]}}
	topic.Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: "cleanup.policy", Value: &policy}}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, topic)
	reply, err := request.RequestWith(t.Context(), c.client)
	rig.Check(t, err)
	rig.Check(t, kerr.ErrorForCode(reply.Topics[0].ErrorCode))
	rig.Eventually(t, rig.Patience, func() error { _, err := c.Count(name); return err })
	return name
}

// group returns the id of a new group of workers, whose internal topics exist.
func (c cluster) group(t *testing.T, coordinator, configLeader int32) (id string) {
	t.Helper()
	rig.Eventually(t, rig.Patience, func() error {
		id = rig.Name("group")
		if found := c.Admin.FindGroupCoordinators(t.Context(), id)[id]; found.Err != nil || found.NodeID != coordinator {
			return fmt.Errorf("the coordinator is %+v", found)
		}
		return nil
	})
	c.topic(t, id+"-configs", configLeader, "compact")
	c.topic(t, id+"-offsets", healthy, "compact")
	c.topic(t, id+"-status", healthy, "compact")
	return id
}

func (c cluster) describe(ctx context.Context, group string) (kadm.DescribedGroup, error) {
	described, err := c.Admin.DescribeGroups(ctx, group)
	return described[group], err
}

// pipe is a connector from a topic that the fenced broker leads to one that it does not hold.
type pipe struct {
	cluster
	name, input string // the connector and its output have one name
}

func (c cluster) pipe(t *testing.T) pipe {
	return pipe{c, c.topic(t, rig.Name("copy"), healthy, "delete"), c.topic(t, rig.Name("input"), fenced, "delete")}
}

func (p pipe) config(bootstrap string, extra settings) settings {
	config := settings{
		"connector.class": "KafkaSourceConnector", "source.cluster.bootstrap.servers": bootstrap,
		"topics": p.input, "topic.format": p.name, "batch.interval.ms": "100",
	}
	maps.Copy(config, extra)
	return config
}

// feed writes the numbers from one up to another.
func (p pipe) feed(t *testing.T, from, until int) {
	t.Helper()
	var records []*kgo.Record
	for i := from; i < until; i++ {
		records = append(records, &kgo.Record{Topic: p.input, Value: []byte(strconv.Itoa(i))})
	}
	rig.Check(t, p.Produce(records...))
}

// expect waits until the copy holds the numbers below n, each once and in order.
func (p pipe) expect(t *testing.T, w *rig.Worker, n int) {
	t.Helper()
	rig.Eventually(t, recovery, func() error {
		records, err := p.Read(p.name, rig.ReadCommitted)
		for i, r := range records {
			if string(r.Value) != strconv.Itoa(i) {
				t.Fatalf("record %d of %d is number %s", i, len(records), r.Value)
			}
		}
		status, _ := w.Status(p.name)
		if len(status.Tasks) > 0 && status.Tasks[0].State == "FAILED" {
			t.Fatalf("the task failed: %s", status.Tasks[0].Trace)
		}
		if err == nil && len(records) != n {
			err = fmt.Errorf("%d of %d records are copied, and the status is %+v", len(records), n, status)
		}
		return err
	})
}

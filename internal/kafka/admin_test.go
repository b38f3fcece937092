package kafka

import (
	"errors"
	"maps"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/standin"
)

// oldBrokers is a stand-in that, like Kafka before 2.4, refuses -1 for a new topic's sizes.
func oldBrokers(t *testing.T, versions *kversion.Versions) *writeRig {
	r := newWriteRig(t, standin.KafkaOptions{Brokers: 2, Extra: []kfake.Opt{
		kfake.MaxVersions(versions), kfake.BrokerConfigs(map[string]string{"default.replication.factor": "1"}),
	}})
	r.kafka.ControlKey(int16(kmsg.CreateTopics), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.kafka.KeepControl()
		topic := request.(*kmsg.CreateTopicsRequest).Topics[0]
		reply := request.ResponseKind().(*kmsg.CreateTopicsResponse)
		reply.Topics = []kmsg.CreateTopicsResponseTopic{{Topic: topic.Topic, ErrorCode: kerr.InvalidReplicationFactor.Code}}
		if topic.NumPartitions < 1 || topic.ReplicationFactor < 1 {
			return reply, nil, true
		}
		return nil, nil, false
	})
	return r
}

func TestBrokersBefore24GetRealSizesAndNoEpoch(t *testing.T) {
	for _, versions := range []*kversion.Versions{kversion.V2_1_0(), kversion.V2_3_0()} {
		r := oldBrokers(t, versions)
		_, err := r.client.CreateTopic(r.ctx, TopicSpec{Name: "t", Partitions: -1, Replication: -1})
		r.ok(err)
		topic, err := r.client.Topic(r.ctx, "t")
		if r.ok(err); topic.Partitions[0].LeaderEpoch != -1 || len(topic.Partitions[0].Replicas) != 1 {
			t.Errorf("want no epoch and the brokers' own factor of 1: %+v", topic)
		}
	}
}

func TestEveryRequestFitsKafka21(t *testing.T) {
	r := oldBrokers(t, kversion.V2_1_0())
	c, tp := r.client, TopicPartition{"t", 0}
	_, err := c.CreateTopic(r.ctx, TopicSpec{Name: "t", Partitions: 1, Replication: 1})
	r.ok(errors.Join(err, c.GrowTopic(r.ctx, "t", 2), c.CommitGroupOffsets(r.ctx, "offsets", map[TopicPartition]int64{tp: 7})))
	if offsets, err := c.GroupOffsets(r.ctx, "offsets"); err != nil || offsets[tp] != 7 {
		t.Error(offsets, err)
	}
	member := c.Group(GroupOptions{ID: "g", ProtocolType: "connect", SessionTimeout: time.Minute, RebalanceTimeout: time.Minute})
	joined, err := member.Join(r.ctx, []GroupProtocol{{"p", []byte{}}})
	r.ok(err)
	_, err = member.Sync(r.ctx, map[string][]byte{joined.MemberID: nil})
	r.ok(errors.Join(err, member.Heartbeat(r.ctx), c.FenceProducer(r.ctx, "id")))
	for range 2 { // the second time, there is no such member
		r.ok(c.RemoveMember(r.ctx, "g", joined.MemberID))
	}
	if group, err := c.DescribeGroup(r.ctx, "g"); err != nil || len(group.Members) != 0 {
		t.Error(group, err)
	}
}

func TestSettingsAreSetAndRemovedAndTheRestKept(t *testing.T) {
	for _, versions := range []*kversion.Versions{kversion.Stable(), kversion.V2_2_0()} {
		r := newWriteRig(t, standin.KafkaOptions{Extra: []kfake.Opt{
			kfake.MaxVersions(versions), kfake.BrokerConfigs(map[string]string{"message.max.bytes": "5000000"}),
		}})
		r.ok(r.kafka.CreateTopic("t", 1, propertiesOf("cleanup.policy=compact", "retention.ms=1", "retention.bytes=2")))
		r.ok(r.client.SetTopicConfig(r.ctx, "t", propertiesOf("retention.ms=-1"), "retention.bytes"))
		found, err := r.client.TopicConfigs(r.ctx, []string{"t", "absent"})
		r.ok(err)
		if got := found["t"].Overridden; !maps.Equal(got, propertiesOf("cleanup.policy=compact", "retention.ms=-1")) {
			t.Error(got)
		}
		if !errors.Is(found["absent"].Err, ErrUnknownTopic) {
			t.Error(found["absent"])
		}
	}
}

func TestRefusalsAreToldApart(t *testing.T) {
	withoutDescribe := kversion.Stable()
	withoutDescribe.SetMaxKeyVersion(int16(kmsg.DescribeConfigs), -1)
	r := newWriteRig(t, standin.KafkaOptions{Extra: []kfake.Opt{kfake.MaxVersions(withoutDescribe)}})
	expect := func(err, want error, retriable bool) {
		t.Helper()
		if !errors.Is(err, want) || connect.IsRetriable(err) != retriable {
			t.Errorf("got %v, want %v, retriable: %v", err, want, retriable)
		}
	}
	_, _, err := r.client.TopicConfig(r.ctx, "t")
	expect(err, ErrUnsupported, false)
	_, err = r.client.CreateTopic(r.ctx, TopicSpec{Name: "t", Partitions: 1, Replication: 2})
	expect(err, ErrTooFewBrokers, true)
	for _, code := range []*kerr.Error{kerr.InvalidConfig, kerr.PolicyViolation, kerr.InvalidRequest} {
		r.fault(kmsg.CreateTopics, code, 1)
		_, err = r.client.CreateTopic(r.ctx, TopicSpec{Name: "t", Partitions: 1, Replication: 1})
		expect(err, ErrSettingRefused, false)
	}
}

func TestADenialNamesTheRightAndTheResource(t *testing.T) {
	r := newWriteRig(t, standin.KafkaOptions{})
	r.ok(r.kafka.CreateTopic("t", 1, nil))
	c, offsets := r.client, map[TopicPartition]int64{{"t", 0}: 0}
	for _, denial := range []struct {
		key  kmsg.Key
		code *kerr.Error
		call func() error
		want string
	}{
		{kmsg.Metadata, kerr.TopicAuthorizationFailed, func() error { _, err := c.Topic(r.ctx, "t"); return err }, `Describe on topic "t"`},
		{kmsg.CreateTopics, kerr.TopicAuthorizationFailed, func() error {
			_, err := c.CreateTopic(r.ctx, TopicSpec{Name: "u", Partitions: 1, Replication: 1})
			return err
		}, `Create on topic "u"`},
		{kmsg.CreatePartitions, kerr.TopicAuthorizationFailed, func() error { return c.GrowTopic(r.ctx, "t", 2) }, `Alter on topic "t"`},
		{kmsg.DescribeConfigs, kerr.TopicAuthorizationFailed, func() error { _, _, err := c.TopicConfig(r.ctx, "t"); return err }, `DescribeConfigs on topic "t"`},
		{kmsg.IncrementalAlterConfigs, kerr.TopicAuthorizationFailed, func() error { return c.SetTopicConfig(r.ctx, "t", nil, "retention.ms") }, `AlterConfigs on topic "t"`},
		{kmsg.OffsetCommit, kerr.TopicAuthorizationFailed, func() error { return c.CommitGroupOffsets(r.ctx, "g", offsets) }, `Read on topic "t"`},
		{kmsg.OffsetCommit, kerr.GroupAuthorizationFailed, func() error { return c.CommitGroupOffsets(r.ctx, "g", offsets) }, `Read on group "g"`},
		{kmsg.JoinGroup, kerr.GroupAuthorizationFailed, func() error { _, err := c.Group(GroupOptions{ID: "g"}).Join(r.ctx, nil); return err }, `Read on group "g"`},
		{kmsg.InitProducerID, kerr.TransactionalIDAuthorizationFailed, func() error { return c.FenceProducer(r.ctx, "x") }, `Write on transactional id "x"`},
	} {
		r.fault(denial.key, denial.code, 1)
		err := denial.call()
		if mentions(t, err, "grant "+denial.want); !errors.Is(err, ErrDenied) {
			t.Error(err)
		}
	}
}

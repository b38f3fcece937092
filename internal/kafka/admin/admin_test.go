package admin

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
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/group"
	"github.com/penstock-connect/penstock/internal/kafka/kafkatest"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/internal/standin"
)

func TestAdminCalls(t *testing.T) {
	for _, versions := range []*kversion.Versions{kversion.Stable(), kversion.V2_8_0()} {
		r := kafkatest.New(t, standin.KafkaOptions{Brokers: 3, Extra: []kfake.Opt{kfake.ClusterID("c"), kfake.MaxVersions(versions)}})
		c := r.Client
		if info, err := c.Cluster(r.Ctx); err != nil || info != (cluster.Info{ID: "c", Brokers: 3}) {
			t.Fatal(info, err)
		}
		if _, err := c.Topic(r.Ctx, "t"); !errors.Is(err, kafka.ErrUnknownTopic) {
			t.Fatal(err)
		}
		for _, want := range []bool{true, false} {
			spec := TopicSpec{Name: "t", Partitions: 2, Replication: -1, Config: map[string]string{"cleanup.policy": "compact"}}
			if created, err := CreateTopic(r.Ctx, c, spec); err != nil || created != want {
				t.Fatal(created, err)
			}
		}
		r.Must(GrowTopic(r.Ctx, c, "t", 4))
		r.Must(GrowTopic(r.Ctx, c, "t", 3))
		if topics, err := c.Topics(r.Ctx); err != nil || len(topics) != 1 || len(topics[0].Partitions) != 4 || topics[0].ID == "" {
			t.Fatal(topics, err)
		}
		r.Must(SetTopicConfig(r.Ctx, c, "t", map[string]string{"retention.ms": "-1"}))
		all, own, err := TopicConfig(r.Ctx, c, "t")
		if err != nil || len(all) <= 2 || !maps.Equal(own, kafkatest.Properties("cleanup.policy=compact", "retention.ms=-1")) {
			t.Fatal(own, err)
		}
		w := producer.NewWriter(r.Client, new(producer.Settings), producer.Options{})
		t.Cleanup(w.Close)
		r.Must(w.Send(r.Ctx, producer.Message{Topic: "t", Key: []byte("k")}))
	}
}

func TestGroupOffsets(t *testing.T) {
	r := kafkatest.New(t, standin.KafkaOptions{Brokers: 2})
	r.Must(r.Kafka.CreateTopic("t", 4, nil))
	if none, err := GroupOffsets(r.Ctx, r.Client, "g"); err != nil || len(none) != 0 {
		t.Fatal(none, err)
	}
	offsets := map[kafka.TopicPartition]int64{{Topic: "t", Partition: 0}: 2, {Topic: "t", Partition: 3}: 0}
	r.Must(CommitGroupOffsets(r.Ctx, r.Client, "g", offsets))
	if stored, err := GroupOffsets(r.Ctx, r.Client, "g"); err != nil || !maps.Equal(stored, offsets) {
		t.Fatal(stored, err)
	}
	r.Fault(kmsg.OffsetCommit, kerr.UnknownMemberID, 1)
	kafkatest.Mentions(t, CommitGroupOffsets(r.Ctx, r.Client, "g", offsets), "live members")
}

// oldBrokers is a stand-in that, like Kafka before 2.4, refuses -1 for a new topic's sizes.
func oldBrokers(t *testing.T, versions *kversion.Versions) *kafkatest.Rig {
	r := kafkatest.New(t, standin.KafkaOptions{Brokers: 2, Extra: []kfake.Opt{
		kfake.MaxVersions(versions), kfake.BrokerConfigs(map[string]string{"default.replication.factor": "1"}),
	}})
	r.Kafka.ControlKey(int16(kmsg.CreateTopics), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.Kafka.KeepControl()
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
		_, err := CreateTopic(r.Ctx, r.Client, TopicSpec{Name: "t", Partitions: -1, Replication: -1})
		r.Must(err)
		topic, err := r.Client.Topic(r.Ctx, "t")
		if r.Must(err); topic.Partitions[0].LeaderEpoch != -1 || len(topic.Partitions[0].Replicas) != 1 {
			t.Errorf("want no epoch and the brokers' own factor of 1: %+v", topic)
		}
	}
}

func TestEveryRequestFitsKafka21(t *testing.T) {
	r := oldBrokers(t, kversion.V2_1_0())
	c, tp := r.Client, kafka.TopicPartition{Topic: "t", Partition: 0}
	_, err := CreateTopic(r.Ctx, c, TopicSpec{Name: "t", Partitions: 1, Replication: 1})
	r.Must(errors.Join(err, GrowTopic(r.Ctx, c, "t", 2), CommitGroupOffsets(r.Ctx, c, "offsets", map[kafka.TopicPartition]int64{tp: 7})))
	if offsets, err := GroupOffsets(r.Ctx, c, "offsets"); err != nil || offsets[tp] != 7 {
		t.Error(offsets, err)
	}
	member := group.Named(c, "g").NewMember(group.Options{ProtocolType: "connect", SessionTimeout: time.Minute, RebalanceTimeout: time.Minute})
	joined, err := member.Join(r.Ctx, []group.Protocol{{Name: "p", Metadata: []byte{}}})
	r.Must(err)
	_, err = member.Sync(r.Ctx, map[string][]byte{joined.MemberID: nil})
	r.Must(errors.Join(err, member.Heartbeat(r.Ctx), producer.Fence(r.Ctx, c, "id")))
	for range 2 { // the second time, there is no such member
		r.Must(group.Named(c, "g").RemoveMember(r.Ctx, joined.MemberID))
	}
	if described, err := group.Named(c, "g").Describe(r.Ctx); err != nil || len(described.Members) != 0 {
		t.Error(described, err)
	}
}

func TestSettingsAreSetAndRemovedAndTheRestKept(t *testing.T) {
	for _, versions := range []*kversion.Versions{kversion.Stable(), kversion.V2_2_0()} {
		r := kafkatest.New(t, standin.KafkaOptions{Extra: []kfake.Opt{
			kfake.MaxVersions(versions), kfake.BrokerConfigs(map[string]string{"message.max.bytes": "5000000"}),
		}})
		r.Must(r.Kafka.CreateTopic("t", 1, kafkatest.Properties("cleanup.policy=compact", "retention.ms=1", "retention.bytes=2")))
		r.Must(SetTopicConfig(r.Ctx, r.Client, "t", kafkatest.Properties("retention.ms=-1"), "retention.bytes"))
		found, err := TopicConfigs(r.Ctx, r.Client, []string{"t", "absent"})
		r.Must(err)
		if got := found["t"].Overridden; !maps.Equal(got, kafkatest.Properties("cleanup.policy=compact", "retention.ms=-1")) {
			t.Error(got)
		}
		if !errors.Is(found["absent"].Err, kafka.ErrUnknownTopic) {
			t.Error(found["absent"])
		}
	}
}

func TestRefusalsAreToldApart(t *testing.T) {
	withoutDescribe := kversion.Stable()
	withoutDescribe.SetMaxKeyVersion(int16(kmsg.DescribeConfigs), -1)
	r := kafkatest.New(t, standin.KafkaOptions{Extra: []kfake.Opt{kfake.MaxVersions(withoutDescribe)}})
	expect := func(err, want error, retriable bool) {
		t.Helper()
		if !errors.Is(err, want) || connect.IsRetriable(err) != retriable {
			t.Errorf("got %v, want %v, retriable: %v", err, want, retriable)
		}
	}
	_, _, err := TopicConfig(r.Ctx, r.Client, "t")
	expect(err, kafka.ErrUnsupported, false)
	_, err = CreateTopic(r.Ctx, r.Client, TopicSpec{Name: "t", Partitions: 1, Replication: 2})
	expect(err, kafka.ErrTooFewBrokers, true)
	for _, code := range []*kerr.Error{kerr.InvalidConfig, kerr.PolicyViolation, kerr.InvalidRequest} {
		r.Fault(kmsg.CreateTopics, code, 1)
		_, err = CreateTopic(r.Ctx, r.Client, TopicSpec{Name: "t", Partitions: 1, Replication: 1})
		expect(err, kafka.ErrSettingRefused, false)
	}
}

func TestADenialNamesTheRightAndTheResource(t *testing.T) {
	r := kafkatest.New(t, standin.KafkaOptions{})
	r.Must(r.Kafka.CreateTopic("t", 1, nil))
	c, offsets := r.Client, map[kafka.TopicPartition]int64{{Topic: "t", Partition: 0}: 0}
	for _, denial := range []struct {
		key  kmsg.Key
		code *kerr.Error
		call func() error
		want string
	}{
		{kmsg.Metadata, kerr.TopicAuthorizationFailed, func() error { _, err := c.Topic(r.Ctx, "t"); return err }, `Describe on topic "t"`},
		{kmsg.CreateTopics, kerr.TopicAuthorizationFailed, func() error {
			_, err := CreateTopic(r.Ctx, c, TopicSpec{Name: "u", Partitions: 1, Replication: 1})
			return err
		}, `Create on topic "u"`},
		{kmsg.CreatePartitions, kerr.TopicAuthorizationFailed, func() error { return GrowTopic(r.Ctx, c, "t", 2) }, `Alter on topic "t"`},
		{kmsg.DescribeConfigs, kerr.TopicAuthorizationFailed, func() error { _, _, err := TopicConfig(r.Ctx, c, "t"); return err }, `DescribeConfigs on topic "t"`},
		{kmsg.IncrementalAlterConfigs, kerr.TopicAuthorizationFailed, func() error { return SetTopicConfig(r.Ctx, c, "t", nil, "retention.ms") }, `AlterConfigs on topic "t"`},
		{kmsg.OffsetCommit, kerr.TopicAuthorizationFailed, func() error { return CommitGroupOffsets(r.Ctx, c, "g", offsets) }, `Read on topic "t"`},
		{kmsg.OffsetCommit, kerr.GroupAuthorizationFailed, func() error { return CommitGroupOffsets(r.Ctx, c, "g", offsets) }, `Read on group "g"`},
		{kmsg.JoinGroup, kerr.GroupAuthorizationFailed, func() error { _, err := group.Named(c, "g").NewMember(group.Options{}).Join(r.Ctx, nil); return err }, `Read on group "g"`},
		{kmsg.InitProducerID, kerr.TransactionalIDAuthorizationFailed, func() error { return producer.Fence(r.Ctx, c, "x") }, `Write on transactional id "x"`},
	} {
		r.Fault(denial.key, denial.code, 1)
		err := denial.call()
		if kafkatest.Mentions(t, err, "grant "+denial.want); !errors.Is(err, kafka.ErrDenied) {
			t.Error(err)
		}
	}
}

package aclsync

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/internal/kafka/kafkatest"
	"github.com/penstock-connect/penstock/internal/standin"
)

func allow(topic, principal string, operation admin.Operation) admin.TopicACL {
	return admin.TopicACL{Topic: topic, Principal: "User:" + principal, Host: "*", Operation: operation}
}

func deny(topic, principal string, operation admin.Operation) admin.TopicACL {
	acl := allow(topic, principal, operation)
	acl.Deny = true
	return acl
}

func mirrorOrders() Sync {
	return Sync{Mirrors: func(topic string) (bool, error) { return topic == "orders", nil }, Rename: func(topic string) string { return "A." + topic }}
}

func TestACopyGetsNoRightToBeWritten(t *testing.T) {
	const describe = admin.Operation(kmsg.ACLOperationDescribe)
	got, err := mirrorOrders().translate([]admin.TopicACL{
		allow("orders", "owner", admin.OperationAll), allow("orders", "owner", admin.OperationRead), allow("orders", "writer", admin.OperationWrite),
		allow("orders", "monitor", describe), allow("other", "reader", admin.OperationRead),
		deny("orders", "banned", admin.OperationAll), deny("orders", "reader", admin.OperationWrite),
	})
	want := []admin.TopicACL{
		deny("A.orders", "banned", admin.OperationAll), deny("A.orders", "reader", admin.OperationWrite),
		allow("A.orders", "owner", admin.OperationRead), allow("A.orders", "monitor", describe),
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}

func newClusters(t *testing.T) (source, target *kafkatest.Rig, sync Sync) {
	source, target, sync = kafkatest.New(t, standin.KafkaOptions{}), kafkatest.New(t, standin.KafkaOptions{}), mirrorOrders()
	sync.Source, sync.Target = source.Client, target.Client
	source.Must(admin.CreateTopicACLs(source.Ctx, source.Client, []admin.TopicACL{allow("orders", "reader", admin.OperationRead)}))
	return source, target, sync
}

func TestOnlyWhatTheTargetLacksIsCreated(t *testing.T) {
	_, target, sync := newClusters(t)
	own := deny("A.orders", "local", admin.OperationRead)
	target.Must(admin.CreateTopicACLs(target.Ctx, target.Client, []admin.TopicACL{own}))
	target.Must(sync.Once(target.Ctx))
	got, err := admin.TopicACLs(target.Ctx, target.Client)
	if err != nil || len(got) != 2 || !slices.Contains(got, own) || !slices.Contains(got, allow("A.orders", "reader", admin.OperationRead)) {
		t.Fatalf("the target has %v, %v", got, err)
	}
	target.Fault(kmsg.CreateACLs, kerr.ClusterAuthorizationFailed, -1)
	target.Must(sync.Once(target.Ctx))
}

func TestAWildcardReachesOnlyTheCopies(t *testing.T) {
	source, target, sync := newClusters(t)
	sync.Mirrors, sync.Rename = func(topic string) (bool, error) { return topic != "excluded", nil }, func(topic string) string { return topic }
	source.Must(source.Kafka.CreateTopic("orders", 1, nil))
	source.Must(source.Kafka.CreateTopic("excluded", 1, nil))
	source.Must(admin.CreateTopicACLs(source.Ctx, source.Client, []admin.TopicACL{allow("*", "root", admin.OperationAll)}))
	source.Must(sync.Once(source.Ctx))
	got, err := admin.TopicACLs(target.Ctx, target.Client)
	if err != nil || len(got) != 2 || !slices.Contains(got, allow("orders", "root", admin.OperationRead)) {
		t.Errorf("the target has %v, %v", got, err)
	}
}

func TestClustersThatRefuse(t *testing.T) {
	source, target, sync := newClusters(t)
	source.Fault(kmsg.DescribeACLs, kerr.SecurityDisabled, 1)
	source.Must(sync.Once(source.Ctx))
	source.Fault(kmsg.DescribeACLs, kerr.ClusterAuthorizationFailed, 1)
	kafkatest.Mentions(t, sync.Once(source.Ctx), "source cluster", "grant Describe on cluster")
	target.Fault(kmsg.CreateACLs, kerr.ClusterAuthorizationFailed, 1)
	kafkatest.Mentions(t, sync.Once(source.Ctx), "target cluster", "grant Alter on cluster")
	target.Fault(kmsg.DescribeACLs, kerr.SecurityDisabled, -1)
	target.Fault(kmsg.CreateACLs, kerr.SecurityDisabled, -1)
	source.Must(sync.Once(source.Ctx))
}

package rig

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// Project is the Google Cloud project that the emulator's helpers work in.
const Project = "rig"

// A publish request stays under the service's and the emulator's limits.
const (
	publishMessages = 1000
	publishBytes    = 3 << 20
)

// Message is a Pub/Sub message.
type Message = pubsubpb.PubsubMessage

// Emulator is Google's Pub/Sub emulator. It speaks gRPC and REST on one port,
// in plaintext, and takes no credentials. Its helpers take short names.
type Emulator struct {
	*Process
	Addr string // host:port
	// Publisher and Subscriber are raw clients, for what the helpers lack.
	Publisher  pubsubpb.PublisherClient
	Subscriber pubsubpb.SubscriberClient

	conn  *grpc.ClientConn
	twins sync.Mutex // held while one is read
}

// NewEmulator is StartEmulator for the length of a test.
func NewEmulator(t testing.TB) *Emulator {
	t.Helper()
	e, err := StartEmulator(JVM{})
	return adopt(t, e, err)
}

// StartEmulator starts an emulator and returns when it serves. It keeps its
// backlog in memory, so the heap defaults to 2g.
func StartEmulator(jvm JVM) (*Emulator, error) {
	script, err := findEmulator()
	if err != nil {
		return nil, err
	}
	addr, err := FreeAddr()
	if err != nil {
		return nil, err
	}
	if jvm.Heap == "" {
		jvm.Heap = "2g"
	}
	host, port, _ := net.SplitHostPort(addr)
	env := []string{"JAVA_OPTS=" + strings.Join(jvm.flags(), " ")}
	p, err := StartProcess("emulator", env, script, "--host="+host, "--port="+port)
	if err != nil {
		return nil, err
	}
	e := &Emulator{Process: p, Addr: addr}
	if err := e.connect(); err != nil {
		e.Stop()
		return nil, err
	}
	return e, nil
}

func findEmulator() (string, error) {
	if script := os.Getenv("PENSTOCK_RIG_EMULATOR"); script != "" {
		return script, nil
	}
	const fix = "run `gcloud components install pubsub-emulator`, or set PENSTOCK_RIG_EMULATOR to its cloud-pubsub-emulator script"
	gcloud, err := exec.LookPath("gcloud")
	if err == nil {
		gcloud, err = filepath.EvalSymlinks(gcloud)
	}
	if err != nil {
		return "", fmt.Errorf("%w: install the gcloud SDK and %s", err, fix)
	}
	script := filepath.Join(gcloud, "../../platform/pubsub-emulator/bin/cloud-pubsub-emulator")
	if !exists(script) {
		return "", fmt.Errorf("%s is missing: %s", script, fix)
	}
	return script, nil
}

func (e *Emulator) connect() error {
	// Waiting for the port first keeps gRPC out of its reconnection backoff.
	err := e.await(func() error {
		conn, err := net.DialTimeout("tcp", e.Addr, time.Second)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	if err != nil {
		return err
	}
	e.conn, err = grpc.NewClient("passthrough:///"+e.Addr, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithNoProxy(), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(1<<30)))
	if err != nil {
		return err
	}
	e.Publisher, e.Subscriber = pubsubpb.NewPublisherClient(e.conn), pubsubpb.NewSubscriberClient(e.conn)
	return e.await(func() error {
		ctx, cancel := patient()
		defer cancel()
		_, err := e.Publisher.ListTopics(ctx, &pubsubpb.ListTopicsRequest{Project: "projects/" + Project})
		return err
	})
}

// Env is the environment entry that points a worker at the emulator.
func (e *Emulator) Env() string { return "PUBSUB_EMULATOR_HOST=" + e.Addr }

// Stop kills the emulator.
func (e *Emulator) Stop() {
	if e.conn != nil {
		e.conn.Close()
	}
	e.Process.Stop()
}

// TopicPath is the full name of a topic in Project.
func TopicPath(topic string) string { return "projects/" + Project + "/topics/" + topic }

// SubscriptionPath is the full name of a subscription in Project.
func SubscriptionPath(subscription string) string {
	return "projects/" + Project + "/subscriptions/" + subscription
}

// CreateTopic creates a topic.
func (e *Emulator) CreateTopic(topic string) error {
	ctx, cancel := patient()
	defer cancel()
	_, err := e.Publisher.CreateTopic(ctx, &pubsubpb.Topic{Name: TopicPath(topic)})
	return err
}

// CreateSubscription subscribes to a topic with an ack deadline of 10 s. Edits
// can change the subscription first, as [Ordered] does.
func (e *Emulator) CreateSubscription(subscription, topic string, edits ...func(*pubsubpb.Subscription)) error {
	ctx, cancel := patient()
	defer cancel()
	s := &pubsubpb.Subscription{Name: SubscriptionPath(subscription), Topic: TopicPath(topic), AckDeadlineSeconds: 10}
	for _, edit := range edits {
		edit(s)
	}
	if _, err := e.Subscriber.CreateSubscription(ctx, s); err != nil {
		return err
	}
	_, err := e.Subscriber.CreateSubscription(ctx, &pubsubpb.Subscription{
		Name: twinPath(subscription), Topic: s.Topic, Filter: s.Filter, AckDeadlineSeconds: 600})
	if status.Code(err) == codes.AlreadyExists { // the subscription was deleted and made again
		return nil
	}
	return err
}

// twinPath names a second subscription that gets the same messages. Unacked
// needs it, as the emulator's snapshots hold acks but no messages.
func twinPath(subscription string) string { return SubscriptionPath(subscription + "-twin") }

// Ordered turns on a subscription's message ordering.
func Ordered(s *pubsubpb.Subscription) { s.EnableMessageOrdering = true }

// Publish publishes any number of messages, in order, and returns their IDs.
func (e *Emulator) Publish(topic string, messages ...*Message) ([]string, error) {
	ctx, cancel := patient()
	defer cancel()
	var ids []string
	for len(messages) > 0 {
		n := nextRequest(messages)
		reply, err := e.Publisher.Publish(ctx, &pubsubpb.PublishRequest{Topic: TopicPath(topic), Messages: messages[:n]})
		if err != nil {
			return ids, fmt.Errorf("publish to %s: %w", topic, err)
		}
		ids, messages = append(ids, reply.MessageIds...), messages[n:]
	}
	return ids, nil
}

// nextRequest counts the leading messages that can share a request.
func nextRequest(messages []*Message) int {
	size := 0
	for i, m := range messages {
		size += proto.Size(m)
		if i > 0 && (i == publishMessages || size > publishBytes || m.OrderingKey != messages[0].OrderingKey) {
			return i
		}
	}
	return len(messages)
}

// Unacked returns the messages that a subscription still owes, those leased to
// a subscriber included, without disturbing it. It reads them from a snapshot,
// since a pull cannot see leased messages. The subscription must come from
// CreateSubscription.
func (e *Emulator) Unacked(subscription string) (messages []*Message, err error) {
	e.twins.Lock()
	defer e.twins.Unlock()
	ctx, cancel := patient()
	defer cancel()
	snapshot, err := e.Subscriber.CreateSnapshot(ctx, &pubsubpb.CreateSnapshotRequest{
		Name: "projects/" + Project + "/snapshots/" + Name("unacked"), Subscription: SubscriptionPath(subscription)})
	if err != nil {
		return nil, fmt.Errorf("snapshot %s: %w", subscription, err)
	}
	defer func() {
		_, failed := e.Subscriber.DeleteSnapshot(ctx, &pubsubpb.DeleteSnapshotRequest{Snapshot: snapshot.Name})
		err = errors.Join(err, failed)
	}()
	twin := twinPath(subscription)
	seek := &pubsubpb.SeekRequest{Subscription: twin, Target: &pubsubpb.SeekRequest_Snapshot{Snapshot: snapshot.Name}}
	if _, err := e.Subscriber.Seek(ctx, seek); err != nil {
		return nil, err
	}
	return e.pullAll(ctx, twin)
}

func (e *Emulator) pullAll(ctx context.Context, path string) ([]*Message, error) {
	var messages []*Message
	for {
		//nolint:staticcheck // Only an immediate return tells an empty subscription from a slow one.
		request := &pubsubpb.PullRequest{Subscription: path, MaxMessages: 1000, ReturnImmediately: true}
		reply, err := e.Subscriber.Pull(ctx, request)
		if len(reply.GetReceivedMessages()) == 0 {
			return messages, err
		}
		for _, received := range reply.ReceivedMessages {
			messages = append(messages, received.Message)
		}
	}
}

// WaitEmpty waits until every message of a subscription is acked.
func (e *Emulator) WaitEmpty(subscription string) error {
	return Wait(Patience, func() error {
		messages, err := e.Unacked(subscription)
		if err == nil && len(messages) > 0 {
			return fmt.Errorf("subscription %s has %d unacked messages", subscription, len(messages))
		}
		return err
	})
}

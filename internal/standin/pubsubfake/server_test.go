package pubsubfake_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
)

const subscription = "projects/p/subscriptions/s"

type fixture struct {
	*pubsubfake.Server
	t      *testing.T
	client pb.SubscriberClient
}

func start(t *testing.T, options pubsubfake.SubscriptionOptions, bodies ...string) fixture {
	t.Parallel()
	server, err := pubsubfake.Start(0)
	must(t, err)
	t.Cleanup(server.Close)
	conn, err := grpc.NewClient(server.Addr(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	server.CreateSubscription("p", "t", "s", options)
	for _, body := range bodies {
		_, err := server.Publish("p", "t", pubsubfake.Message{Data: []byte(body), OrderingKey: body[:1]})
		must(t, err)
	}
	return fixture{server, t, pb.NewSubscriberClient(conn)}
}

// pull checks what a unary pull brings, and returns the ack IDs.
func (f fixture) pull(limit int32, want ...string) []string {
	f.t.Helper()
	response, err := f.client.Pull(f.t.Context(), &pb.PullRequest{Subscription: subscription, MaxMessages: limit})
	must(f.t, err)
	return f.expect(response.ReceivedMessages, want...)
}

func (f fixture) expect(received []*pb.ReceivedMessage, want ...string) (ackIDs []string) {
	f.t.Helper()
	var got []string
	for _, r := range received {
		got, ackIDs = append(got, string(r.Message.Data)), append(ackIDs, r.AckId)
	}
	if !slices.Equal(got, want) {
		f.t.Fatalf("got %q, want %q", got, want)
	}
	return ackIDs
}

func (f fixture) stream(first *pb.StreamingPullRequest) func() ([]*pb.ReceivedMessage, error) {
	stream, err := f.client.StreamingPull(f.t.Context())
	must(f.t, err)
	first.Subscription, first.StreamAckDeadlineSeconds = subscription, 600
	must(f.t, stream.Send(first))
	return func() ([]*pb.ReceivedMessage, error) {
		response, err := stream.Recv()
		return response.GetReceivedMessages(), err
	}
}

func (f fixture) next(receive func() ([]*pb.ReceivedMessage, error), want ...string) []string {
	f.t.Helper()
	received, err := receive()
	must(f.t, err)
	return f.expect(received, want...)
}

func (f fixture) ack(want codes.Code, ids ...string) {
	f.t.Helper()
	if _, err := f.client.Acknowledge(f.t.Context(), &pb.AcknowledgeRequest{Subscription: subscription, AckIds: ids}); status.Code(err) != want {
		f.t.Fatalf("the ack gave %v, want %v", err, want)
	}
}

func (f fixture) backlog(want int) {
	f.t.Helper()
	if stats := f.Stats("p", "s"); stats.Backlog != want {
		f.t.Fatalf("want a backlog of %d: %+v", want, stats)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestLeaseExpiresAndItsAckIDWithIt(t *testing.T) {
	f := start(t, pubsubfake.SubscriptionOptions{MaxLease: time.Millisecond}, "a")
	receive := f.stream(&pb.StreamingPullRequest{})
	old := f.next(receive, "a")
	f.next(receive, "a")
	f.ack(codes.OK, old...)
	f.ack(codes.InvalidArgument, "made-up")
	f.backlog(1)
}

func TestExactlyOnceRefusesAnOldAckID(t *testing.T) {
	f := start(t, pubsubfake.SubscriptionOptions{ExactlyOnce: true}, "a")
	old := f.pull(1, "a")
	f.Redeliver("p", "s")
	f.ack(codes.InvalidArgument, old...)
	f.ack(codes.OK, f.pull(1, "a")...)
	f.backlog(0)
}

func TestExactlyOnceWithOrderingRefusesAnEarlyAck(t *testing.T) {
	f := start(t, pubsubfake.SubscriptionOptions{ExactlyOnce: true, Ordered: true}, "a1", "a2", "a3")
	ids := f.pull(3, "a1", "a2", "a3")
	f.ack(codes.InvalidArgument, ids[1], ids[0])
	f.backlog(2)
	f.ack(codes.OK, ids[1:]...)
	f.backlog(0)
}

func TestFlowControl(t *testing.T) {
	for _, limit := range []*pb.StreamingPullRequest{{MaxOutstandingMessages: 2}, {MaxOutstandingBytes: 4}} {
		t.Run(fmt.Sprint(limit.MaxOutstandingMessages), func(t *testing.T) {
			f := start(t, pubsubfake.SubscriptionOptions{}, "a", "b", "c", "d")
			receive := f.stream(limit)
			f.ack(codes.OK, f.next(receive, "a", "b")[0])
			f.next(receive, "c")
		})
	}
}

func TestOrderedMessageTakesItsSuccessorsBack(t *testing.T) {
	f := start(t, pubsubfake.SubscriptionOptions{Ordered: true}, "a1", "a2", "b1", "a3", "a4")
	ids := f.pull(3, "a1", "a2", "a3")
	f.pull(9, "b1")
	f.ack(codes.OK, ids[0], ids[2])
	f.pull(9)
	_, err := f.client.ModifyAckDeadline(t.Context(), &pb.ModifyAckDeadlineRequest{Subscription: subscription, AckIds: ids[1:2]})
	must(t, err)
	f.ack(codes.OK, f.pull(9, "a2", "a3", "a4")...)
	f.backlog(1)
}

func TestFaults(t *testing.T) {
	f := start(t, pubsubfake.SubscriptionOptions{RetainAcked: true}, "a")
	receive := f.stream(&pb.StreamingPullRequest{})
	ids := f.next(receive, "a")
	f.SetFaults(pubsubfake.Faults{RefuseAcks: codes.Internal})
	f.ack(codes.Internal, ids...)
	f.SetFaults(pubsubfake.Faults{LoseAcks: 1})
	f.ack(codes.OK, ids...)
	f.SetFaults(pubsubfake.Faults{Outage: codes.Unavailable})
	f.ack(codes.Unavailable, ids...)
	if _, err := receive(); status.Code(err) != codes.Unavailable {
		t.Errorf("the stream ended with %v", err)
	}
	f.backlog(1)
	f.SetFaults(pubsubfake.Faults{})
	f.ack(codes.OK, ids...)
	f.backlog(0)
	must(t, f.Replay("p", "s"))
	f.pull(1, "a")
}

func TestSizeLimits(t *testing.T) {
	f := start(t, pubsubfake.SubscriptionOptions{})
	for limit, sized := range map[int]func(int) pubsubfake.Message{
		10 << 20: func(n int) pubsubfake.Message { return pubsubfake.Message{Data: make([]byte, n)} },
		256: func(n int) pubsubfake.Message {
			return pubsubfake.Message{Attributes: map[string]string{strings.Repeat("k", n): ""}}
		},
		1024: func(n int) pubsubfake.Message {
			return pubsubfake.Message{Attributes: map[string]string{"k": strings.Repeat("v", n)}}
		},
		100: func(n int) pubsubfake.Message {
			m := pubsubfake.Message{Attributes: map[string]string{}}
			for i := range n {
				m.Attributes[fmt.Sprint(i)] = ""
			}
			return m
		},
	} {
		_, at := f.Publish("p", "t", sized(limit))
		_, over := f.Publish("p", "t", sized(limit+1))
		if at != nil || status.Code(over) != codes.InvalidArgument {
			t.Errorf("at the limit of %d: %v; over it: %v", limit, at, over)
		}
	}
}

func TestPublishRequestsAreChecked(t *testing.T) {
	f := start(t, pubsubfake.SubscriptionOptions{})
	conn, err := grpc.NewClient(f.Addr(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	defer conn.Close()
	data := []byte("x")
	for name, test := range map[string]struct {
		messages []*pb.PubsubMessage
		want     codes.Code
	}{
		"a client's attribute":     {[]*pb.PubsubMessage{{Attributes: map[string]string{"googclient_x": ""}}}, codes.OK},
		"a reserved attribute":     {[]*pb.PubsubMessage{{Attributes: map[string]string{"Google": ""}}}, codes.InvalidArgument},
		"an ordering key alone":    {[]*pb.PubsubMessage{{OrderingKey: "a"}}, codes.InvalidArgument},
		"two ordering keys":        {[]*pb.PubsubMessage{{Data: data, OrderingKey: "a"}, {Data: data}}, codes.FailedPrecondition},
		"too large by its framing": {[]*pb.PubsubMessage{{Data: make([]byte, 10_000_000)}}, codes.InvalidArgument},
	} {
		_, err := pb.NewPublisherClient(conn).Publish(t.Context(), &pb.PublishRequest{Topic: "projects/p/topics/t", Messages: test.messages})
		if status.Code(err) != test.want {
			t.Errorf("%s: got %v, want %v", name, err, test.want)
		}
	}
}

func TestREST(t *testing.T) {
	f := start(t, pubsubfake.SubscriptionOptions{})
	for _, step := range [][4]string{
		{"PUT", "topics/r", "", `200 {"name":"projects/p/topics/r"}`},
		{"PUT", "topics/r", "{}", `409 {"error":{"code":409`},
		{"PUT", "subscriptions/r", `{"topic":"projects/p/topics/none"}`, `404`},
		{"PUT", "subscriptions/r", `{"topic":"projects/p/topics/r","ackDeadlineSeconds":20}`, `"ackDeadlineSeconds":20`},
		{"POST", "topics/r:publish", `{"messages":[{"data":"aGk=","attributes":{"a":"b"}}]}`, `200 {"messageIds":["1"]}`},
		{"POST", "topics/r:publish", `{"messages":[{"data":"not base64!"}]}`, `must be base64`},
		{"POST", "topics/r:publish", `{"messages":[{}]}`, `INVALID_ARGUMENT`},
		{"POST", "subscriptions/r:pull", `{"maxMessages":5}`, `"data":"aGk=","attributes":{"a":"b"}`},
		{"POST", "subscriptions/r:acknowledge", `{"ackIds":["1"]}`, `200 {}`},
		{"DELETE", "subscriptions/r", "", `200 {}`},
		{"GET", "subscriptions/r", "", `NOT_FOUND`},
		{"GET", "schemas", "", `does not serve`},
	} {
		request, err := http.NewRequestWithContext(t.Context(), step[0], "http://"+f.Addr()+"/v1/projects/p/"+step[1], strings.NewReader(step[2]))
		must(t, err)
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		body, err := io.ReadAll(response.Body)
		must(t, err)
		must(t, response.Body.Close())
		if got := fmt.Sprintf("%d %s", response.StatusCode, body); !strings.Contains(got, step[3]) {
			t.Errorf("%s %s: got %s, want %s", step[0], step[1], got, step[3])
		}
	}
}

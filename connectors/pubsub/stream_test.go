package pubsub

import (
	"context"
	"fmt"
	"net"
	"testing"

	gpubsub "cloud.google.com/go/pubsub/v2"
	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// doorman notes how each stream is opened, and refuses it.
type doorman struct {
	pb.UnimplementedSubscriberServer
	openings chan string
}

func (d doorman) StreamingPull(stream pb.Subscriber_StreamingPullServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	headers, _ := metadata.FromIncomingContext(stream.Context())
	first.ClientId = fmt.Sprint(first.ClientId != "")
	d.openings <- fmt.Sprint(first, headers["x-goog-request-params"], headers["content-type"])
	return status.Error(codes.InvalidArgument, "refused") // which neither client retries
}

func TestStreamsOpenAsGooglesClientOpensThem(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server, d := grpc.NewServer(), doorman{openings: make(chan string, 2)}
	pb.RegisterSubscriberServer(server, d)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	r := newFixture(t, plain, settings{"pubsub.endpoint": listener.Addr().String()}).open()
	_, err = r.pollFor(patience, 1)
	mentions(t, err, "refused")

	conn, err := r.dialer.dial()
	must(t, err)
	defer conn.Close()
	client, err := gpubsub.NewClient(t.Context(), "p", option.WithGRPCConn(conn), option.WithoutAuthentication())
	must(t, err)
	subscriber := client.Subscriber("s")
	subscriber.ReceiveSettings = gpubsub.ReceiveSettings{
		MaxDurationPerAckExtension: r.leaseLength, MaxOutstandingMessages: int(r.maxMessages), MaxOutstandingBytes: int(r.maxBytes),
	}
	mentions(t, subscriber.Receive(t.Context(), func(context.Context, *gpubsub.Message) {}), "refused")
	equal(t, "the opening request", <-d.openings, <-d.openings)
}

package pubsub

import (
	"context"
	"fmt"
	"net"
	"testing"
	"time"

	gpubsub "cloud.google.com/go/pubsub/v2"
	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// refusingServer notes how each stream is opened, and refuses it.
type refusingServer struct {
	pb.UnimplementedSubscriberServer
	openings chan string
}

func (d refusingServer) StreamingPull(stream pb.Subscriber_StreamingPullServer) error {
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
	server, d := grpc.NewServer(), refusingServer{openings: make(chan string, 2)}
	pb.RegisterSubscriberServer(server, d)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	f := newFixture(t, plain, settings{"pubsub.endpoint": listener.Addr().String(), maxBytesKey: "4194304"})
	_, err = f.open().pollFor(patience, 1)
	mentions(t, err, "refused")

	cfg := configured(t, f.plugin, f.settings).(*pullSource).config
	dialer, err := cfg.connection.NewDialer(t.Context(), f.env.Log)
	must(t, err)
	conn, err := dialer.Dial()
	must(t, err)
	defer conn.Close()
	client, err := gpubsub.NewClient(t.Context(), "p", option.WithGRPCConn(conn), option.WithoutAuthentication())
	must(t, err)
	subscriber := client.Subscriber("s")
	subscriber.ReceiveSettings = gpubsub.ReceiveSettings{
		MaxDurationPerAckExtension: 30 * time.Second, MaxOutstandingMessages: int(cfg.maxMessages), MaxOutstandingBytes: int(cfg.maxBytes),
	}
	mentions(t, subscriber.Receive(t.Context(), func(context.Context, *gpubsub.Message) {}), "refused")
	equal(t, "the opening request", <-d.openings, <-d.openings)
}

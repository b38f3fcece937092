package pubsub

import (
	"context"
	"log/slog"
	"net"
	"testing"
	"testing/synctest"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"

	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
)

func TestPingsDoNotGetAQuietConnectionClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		listener := bufconn.Listen(1 << 16)
		server := pubsubfake.Serve(listener)
		defer server.Close()
		server.CreateSubscription("p", "t", "s", plain)
		d, err := (&connection{endpoint: "127.0.0.1:1", emulator: true}).dialer(t.Context(), slog.New(slog.DiscardHandler))
		must(t, err)
		d.options = append(d.options, grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }))
		conn, err := d.dial()
		must(t, err)
		defer conn.Close()

		stream, err := pb.NewSubscriberClient(conn).StreamingPull(t.Context())
		must(t, err)
		must(t, stream.Send(&pb.StreamingPullRequest{Subscription: "projects/p/subscriptions/s", StreamAckDeadlineSeconds: 10}))
		time.Sleep(3 * time.Minute)
		_, err = server.Publish("p", "t", pubsubfake.Message{Data: []byte("x")})
		must(t, err)
		_, err = stream.Recv()
		must(t, err)
	})
}

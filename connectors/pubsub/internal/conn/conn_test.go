package conn

import (
	"context"
	"fmt"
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

func TestWhereAConnectorConnects(t *testing.T) {
	for _, c := range []struct {
		settings       Settings
		variable, want string
		plaintext      bool
	}{
		{Settings{endpoint: defaultEndpoint}, "", defaultEndpoint, false},
		{Settings{endpoint: "set:1"}, "", "set:1", false},
		{Settings{endpoint: "set:1", emulator: true}, "", "set:1", true},
		{Settings{endpoint: defaultEndpoint}, "env:2", "env:2", true},
		{Settings{endpoint: "set:1"}, "env:2", "set:1", true},
		{Settings{endpoint: "set:1", emulator: true, PreferVariable: true}, "env:2", "env:2", true},
		{Settings{endpoint: defaultEndpoint, emulator: true}, "", "", false},
		{Settings{endpoint: defaultEndpoint}, "http://env:2", "", false},
	} {
		t.Setenv(EmulatorVariable, c.variable)
		address, plaintext, err := c.settings.target()
		equal(t, c.settings.endpoint+" and "+c.variable, []any{address, plaintext, err != nil}, []any{c.want, c.plaintext, c.want == ""})
	}
}

func TestPingsDoNotGetAQuietConnectionClosed(t *testing.T) {
	t.Setenv(EmulatorVariable, "")
	synctest.Test(t, func(t *testing.T) {
		listener := bufconn.Listen(1 << 16)
		server := pubsubfake.Serve(listener)
		defer server.Close()
		server.CreateSubscription("p", "t", "s", pubsubfake.SubscriptionOptions{})
		d, err := (&Settings{endpoint: "127.0.0.1:1", emulator: true}).NewDialer(t.Context(), slog.New(slog.DiscardHandler))
		must(t, err)
		d.options = append(d.options, grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }))
		conn, err := d.Dial()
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

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if g, w := fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want); g != w {
		t.Errorf("%s: got %.500s, want %.500s", what, g, w)
	}
}

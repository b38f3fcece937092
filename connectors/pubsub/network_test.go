package pubsub

import (
	"bytes"
	"context"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"

	"github.com/penstock-connect/penstock/connectors/pubsub/internal/conn"
	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
)

// onFakeClock runs a test in a synctest bubble, where a wait takes no real time
// and can be measured exactly. Pub/Sub is reached over a network in memory.
func onFakeClock(t *testing.T, options pubsubfake.SubscriptionOptions, more settings, test func(*testing.T, *fixture, *network)) {
	synctest.Test(t, func(t *testing.T) {
		n := &network{listener: bufconn.Listen(1 << 20)}
		f := fixtureOn(t, pubsubfake.Serve(n.listener), "127.0.0.1:1", options, more)
		f.connect = func(s *conn.Settings) { s.DialOptions = []grpc.DialOption{grpc.WithContextDialer(n.dial)} }
		test(t, f, n)
	})
}

// network holds back what clients send while it is stalled.
type network struct {
	listener *bufconn.Listener

	mu      sync.Mutex
	stalled bool
	held    []func()
}

func (n *network) dial(ctx context.Context, _ string) (net.Conn, error) {
	c, err := n.listener.DialContext(ctx)
	return stallingConn{c, n}, err
}

// withRoundTrip makes connecting and each unary call take that long.
func (n *network) withRoundTrip(d time.Duration) []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			time.Sleep(d)
			return n.dial(ctx, address)
		}),
		grpc.WithUnaryInterceptor(func(ctx context.Context, name string, request, reply any, c *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
			time.Sleep(d)
			return invoke(ctx, name, request, reply, c, options...)
		}),
	}
}

func (n *network) stall() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.stalled = true
}

func (n *network) heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, write := range n.held {
		write()
	}
	n.stalled, n.held = false, nil
}

// hold reports whether the network is stalled, and then keeps data for later.
func (n *network) hold(c net.Conn, data []byte) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.stalled {
		data = bytes.Clone(data)
		n.held = append(n.held, func() { _, _ = c.Write(data) })
	}
	return n.stalled
}

type stallingConn struct {
	net.Conn
	network *network
}

func (c stallingConn) Write(data []byte) (int, error) {
	if c.network.hold(c.Conn, data) {
		return len(data), nil
	}
	return c.Conn.Write(data)
}

package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"

	"github.com/penstock-connect/penstock/connect"
)

// longestPoll is how long a broker may hold a fetch on a connection from dial.
const longestPoll = 30 * time.Second

// conn is a connection to one broker, for one request at a time.
type conn struct {
	*sarama.Broker
	life     context.Context // ends when the connection is cut
	end      context.CancelFunc
	socket   *countingSocket // beneath TLS, so that closing it never waits
	security *security
}

// dial opens a dedicated connection, which the caller must cut. It gives up on
// an answer only after the request timeout plus longestPoll, so callers bound
// each call with its context.
func (c *Client) dial(ctx context.Context, brokerID int32) (*conn, error) {
	address, err := c.addressOf(ctx, brokerID)
	if err != nil {
		return nil, err
	}
	return c.open(ctx, address, c.settings.ClientID, c.settings.RequestTimeout+longestPoll)
}

// open connects and logs in. patience bounds the wait for each later answer.
func (c *Client) open(ctx context.Context, address, clientID string, patience time.Duration) (*conn, error) {
	if c.life.Err() != nil {
		return nil, errClientClosed
	}
	ctx, cancel := context.WithTimeout(ctx, min(c.settings.setupTimeout, patience))
	defer cancel()
	socket, err := c.connectSocket(ctx, address)
	if err != nil {
		return nil, err
	}
	cn := &conn{Broker: sarama.NewBroker(address), socket: &countingSocket{Conn: socket}, security: c.security}
	if socket, err = c.secure(ctx, cn.socket, address); err != nil {
		return nil, err
	}
	cn.life, cn.end = context.WithCancel(c.life)

	config := sarama.NewConfig()
	config.Version = sarama.MaxVersion // each request is lowered to what the broker knows
	config.ClientID = clientID
	config.MetricRegistry = noMetrics{}
	config.Net.ReadTimeout, config.Net.WriteTimeout = patience, patience
	config.Net.Proxy.Enable, config.Net.Proxy.Dialer = true, connected{socket}
	c.security.configure(cn.life, config)
	err = cn.Open(config)
	context.AfterFunc(cn.life, cn.release)
	if err == nil {
		err = cn.call(ctx, func() error { _, err := cn.Connected(); return err })
	}
	if err != nil {
		cn.cut()
		return nil, c.diagnose(ctx, address, err)
	}
	return cn, nil
}

func (c *Client) connectSocket(ctx context.Context, address string) (net.Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, interrupted(ctx, "broker "+address)
	case err != nil:
		return nil, connect.Retriable(fmt.Errorf("cannot reach broker %s: %w", address, withoutAddresses(err)))
	}
	if tcp, ok := socket.(*net.TCPConn); ok {
		// Buffer sizes are wishes, which the system may trim or refuse.
		if size := c.settings.sendBuffer; size > 0 {
			_ = tcp.SetWriteBuffer(size)
		}
		if size := c.settings.receiveBuffer; size > 0 {
			_ = tcp.SetReadBuffer(size)
		}
	}
	return socket, nil
}

// cut closes the socket, which ends any call. It is idempotent and never blocks.
func (c *conn) cut() {
	c.end()
	_ = c.socket.Close()
}

// release ends sarama's goroutine, which has to wait for a running call.
func (c *conn) release() {
	_ = c.socket.Close()
	_ = c.Close()
}

func (c *conn) isCut() bool { return c.life.Err() != nil }

// received returns the number of bytes read so far.
func (c *conn) received() int64 { return c.socket.read.Load() }

// call runs a synchronous Broker call and classifies its error. The connection
// is cut if ctx ends, or if the error is not a code in the broker's answer.
func (c *conn) call(ctx context.Context, request func() error) error {
	if ctx.Err() != nil {
		return interrupted(ctx, "broker "+c.Addr())
	}
	stop := context.AfterFunc(ctx, c.cut)
	err := request()
	if !stop() {
		c.cut()
	}
	if err == nil {
		return nil
	}
	if _, classified := errors.AsType[codeError](err); classified {
		return err
	}
	failure := c.security.failure(c.Addr(), err)
	if code := codeOf(err); failure == nil && code != sarama.ErrNoError {
		return fromCode(code, nil)
	}
	c.cut()
	switch {
	case ctx.Err() != nil && errors.As(err, new(loginError)):
		return interrupted(ctx, "the token service, for broker "+c.Addr())
	case ctx.Err() != nil:
		return interrupted(ctx, "broker "+c.Addr())
	case failure != nil:
		return failure
	}
	return c.broken(err)
}

// broken classifies the error that ended the connection.
func (c *conn) broken(err error) error {
	switch {
	case errors.As(err, new(sarama.PacketEncodingError)), errors.As(err, new(sarama.ConfigurationError)):
		return fmt.Errorf("cannot make a request for broker %s: %w", c.Addr(), err)
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = fmt.Errorf("no answer from broker %s in time: %w", c.Addr(), os.ErrDeadlineExceeded)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		err = fmt.Errorf("broker %s closed the connection: %w", c.Addr(), err)
	default:
		err = fmt.Errorf("lost the connection to broker %s: %w", c.Addr(), withoutAddresses(err))
	}
	return connect.Retriable(err)
}

// withoutAddresses drops the local port, so that one fault always reads the same.
func withoutAddresses(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}

type countingSocket struct {
	net.Conn
	read atomic.Int64
}

func (s *countingSocket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	s.read.Add(int64(n))
	return n, err
}

// connected hands sarama a socket that is already open.
type connected struct{ socket net.Conn }

func (c connected) Dial(string, string) (net.Conn, error) { return c.socket, nil }

// silenceMeters covers the few meters that sarama makes outside its registry.
var silenceMeters = sync.OnceFunc(func() { metrics.UseNilMetrics = true })

// noMetrics keeps sarama from making meters, which tick for ever. Sarama calls
// only these two methods.
type noMetrics struct{ metrics.Registry }

func (noMetrics) Unregister(string) {}

func (noMetrics) GetOrRegister(_ string, maker any) any {
	switch maker.(type) {
	case func() metrics.Meter:
		return metrics.NilMeter{}
	case func() metrics.Counter:
		return metrics.NilCounter{}
	default:
		return metrics.NilHistogram{}
	}
}

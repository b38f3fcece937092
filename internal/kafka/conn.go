package kafka

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"
)

// conn is a connection to one broker on which sarama encodes the requests, one
// at a time. The socket, TLS and the login are a rawConn's.
type conn struct {
	*sarama.Broker
	raw *rawConn
}

// open connects and logs in. timeout bounds the wait for each answer.
func (c *Client) open(ctx context.Context, address, clientID string, timeout time.Duration) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	cn := &conn{Broker: sarama.NewBroker(address)}
	_, err := c.establish(ctx, address, clientID, func(ctx context.Context, raw *rawConn) error {
		config := sarama.NewConfig()
		config.Version = sarama.MaxVersion // each request is lowered to what the broker knows
		config.ClientID = clientID
		config.MetricRegistry = noMetrics{}
		config.Net.ReadTimeout, config.Net.WriteTimeout = timeout, timeout
		config.Net.Proxy.Enable, config.Net.Proxy.Dialer = true, connected{raw.stream}
		cn.raw = raw
		err := cn.Open(config)
		// Close ends sarama's goroutine. It waits for a running call, which the cut ends.
		context.AfterFunc(raw.life, func() { raw.cut(); _ = cn.Close() })
		if err == nil {
			err = raw.cutIfEnded(ctx, func() error { _, err := cn.Connected(); return err })
		}
		return cn.classify(ctx, err)
	})
	if err != nil {
		return nil, err
	}
	return cn, nil
}

// cut closes the socket, which ends any call. It is idempotent and never blocks.
func (c *conn) cut() { c.raw.cut() }

func (c *conn) isCut() bool { return c.raw.isCut() }

// call runs a synchronous Broker call and classifies its error. The connection
// is cut if ctx ends, or if the error is not a code in the broker's answer.
func (c *conn) call(ctx context.Context, request func() error) error {
	if ctx.Err() != nil {
		return interrupted(ctx, "broker "+c.Addr())
	}
	// Sarama reads only while it awaits an answer, so the socket is ours between calls.
	if err := c.raw.renewLogin(ctx); err != nil {
		return err
	}
	return c.classify(ctx, c.raw.cutIfEnded(ctx, request))
}

func (c *conn) classify(ctx context.Context, err error) error {
	switch code := codeOf(err); {
	case err == nil, errors.As(err, new(codeError)):
		return err
	case code != sarama.ErrNoError:
		return fromCode(code, nil)
	case errors.As(err, new(sarama.PacketEncodingError)), errors.As(err, new(sarama.ConfigurationError)):
		c.cut()
		return fmt.Errorf("cannot make a request for broker %s: %w", c.Addr(), err)
	default:
		return c.raw.fail(ctx, err)
	}
}

// connected hands sarama a socket that is already open.
type connected struct{ socket net.Conn }

func (c connected) Dial(string, string) (net.Conn, error) { return c.socket, nil }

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

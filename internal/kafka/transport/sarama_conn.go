package transport

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"

	"github.com/penstock-connect/penstock/internal/kafka"
)

// SaramaConn is a connection to one broker on which sarama encodes the requests,
// one at a time. The socket, TLS and the login are a Conn's.
type SaramaConn struct {
	broker *sarama.Broker
	raw    *Conn
}

// DialSarama connects and logs in. timeout bounds the wait for each answer.
func (d *Dialer) DialSarama(ctx context.Context, address, clientID string, timeout time.Duration) (*SaramaConn, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	cn := &SaramaConn{broker: sarama.NewBroker(address)}
	_, err := d.establish(ctx, address, clientID, func(ctx context.Context, raw *Conn) error {
		config := sarama.NewConfig()
		config.Version = sarama.MaxVersion // each request is lowered to what the broker knows
		config.ClientID = clientID
		config.MetricRegistry = noMetrics{}
		config.Net.ReadTimeout, config.Net.WriteTimeout = timeout, timeout
		config.Net.Proxy.Enable, config.Net.Proxy.Dialer = true, connected{raw.stream}
		cn.raw = raw
		err := cn.broker.Open(config)
		// The Broker's Close ends its goroutine, but first waits for a running call.
		context.AfterFunc(raw.life, func() { raw.Close(); _ = cn.broker.Close() })
		if err == nil {
			err = raw.closeIfEnded(ctx, func() error { _, err := cn.broker.Connected(); return err })
		}
		return cn.classify(ctx, err)
	})
	if err != nil {
		return nil, err
	}
	return cn, nil
}

// Close closes the socket, which ends any call. It is idempotent and never blocks.
func (c *SaramaConn) Close() { c.raw.Close() }

// IsClosed reports whether the connection was closed, by its user or after an error.
func (c *SaramaConn) IsClosed() bool { return c.raw.IsClosed() }

// Addr returns the broker's address.
func (c *SaramaConn) Addr() string { return c.raw.address }

// Call runs a synchronous request and classifies its error. The connection
// is closed if ctx ends, or if the error is not a code in the broker's answer.
func (c *SaramaConn) Call(ctx context.Context, request func(*sarama.Broker) error) error {
	if ctx.Err() != nil {
		return kafka.Interrupted(ctx, "broker "+c.Addr())
	}
	// Sarama reads only while it awaits an answer, so the socket is ours between calls.
	if err := c.raw.renewLogin(ctx); err != nil {
		return err
	}
	return c.classify(ctx, c.raw.closeIfEnded(ctx, func() error { return request(c.broker) }))
}

func (c *SaramaConn) classify(ctx context.Context, err error) error {
	switch code := kafka.CodeOf(err); {
	case err == nil, errors.As(err, new(kafka.CodeError)):
		return err
	case code != sarama.ErrNoError:
		return kafka.FromCode(code, nil)
	case errors.As(err, new(sarama.PacketEncodingError)), errors.As(err, new(sarama.ConfigurationError)):
		c.Close()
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

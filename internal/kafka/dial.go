package kafka

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/connect"
)

// dialRaw opens a dedicated connection for Produce or Fetch, which the caller must cut.
func (c *Client) dialRaw(ctx context.Context, brokerID int32, clientID string) (*rawConn, error) {
	address, err := c.addressOf(ctx, brokerID)
	if err != nil {
		return nil, err
	}
	return c.establish(ctx, address, clientID, func(ctx context.Context, cn *rawConn) error { return cn.learnVersions(ctx) })
}

// establish connects, does the TLS handshake, logs in and calls finish, all
// within socket.connection.setup.timeout.ms.
func (c *Client) establish(ctx context.Context, address, clientID string, finish func(context.Context, *rawConn) error) (*rawConn, error) {
	if c.life.Err() != nil {
		return nil, errClientClosed
	}
	ctx, cancel := context.WithTimeout(ctx, c.settings.setupTimeout)
	defer cancel()
	socket, err := c.connectSocket(ctx, address)
	if err != nil {
		return nil, err
	}
	stream, err := c.secure(ctx, socket, address)
	if err != nil {
		return nil, err
	}
	cn := &rawConn{
		address: address, socket: socket, stream: stream, reader: bufio.NewReader(stream),
		formatter: kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID)), login: c.security.login,
	}
	cn.life, cn.end = context.WithCancel(c.life)
	context.AfterFunc(cn.life, cn.cut)
	if err = cn.logIn(ctx); err == nil {
		err = finish(ctx, cn)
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

// withoutAddresses drops the local port, so that one fault always reads the same.
func withoutAddresses(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}

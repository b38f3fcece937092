// Package transport connects to Kafka brokers. A [Dialer] opens the socket, does
// the TLS handshake and logs in. On the result, either kmsg encodes the requests
// ([Conn]) or sarama does ([SaramaConn]). A [Pool] shares connections of the
// second kind among short calls.
package transport

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/login"
)

// ErrClosed means that the life of the [Dialer] has ended.
var ErrClosed = errors.New("the Kafka client is closed")

// Dialer opens connections to the brokers of one cluster. It is safe for concurrent use.
type Dialer struct {
	life     context.Context
	settings kafka.Settings
	log      *slog.Logger
	login    *login.Login // nil without SASL

	roundTrips roundTrips

	mu     sync.Mutex
	tls    *tls.Config
	loaded time.Time // when the TLS stores were last read
}

// NewDialer returns a Dialer whose connections all close when life ends. It
// reads the TLS stores, so that a bad one is reported at once.
func NewDialer(life context.Context, s *kafka.Settings, log *slog.Logger) (d *Dialer, err error) {
	d = &Dialer{life: life, settings: s.WithDefaults(), log: log, loaded: time.Now()}
	security := &d.settings.Security
	if security.UsesSASL() {
		if d.login, err = login.New(&security.Login, d.settings.Servers); err != nil {
			return nil, err
		}
	}
	if security.UsesTLS() {
		if d.tls, err = security.TLS.Client(); err != nil {
			return nil, err
		}
	}
	return d, nil
}

// Dial opens a connection for Produce or Fetch, which the caller must close.
func (d *Dialer) Dial(ctx context.Context, address, clientID string) (*Conn, error) {
	cn, err := d.establish(ctx, address, clientID, func(ctx context.Context, cn *Conn) error { return cn.learnVersions(ctx) })
	if err == nil {
		cn.setupRoundTrip = d.roundTrips.note(address, cn.setupRoundTrip, time.Now())
	}
	return cn, err
}

// establish connects, does the TLS handshake, logs in and calls finish, all
// within socket.connection.setup.timeout.ms.
func (d *Dialer) establish(ctx context.Context, address, clientID string, finish func(context.Context, *Conn) error) (*Conn, error) {
	if d.life.Err() != nil {
		return nil, ErrClosed
	}
	ctx, cancel := context.WithTimeout(ctx, d.settings.SetupTimeout)
	defer cancel()
	socket, err := d.connectSocket(ctx, address)
	if err != nil {
		return nil, err
	}
	stream, err := d.secure(ctx, socket, address)
	if err != nil {
		return nil, err
	}
	cn := &Conn{
		address: address, socket: socket, stream: stream, reader: bufio.NewReader(stream),
		formatter: kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID)), login: d.login,
	}
	cn.life, cn.end = context.WithCancel(d.life)
	context.AfterFunc(cn.life, cn.Close)
	if err = cn.logIn(ctx); err == nil {
		err = finish(ctx, cn)
	}
	if err != nil {
		cn.Close()
		return nil, d.diagnose(ctx, address, err)
	}
	return cn, nil
}

func (d *Dialer) connectSocket(ctx context.Context, address string) (net.Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, kafka.Interrupted(ctx, "broker "+address)
	case err != nil:
		return nil, connect.Retriable(fmt.Errorf("cannot reach broker %s: %w", address, withoutAddresses(err)))
	}
	if tcp, ok := socket.(*net.TCPConn); ok {
		// Buffer sizes are wishes, which the system may trim or refuse.
		if size := d.settings.SendBuffer; size > 0 {
			_ = tcp.SetWriteBuffer(size)
		}
		if size := d.settings.ReceiveBuffer; size > 0 {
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

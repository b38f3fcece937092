package transport

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/connect"
)

// Requests for probes: size, API key, version, correlation id and no client id.
const (
	probeID          = "\x00\x00\x00\x2a"
	apiVersionsProbe = "\x00\x00\x00\x0a" + "\x00\x12\x00\x00" + probeID + "\xff\xff"
	handshakeProbe   = "\x00\x00\x00\x0d" + "\x00\x11\x00\x01" + probeID + "\xff\xff" + "\x00\x01?" // asks for the mechanism "?"
)

// diagnose looks into a broker that hung up on a new connection. That is all a
// listener with another security.protocol does, and it looks just like a broker
// going down, so only a probe that gets an answer makes cause a lasting error.
// No probe carries a credential.
func (d *Dialer) diagnose(ctx context.Context, address string, cause error) error {
	if !connect.IsRetriable(cause) || ctx.Err() != nil || errors.As(cause, new(loginError)) {
		return cause
	}
	ctx, cancel := context.WithTimeout(ctx, d.settings.SetupTimeout)
	defer cancel()
	s := &d.settings.Security
	mismatch := func(finding, choices string) error {
		return fmt.Errorf("broker %s %s, and security.protocol is %s: use %s, or another port in bootstrap.servers",
			address, finding, s.Protocol, choices)
	}
	switch {
	case s.UsesTLS() && d.probe(ctx, address, speaksPlainKafka):
		return mismatch("does not speak TLS", "PLAINTEXT or SASL_PLAINTEXT")
	case !s.UsesTLS() && d.probe(ctx, address, speaksTLS):
		return mismatch("speaks TLS", "SSL or SASL_SSL")
	}
	d.probe(ctx, address, func(socket net.Conn) bool {
		if s.UsesTLS() {
			socket = tls.Client(socket, d.tlsFor(address))
		}
		// A listener without SASL answers "illegal state".
		code, err := sendProbe(socket, handshakeProbe)
		if code == sarama.ErrUnsupportedSASLMechanism && !s.UsesSASL() {
			cause = mismatch("wants a SASL login", "SASL_SSL or SASL_PLAINTEXT")
		} else if refusal := tlsRefusal(address, err); refusal != nil {
			cause = refusal
		}
		return err == nil
	})
	return cause
}

func (d *Dialer) probe(ctx context.Context, address string, test func(net.Conn) bool) bool {
	socket, err := d.connectSocket(ctx, address)
	if err != nil {
		return false
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	return test(socket)
}

// speaksTLS trusts nobody, so the handshake ends at the server's certificate.
func speaksTLS(socket net.Conn) bool {
	answered := false
	_ = tls.Client(socket, &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(tls.ConnectionState) error {
		answered = true
		return errors.ErrUnsupported
	}}).Handshake()
	return answered
}

func speaksPlainKafka(socket net.Conn) bool {
	_, err := sendProbe(socket, apiVersionsProbe)
	return err == nil
}

// sendProbe sends a probe and returns the error code that its answer begins with.
func sendProbe(socket net.Conn, request string) (sarama.KError, error) {
	// TLS 1.3 refuses a client certificate after the handshake. The write may
	// then fail, while the alert that says why is still there to read.
	_, _ = io.WriteString(socket, request)
	var head [10]byte
	if _, err := io.ReadFull(socket, head[:]); err != nil {
		return 0, err
	}
	if string(head[4:8]) != probeID {
		return 0, errNotKafka
	}
	return sarama.KError(binary.BigEndian.Uint16(head[8:])), nil
}

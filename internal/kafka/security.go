package kafka

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/login"
	"github.com/penstock-connect/penstock/internal/tlsconfig"
)

// storeMaxAge is how soon new connections use a renewed certificate.
const storeMaxAge = time.Minute

type securitySettings struct {
	protocol string
	tls      tlsconfig.Settings
	login    login.Settings
}

func (s *securitySettings) usesTLS() bool  { return strings.HasSuffix(s.protocol, "SSL") }
func (s *securitySettings) usesSASL() bool { return strings.HasPrefix(s.protocol, "SASL") }

func (s *securitySettings) declare(c *connect.Config) {
	c.String(&s.protocol, "security.protocol", "Whether connections use TLS (SSL), a login (SASL), both or neither.").
		Default("PLAINTEXT").OneOf("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL").AnyCase()
	c.NoEffect("security.providers", "Go's own cryptography is used")
	s.tls.Declare(c)
	s.login.Declare(c)
	c.Check(func() error {
		if s.tls.HasStores() && !s.usesTLS() {
			c.Warn("the ssl.* stores have no effect, and traffic is not encrypted: security.protocol is %s", s.protocol)
		}
		if s.usesSASL() {
			_, err := login.New(&s.login, nil)
			return err
		}
		if s.login.IsSet() {
			c.Warn("sasl.jaas.config has no effect, and there is no login: security.protocol is %s", s.protocol)
		}
		return nil
	}, "security.protocol")
}

// security holds what a Client secures its connections with.
type security struct {
	settings *securitySettings
	login    *login.Login // nil without SASL

	mu     sync.Mutex
	tls    *tls.Config
	loaded time.Time
}

// newSecurity reads the stores, so that a bad one is reported at once.
func newSecurity(s *Settings) (sec *security, err error) {
	sec = &security{settings: &s.security, loaded: time.Now()}
	if s.security.usesSASL() {
		if sec.login, err = login.New(&s.security.login, s.Servers); err != nil {
			return nil, err
		}
	}
	if s.security.usesTLS() {
		sec.tls, err = s.security.tls.Client()
	}
	return sec, err
}

// tlsFor returns the configuration for one broker, from stores read lately.
func (c *Client) tlsFor(address string) *tls.Config {
	sec := c.security
	sec.mu.Lock()
	defer sec.mu.Unlock()
	if time.Since(sec.loaded) > storeMaxAge {
		sec.loaded = time.Now()
		if fresh, err := sec.settings.tls.Client(); err == nil {
			sec.tls = fresh
		} else {
			c.log.Warn("Cannot read the TLS stores again; keeping what was read before", "error", err)
		}
	}
	host, _, _ := net.SplitHostPort(address)
	return tlsconfig.ForHost(sec.tls, host)
}

// secure does the TLS handshake, if there is to be one. It closes socket on failure.
func (c *Client) secure(ctx context.Context, socket net.Conn, address string) (net.Conn, error) {
	if !c.settings.security.usesTLS() {
		return socket, nil
	}
	secured := tls.Client(socket, c.tlsFor(address))
	err := secured.HandshakeContext(ctx)
	if err == nil {
		return secured, nil
	}
	_ = socket.Close()
	if ctx.Err() != nil {
		return nil, interrupted(ctx, "broker "+address)
	}
	if refusal := tlsRefusal(address, err); refusal != nil {
		return nil, refusal
	}
	return nil, c.diagnose(ctx, address, connect.Retriable(fmt.Errorf("TLS with broker %s broke off: %w", address, withoutAddresses(err))))
}

// tlsRefusal explains a TLS error that needs a person. For others it returns nil.
func tlsRefusal(address string, err error) error {
	op, _ := errors.AsType[*net.OpError](err)
	switch {
	case errors.As(err, new(x509.HostnameError)):
		return fmt.Errorf("the certificate of broker %s is for another host name; reach the broker by a name in it, "+
			"or set ssl.endpoint.identification.algorithm to empty to skip this check: %w", address, err)
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return fmt.Errorf("the certificate of broker %s is not trusted; put its authority in ssl.truststore.location: %w", address, err)
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return fmt.Errorf("cannot accept TLS from broker %s: %w", address, err)
	case errors.As(err, new(tls.RecordHeaderError)):
		return fmt.Errorf("%s does not speak TLS: check security.protocol and the port in bootstrap.servers", address)
	case op != nil && op.Op == "remote error" && !strings.Contains(op.Error(), "internal error") && !strings.Contains(op.Error(), "user canceled"):
		return fmt.Errorf("broker %s refused TLS (%w): if it wants a client certificate, give one that it trusts in "+
			"ssl.keystore.location; else check ssl.enabled.protocols and ssl.cipher.suites", address, op.Err)
	default:
		return nil
	}
}

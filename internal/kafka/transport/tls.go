package transport

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/tlsconfig"
)

// storeMaxAge is how soon new connections use a renewed certificate.
const storeMaxAge = time.Minute

// tlsFor returns the configuration for one broker, from stores read lately.
func (d *Dialer) tlsFor(address string) *tls.Config {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(d.loaded) > storeMaxAge {
		d.loaded = time.Now()
		if fresh, err := d.settings.Security.TLS.Client(); err == nil {
			d.tls = fresh
		} else {
			d.log.Warn("Cannot read the TLS stores again; keeping what was read before", "error", err)
		}
	}
	host, _, _ := net.SplitHostPort(address)
	return tlsconfig.ForHost(d.tls, host)
}

// secure does the TLS handshake, if there is to be one. It closes socket on failure.
func (d *Dialer) secure(ctx context.Context, socket net.Conn, address string) (net.Conn, error) {
	if !d.settings.Security.UsesTLS() {
		return socket, nil
	}
	secured := tls.Client(socket, d.tlsFor(address))
	err := secured.HandshakeContext(ctx)
	if err == nil {
		return secured, nil
	}
	_ = socket.Close()
	if ctx.Err() != nil {
		return nil, kafka.Interrupted(ctx, "broker "+address)
	}
	if refusal := tlsRefusal(address, err); refusal != nil {
		return nil, refusal
	}
	return nil, d.diagnose(ctx, address, connect.Retriable(fmt.Errorf("TLS with broker %s broke off: %w", address, withoutAddresses(err))))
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

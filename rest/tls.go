package rest

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/tlsconfig"
)

const clientAuthKey = "ssl.client.auth"

// tlsSettings secure a group of listeners.
type tlsSettings struct {
	*tlsconfig.Settings
	clientAuth string
}

// declareTLS follows Java: one key under listeners.https. means that no bare
// ssl.* key counts for the listeners. Admin listeners fall back on the others.
func (s *Settings) declareTLS(c *connect.Config) {
	const main, admin = "listeners.https.", "admin.listeners.https."
	declare := func(prefix string, inherited tlsSettings) tlsSettings {
		own := tlsSettings{Settings: new(tlsconfig.Settings)}
		given := c.Prefixed(prefix)
		if len(given) > 0 || prefix == main { // the reference lists the keys once
			c.Under(prefix, own.Declare)
		}
		if len(given) == 0 {
			return inherited
		}
		own.clientAuth = strings.ToLower(given[clientAuthKey])
		c.Check(func() error {
			if !hasTLS(s.main()) && !hasTLS(s.admin) {
				c.Warn("%s* has no effect on the listeners, since none is https", prefix)
			} else if own.clientAuth == "" && inherited.requiresCertificate() {
				return fmt.Errorf("%s=required does not apply once %s* is set: set %s%s to required or none", clientAuthKey, prefix, prefix, clientAuthKey)
			}
			return nil
		}, prefix+clientAuthKey)
		return own
	}
	s.tls = declare(main, bareTLS(c))
	s.adminTLS = declare(admin, s.tls)
}

// bareTLS reads the ssl.* keys, whose faults the Kafka client's settings report.
func bareTLS(c *connect.Config) tlsSettings {
	values := map[string]string{}
	for _, d := range connect.Parse(new(tlsconfig.Settings).Declare, nil, nil).Definitions {
		if value, ok := c.Lookup(d.Name); ok {
			values[d.Name] = value
		}
	}
	bare := tlsSettings{new(tlsconfig.Settings), strings.ToLower(values[clientAuthKey])}
	connect.Parse(bare.Declare, values, nil)
	return bare
}

func (t tlsSettings) requiresCertificate() bool { return t.clientAuth == "required" }

func hasTLS(endpoints []endpoint) bool {
	return slices.ContainsFunc(endpoints, func(e endpoint) bool { return e.secure })
}

// newPeerClient returns a client with the listeners' certificate and trust. It
// connects to fixedAddr, if given, whatever a URL says.
//
// It keeps no connections: with a stale one, a worker could not tell a request
// that was never sent from one that got no answer.
func (s *Settings) newPeerClient(fixedAddr string) (*http.Client, error) {
	config, err := s.tls.Client()
	if err != nil {
		return nil, fmt.Errorf("TLS for the REST API: %w", err)
	}
	dialer := &net.Dialer{Timeout: dialTimeout}
	return &http.Client{
		Timeout:       requestTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			DisableKeepAlives: true,
			DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
				return dialer.DialContext(ctx, network, cmp.Or(fixedAddr, addr))
			},
			DialTLSContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
				host, _, _ := net.SplitHostPort(addr)
				secure := tls.Dialer{NetDialer: dialer, Config: tlsconfig.ForHost(config, host)}
				return secure.DialContext(ctx, network, cmp.Or(fixedAddr, addr))
			},
		},
	}, nil
}

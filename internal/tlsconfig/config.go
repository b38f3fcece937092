package tlsconfig

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
)

// Client reads the stores and returns a client's configuration.
func (s *Settings) Client() (*tls.Config, error) {
	config, authorities, err := s.load()
	if err != nil {
		return nil, err
	}
	config.RootCAs = authorities
	if s.skipHostCheck {
		verifyWith(config, "")
	}
	return config, nil
}

// Server reads the stores and returns a server's configuration.
func (s *Settings) Server() (*tls.Config, error) {
	config, authorities, err := s.load()
	if err != nil {
		return nil, err
	}
	if len(config.Certificates) == 0 {
		return nil, errors.New("a TLS server needs a key: set ssl.keystore.location, or ssl.keystore.key and ssl.keystore.certificate.chain")
	}
	switch s.clientAuth {
	case "requested":
		config.ClientAuth = tls.VerifyClientCertIfGiven
	case "required":
		config.ClientAuth = tls.RequireAndVerifyClientCert
	default:
		return config, nil
	}
	if config.ClientCAs = authorities; authorities == nil {
		return nil, errors.New("ssl.client.auth needs ssl.truststore.location or ssl.truststore.certificates, " +
			"or any public certificate would be let in")
	}
	return config, nil
}

// ForHost returns a copy of a [Settings.Client] configuration for one host.
// Like Java, it accepts a certificate that names the host only as its common
// name, which Go's own check does not.
func ForHost(client *tls.Config, host string) *tls.Config {
	config := client.Clone()
	config.ServerName = host
	if !config.InsecureSkipVerify {
		verifyWith(config, host)
	}
	return config
}

func (s *Settings) load() (config *tls.Config, authorities *x509.CertPool, err error) {
	if config, err = s.negotiation(); err != nil {
		return nil, nil, err
	}
	if config.Certificates, err = s.identities(); err != nil {
		return nil, nil, err
	}
	authorities, err = s.authorities()
	return config, authorities, err
}

// verifyWith replaces Go's check of the server with one of the chain and, if
// host is not empty, of the name.
func verifyWith(config *tls.Config, host string) {
	roots, also := config.RootCAs, config.VerifyConnection
	config.InsecureSkipVerify = true
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if len(state.PeerCertificates) == 0 {
			return refusal(state, errors.New("the server sent no certificate"))
		}
		leaf, options := state.PeerCertificates[0], x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
		for _, issuer := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(issuer)
		}
		chains, err := leaf.Verify(options)
		if err == nil && host != "" {
			err = checkHost(leaf, chains, host)
		}
		switch {
		case err != nil:
			return refusal(state, err)
		case also != nil:
			return also(state)
		}
		return nil
	}
}

func checkHost(leaf *x509.Certificate, chains [][]*x509.Certificate, host string) error {
	if len(leaf.DNSNames) > 0 || net.ParseIP(host) != nil || constrainsNames(chains) {
		return leaf.VerifyHostname(host)
	}
	named := *leaf
	named.DNSNames = []string{leaf.Subject.CommonName}
	if named.VerifyHostname(host) != nil {
		return x509.HostnameError{Certificate: leaf, Host: host}
	}
	return nil
}

// constrainsNames reports whether an authority limits the names it vouches for.
// Those limits are not applied to a common name, so it must not count then.
func constrainsNames(chains [][]*x509.Certificate) bool {
	for _, chain := range chains {
		for _, c := range chain {
			if len(c.PermittedDNSDomains)+len(c.ExcludedDNSDomains) > 0 {
				return true
			}
		}
	}
	return false
}

func refusal(state tls.ConnectionState, err error) error {
	return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
}

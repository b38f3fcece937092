// Package tlsconfig turns Kafka's ssl.* settings, with their JKS, PKCS12 and
// PEM stores, into TLS configurations for clients and servers. No error holds
// a password or key material.
package tlsconfig

import (
	"crypto/tls"
	"errors"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connect"
)

// Settings holds the ssl.* keys. The zero value trusts the system's
// authorities and checks host names.
type Settings struct {
	keyStore, trustStore store
	keyPassword          string
	inlineKey            string

	skipHostCheck bool
	clientAuth    string
	protocol      string
	protocols     []string
	suites        []string
}

// store is where certificates come from.
type store struct {
	key            string // the setting that names the file
	path, password string
	inline         string
}

// Declare declares the ssl.* keys. It reads no file.
func (s *Settings) Declare(c *connect.Config) {
	s.trustStore.declare(c, "ssl.truststore", "the authorities to trust, in place of the system's")
	c.Password(&s.trustStore.inline, "ssl.truststore.certificates", "The authorities to trust, as PEM text.")
	s.keyStore.declare(c, "ssl.keystore", "the own key and certificate")
	c.Password(&s.inlineKey, "ssl.keystore.key", "The own private key, as PEM text.")
	c.Password(&s.keyStore.inline, "ssl.keystore.certificate.chain", "The own certificate and its issuers, as PEM text.")
	c.Password(&s.keyPassword, "ssl.key.password", "The private key's password, if it is not the key store's.")

	var identification string
	c.String(&identification, "ssl.endpoint.identification.algorithm", "https checks the server's host name; empty does not.").
		Default("https").Validate(func(text string) error {
		if s.skipHostCheck = text == ""; text != "" && !strings.EqualFold(text, "https") {
			return errors.New("use https, or leave it empty to skip the host name check")
		}
		return nil
	})
	c.String(&s.clientAuth, "ssl.client.auth", "Whether a server asks clients for a certificate.").
		Default("none").OneOf("none", "requested", "required").AnyCase()
	c.String(&s.protocol, "ssl.protocol", "TLSv1.2 rules out TLS 1.3.").Default("TLSv1.3").OneOf("TLSv1.3", "TLSv1.2", "TLS", "SSL").AnyCase()
	c.List(&s.protocols, "ssl.enabled.protocols", "The TLS versions to use; those before 1.2 never are.").Default("TLSv1.2,TLSv1.3")
	c.List(&s.suites, "ssl.cipher.suites", "The cipher suites to allow, by their standard names.")
	c.String(new(string), "ssl.engine.factory.class", "Only Kafka's default is accepted.").Validate(func(class string) error {
		if class != "" && class != "org.apache.kafka.common.security.ssl.DefaultSslEngineFactory" {
			return errors.New("a Java class cannot be used here; remove it and use ssl.keystore.* and ssl.truststore.*")
		}
		return nil
	})
	for _, name := range []string{"ssl.provider", "ssl.keymanager.algorithm", "ssl.trustmanager.algorithm", "ssl.secure.random.implementation"} {
		c.NoEffect(name, "Go's own TLS is used")
	}
	c.Check(s.checkSources)
	c.Check(func() error { _, err := s.negotiation(); return err }, "ssl.enabled.protocols", "ssl.cipher.suites")
}

func (st *store) declare(c *connect.Config, family, holds string) {
	st.key = family + ".location"
	c.String(&st.path, st.key, "A JKS, PKCS12 or PEM file with "+holds+".")
	c.Password(&st.password, family+".password", "The password of "+st.key+".")
	c.String(new(string), family+".type", "JKS, PKCS12 or PEM. The file's content decides among them.").Validate(func(kind string) error {
		if !slices.Contains([]string{"", "JKS", "PKCS12", "PEM"}, strings.ToUpper(kind)) {
			return errors.New("use JKS, PKCS12 or PEM; keytool -importkeystore converts other stores")
		}
		return nil
	})
}

// HasStores reports whether a key store or a trust store is set.
func (s *Settings) HasStores() bool {
	return s.keyStore.path+s.keyStore.inline+s.trustStore.path+s.trustStore.inline != ""
}

func (s *Settings) checkSources() error {
	fault := func(key, text string) error { return connect.Fault(errors.New(text), key) }
	switch {
	case s.trustStore.path != "" && s.trustStore.inline != "":
		return fault("ssl.truststore.certificates", "ssl.truststore.certificates and ssl.truststore.location are both set: remove one")
	case s.keyStore.path != "" && s.inlineKey != "":
		return fault("ssl.keystore.key", "ssl.keystore.key and ssl.keystore.location are both set: remove one")
	case (s.inlineKey == "") != (s.keyStore.inline == ""):
		return fault("ssl.keystore.key", "ssl.keystore.key and ssl.keystore.certificate.chain go together: set both or neither")
	}
	return nil
}

// negotiation returns a configuration with the versions and suites allowed.
func (s *Settings) negotiation() (*tls.Config, error) {
	config := &tls.Config{}
	var versions []uint16
	var known []*tls.CipherSuite
	if len(s.suites) > 0 {
		known = tls.CipherSuites()
	}
	for _, v := range []struct {
		name string
		id   uint16
	}{{"TLSv1.2", tls.VersionTLS12}, {"TLSv1.3", tls.VersionTLS13}} {
		enabled := len(s.protocols) == 0 || slices.ContainsFunc(s.protocols, func(name string) bool { return strings.EqualFold(name, v.name) })
		if !enabled || v.id == tls.VersionTLS13 && s.protocol == "TLSv1.2" && len(versions) > 0 {
			continue
		}
		usable := len(s.suites) == 0
		for _, suite := range known {
			if slices.Contains(s.suites, suite.Name) && slices.Contains(suite.SupportedVersions, v.id) {
				config.CipherSuites, usable = append(config.CipherSuites, suite.ID), true
			}
		}
		if usable {
			versions = append(versions, v.id)
		}
	}
	if len(versions) == 0 {
		return nil, errors.New("ssl.enabled.protocols and ssl.cipher.suites leave nothing safe to use: allow TLSv1.2 or TLSv1.3, " +
			"and a suite such as TLS_AES_256_GCM_SHA384 or TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384")
	}
	config.MinVersion, config.MaxVersion = versions[0], versions[len(versions)-1]
	if allowed := config.CipherSuites; allowed != nil {
		// Go offers every TLS 1.3 suite, whatever the list says.
		config.VerifyConnection = func(state tls.ConnectionState) error {
			if !slices.Contains(allowed, state.CipherSuite) {
				return refusal(state, errors.New(tls.CipherSuiteName(state.CipherSuite)+" was chosen, which is not in ssl.cipher.suites"))
			}
			return nil
		}
	}
	return config, nil
}

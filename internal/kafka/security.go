package kafka

import (
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka/login"
	"github.com/penstock-connect/penstock/internal/tlsconfig"
)

// Security holds the settings for TLS and SASL.
type Security struct {
	Protocol string
	TLS      tlsconfig.Settings
	Login    login.Settings
}

// UsesTLS reports whether connections are encrypted.
func (s *Security) UsesTLS() bool { return strings.HasSuffix(s.Protocol, "SSL") }

// UsesSASL reports whether connections log in.
func (s *Security) UsesSASL() bool { return strings.HasPrefix(s.Protocol, "SASL") }

// IsPlain reports whether there is no TLS, store or login. Such settings depend
// on their text alone, and on no file, so they need not be parsed again.
func (s *Security) IsPlain() bool { return !s.UsesTLS() && !s.UsesSASL() && !s.TLS.HasStores() }

func (s *Security) declare(c *connect.Config) {
	c.String(&s.Protocol, "security.protocol", "Whether connections use TLS (SSL), a login (SASL), both or neither.").
		Default("PLAINTEXT").OneOf("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL").AnyCase()
	c.NoEffect("security.providers", "Go's own cryptography is used")
	s.TLS.Declare(c)
	s.Login.Declare(c)
	c.Check(func() error {
		if s.TLS.HasStores() && !s.UsesTLS() {
			c.Warn("the ssl.* stores have no effect, and traffic is not encrypted: security.protocol is %s", s.Protocol)
		}
		if s.UsesSASL() {
			_, err := login.New(&s.Login, nil)
			return err
		}
		if s.Login.IsSet() {
			c.Warn("sasl.jaas.config has no effect, and there is no login: security.protocol is %s", s.Protocol)
		}
		return nil
	}, "security.protocol")
}

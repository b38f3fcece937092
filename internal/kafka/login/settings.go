// Package login turns Kafka's sasl.* settings into credentials: PLAIN, SCRAM,
// and bearer tokens from an OIDC provider, Google or AWS. What it cannot do is
// refused by name, and no error holds a secret.
package login

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/jaas"
)

// The mechanisms that a [Login] uses on the wire.
const (
	Plain    = "PLAIN"
	SCRAM256 = "SCRAM-SHA-256"
	SCRAM512 = "SCRAM-SHA-512"
	Bearer   = "OAUTHBEARER"
)

const (
	mskIAM = "AWS_MSK_IAM"

	kafkaSecurity = "org.apache.kafka.common.security."
	plainModule   = kafkaSecurity + "plain.PlainLoginModule"
	scramModule   = kafkaSecurity + "scram.ScramLoginModule"
	bearerModule  = kafkaSecurity + "oauthbearer.OAuthBearerLoginModule"
	awsModule     = "software.amazon.msk.auth.iam.IAMLoginModule"

	oidcHandler      = kafkaSecurity + "oauthbearer.OAuthBearerLoginCallbackHandler"
	olderOIDCHandler = kafkaSecurity + "oauthbearer.secured.OAuthBearerLoginCallbackHandler"
	googleHandler    = "com.google.cloud.hosted.kafka.auth.GcpLoginCallbackHandler"
	awsBearerHandler = "software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler"
	awsHandler       = "software.amazon.msk.auth.iam.IAMClientCallbackHandler"

	jaasKey         = "sasl.jaas.config"
	loginHandlerKey = "sasl.login.callback.handler.class"
	mechanisms      = "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM"
)

// Settings holds the sasl.* keys.
type Settings struct {
	mechanism, jaas                         string
	loginClass, loginHandler, clientHandler string
	oidc                                    oidcSettings
}

// Declare declares the sasl.* keys. They are checked by [New], since they
// count only when security.protocol asks for SASL.
func (s *Settings) Declare(c *connect.Config) {
	c.String(&s.mechanism, "sasl.mechanism", "One of "+mechanisms+".")
	c.Password(&s.jaas, jaasKey, "The login module and its options, in JAAS syntax.")
	c.Class(&s.loginHandler, loginHandlerKey, "Chooses where OAUTHBEARER tokens come from: Kafka's OIDC handler, Google's or AWS's.")
	c.Class(&s.clientHandler, "sasl.client.callback.handler.class", "Only AWS's handlers are accepted.")
	c.Class(&s.loginClass, "sasl.login.class", "Refused with SASL, since a Java class cannot be used here.")
	s.oidc.declare(c)
	for _, name := range []string{"service.name", "kinit.cmd", "ticket.renew.window.factor", "ticket.renew.jitter", "min.time.before.relogin"} {
		c.NoEffect("sasl.kerberos."+name, "Kerberos is not supported")
	}
	for _, name := range []string{
		"refresh.window.factor", "refresh.window.jitter", "refresh.min.period.seconds", "refresh.buffer.seconds",
		"connect.timeout.ms", "read.timeout.ms", "retry.backoff.ms", "retry.backoff.max.ms",
	} {
		c.NoEffect("sasl.login."+name, "a token is fetched as part of connecting, and renewed late in its life")
	}
	for _, name := range []string{"scope.claim.name", "sub.claim.name"} {
		c.NoEffect("sasl.oauthbearer."+name, "only the broker reads a token's claims")
	}
}

// IsSet reports whether credentials are given.
func (s *Settings) IsSet() bool { return s.jaas != "" }

// Login is a way to log in. It is safe for concurrent use.
type Login struct {
	// Mechanism is Plain, SCRAM256, SCRAM512 or Bearer.
	Mechanism      string
	User, Password string
	// Tokens is set for Bearer.
	Tokens *Tokens
}

// New checks s and returns its login, with no I/O. servers are the bootstrap
// addresses, which tell AWS's region. An error is a [connect.Fault].
func New(s *Settings, servers []string) (*Login, error) {
	mechanism := strings.ToUpper(s.mechanism)
	module, err := s.module(mechanism)
	if err != nil {
		return nil, err
	}
	if err := s.checkClasses(mechanism); err != nil {
		return nil, err
	}
	var source tokenSource
	switch {
	case mechanism == mskIAM, s.loginHandler == awsBearerHandler:
		// MSK takes the same signed request as a bearer token, on the same port.
		source, err = newAWSSource(module.Options, servers)
	case mechanism != Bearer:
		return passwordLogin(mechanism, module.Options)
	case s.loginHandler == googleHandler:
		source = new(googleSource)
	default:
		source, err = newOIDCSource(s.oidc, module.Options)
	}
	if err != nil {
		return nil, err
	}
	tokens, err := newTokens(source, module.Options)
	return &Login{Mechanism: Bearer, Tokens: tokens}, err
}

func fault(key, format string, args ...any) error {
	return connect.Fault(fmt.Errorf(key+" "+format, args...), key)
}

// className keeps what might be a misplaced secret out of messages.
var className = regexp.MustCompile(`^(\w+\.)+\w*Module$`)

// module returns the login module, if it suits the mechanism.
func (s *Settings) module(mechanism string) (jaas.Module, error) {
	var modules []string
	switch mechanism {
	case Plain, SCRAM256, SCRAM512:
		modules = []string{plainModule, scramModule} // both only carry a name and a password
	case Bearer:
		modules = []string{bearerModule}
	case mskIAM:
		modules = []string{awsModule}
	case "":
		return jaas.Module{}, fault("sasl.mechanism", "is not set, which means GSSAPI (Kerberos), and that is not supported: use %s", mechanisms)
	case "GSSAPI":
		return jaas.Module{}, fault("sasl.mechanism", "GSSAPI (Kerberos) is not supported: use %s", mechanisms)
	default:
		return jaas.Module{}, fault("sasl.mechanism", "%.100q is not supported: use %s", s.mechanism, mechanisms)
	}
	if s.jaas == "" {
		return jaas.Module{}, fault(jaasKey, "is needed for SASL; a JAAS file given to the JVM is not read, so copy its KafkaClient entry here")
	}
	module, err := jaas.ParseModule(s.jaas)
	if err != nil {
		return jaas.Module{}, fault(jaasKey, "is not valid JAAS: %w", err)
	}
	if slices.Contains(modules, module.Class) {
		return module, nil
	}
	if !className.MatchString(module.Class) {
		module.Class = "[hidden]"
	}
	return jaas.Module{}, fault(jaasKey, "names the login module %s, which is not supported with %s: use %s",
		module.Class, mechanism, strings.Join(modules, " or "))
}

func (s *Settings) checkClasses(mechanism string) error {
	loginHandlers, clientHandlers := []string{""}, []string{""}
	switch mechanism {
	case mskIAM:
		clientHandlers = append(clientHandlers, awsHandler)
	case Bearer:
		loginHandlers = []string{oidcHandler, googleHandler, awsBearerHandler, olderOIDCHandler}
		if s.loginHandler == awsBearerHandler {
			clientHandlers = append(clientHandlers, awsBearerHandler)
		}
	}
	var errs []error
	if s.loginClass != "" {
		errs = append(errs, fault("sasl.login.class", "%.200q cannot be loaded: remove it", s.loginClass))
	}
	if !slices.Contains(clientHandlers, s.clientHandler) {
		errs = append(errs, fault("sasl.client.callback.handler.class", "%.200q is not supported with %s: remove it", s.clientHandler, mechanism))
	}
	switch {
	case slices.Contains(loginHandlers, s.loginHandler):
	case mechanism == Bearer:
		errs = append(errs, fault(loginHandlerKey, "%.200q is not supported with OAUTHBEARER: use %s", s.loginHandler, strings.Join(loginHandlers[:3], " or ")))
	default:
		errs = append(errs, fault(loginHandlerKey, "%.200q is not supported with %s: remove it, and put the credentials in %s", s.loginHandler, mechanism, jaasKey))
	}
	return errors.Join(errs...)
}

func passwordLogin(mechanism string, options map[string]string) (*Login, error) {
	l := &Login{Mechanism: mechanism, User: options["username"], Password: options["password"]}
	switch {
	case strings.EqualFold(options["tokenauth"], "true"):
		return nil, fault(jaasKey, "has tokenauth=true, and delegation tokens are not supported: use a SCRAM user")
	case l.User == "" || l.Password == "":
		return nil, fault(jaasKey, `needs username="..." and password="..." for %s`, mechanism)
	}
	return l, nil
}

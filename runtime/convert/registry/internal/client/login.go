package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/jaas"
	"github.com/penstock-connect/penstock/internal/kafka/login"
)

const (
	basicSourceKey  = "basic.auth.credentials.source"
	userInfoKey     = "basic.auth.user.info"
	jaasKey         = "sasl.jaas.config"
	bearerSourceKey = "bearer.auth.credentials.source"
	tokenKey        = "bearer.auth.token"
	issuerKey       = "bearer.auth.issuer.endpoint.url"
)

// credentials are a Basic or a bearer login. With neither, each URL's own counts.
type credentials struct {
	basicSource, userInfo, jaas string
	bearerSource, token         string
	oidc                        login.OIDC
	cluster, pool               string

	user   *url.Userinfo
	tokens *login.Tokens
}

func (l *credentials) declare(c *connect.Config, s *settings) {
	text := func(dst *string, name, doc string) *connect.Key {
		return c.String(dst, name, doc).Alias(keyPrefix + name)
	}
	secret := func(dst *string, name, doc string) *connect.Key {
		return c.Password(dst, name, doc).Alias(keyPrefix + name)
	}
	text(&l.basicSource, basicSourceKey, "Where a Basic login comes from: the URL, "+userInfoKey+", or the converter's "+jaasKey+".").
		Default("URL").OneOf("URL", "USER_INFO", "SASL_INHERIT").AnyCase()
	secret(&l.userInfo, userInfoKey, "USER:PASSWORD, for USER_INFO.")
	c.Password(&l.jaas, jaasKey, "A login module with a username and a password, for SASL_INHERIT.")
	text(&l.bearerSource, bearerSourceKey, "Where a bearer token comes from: "+tokenKey+", or an OAuth provider.").
		Default("STATIC_TOKEN").OneOf("STATIC_TOKEN", "OAUTHBEARER").AnyCase()
	secret(&l.token, tokenKey, "The token, for STATIC_TOKEN.").Validate(fitsHeader)
	text(&l.oidc.Endpoint, issuerKey, "The OAuth provider's token endpoint.")
	text(&l.oidc.ClientID, "bearer.auth.client.id", "The OAuth client.")
	secret(&l.oidc.Secret, "bearer.auth.client.secret", "The OAuth client's secret.")
	text(&l.oidc.Scope, "bearer.auth.scope", "The OAuth scope to ask for.")
	text(&l.cluster, "bearer.auth.logical.cluster", "Sent as the header target-sr-cluster.").Validate(fitsHeader)
	text(&l.pool, "bearer.auth.identity.pool.id", "Sent as the header Confluent-Identity-Pool-Id.").Validate(fitsHeader)
	c.Refuse("bearer.auth.custom.provider.class", "a Java class cannot be used here; use STATIC_TOKEN or OAUTHBEARER")
	c.NoEffect("bearer.auth.cache.expiry.buffer.seconds", "a token is renewed late in its life")
	for _, name := range []string{"bearer.auth.scope.claim.name", "bearer.auth.sub.claim.name"} {
		c.NoEffect(name, "only the registry reads a token's claims")
	}
	c.Check(func() error { return l.check(c, s) }, basicSourceKey, bearerSourceKey, urlKey)
}

func fitsHeader(text string) error {
	if !httpguts.ValidHeaderFieldValue(text) {
		return errors.New("remove its line breaks and control characters")
	}
	return nil
}

func fault(key, text string) error { return connect.Fault(errors.New(text), key) }

// check chooses the login, and warns of credentials that the choice leaves unused.
func (l *credentials) check(c *connect.Config, s *settings) error {
	if err := errors.Join(l.chooseBasic(), l.chooseBearer(s)); err != nil {
		return err
	}
	inURL := slices.ContainsFunc(s.urls, func(u *url.URL) bool { return u.User != nil })
	if (l.user != nil || inURL) && (l.token != "" || l.tokens != nil) {
		return fault(bearerSourceKey, "there is a Basic login and a bearer login: remove one")
	}
	warnUnused := func(unused bool, key, needs string) {
		if unused {
			c.WarnOn(key, "the login in the converter's %s has no effect unless %s", key, needs)
		}
	}
	warnUnused(inURL && l.user != nil, urlKey, basicSourceKey+"=URL")
	warnUnused(l.userInfo != "" && l.basicSource != "USER_INFO", userInfoKey, basicSourceKey+"=USER_INFO")
	warnUnused(l.jaas != "" && l.basicSource != "SASL_INHERIT", jaasKey, basicSourceKey+"=SASL_INHERIT")
	warnUnused(l.token != "" && l.tokens != nil, tokenKey, bearerSourceKey+"=STATIC_TOKEN")
	warnUnused(l.oidc.Endpoint != "" && l.tokens == nil, issuerKey, bearerSourceKey+"=OAUTHBEARER")
	return nil
}

func (l *credentials) chooseBasic() error {
	switch l.basicSource {
	case "USER_INFO":
		name, password, ok := strings.Cut(l.userInfo, ":")
		if !ok {
			return fault(userInfoKey, "USER_INFO needs it, as USER:PASSWORD")
		}
		l.user = url.UserPassword(name, password)
	case "SASL_INHERIT":
		// Never the worker's login, or any connector could have it sent to a URL of its choice.
		module, err := jaas.ParseModule(l.jaas)
		if err != nil || module.Options["username"] == "" {
			return fault(jaasKey, `SASL_INHERIT needs it on the converter itself, as a login module with username="..." and password="..."`)
		}
		l.user = url.UserPassword(module.Options["username"], module.Options["password"])
	}
	return nil
}

func (l *credentials) chooseBearer(s *settings) error {
	if l.bearerSource != "OAUTHBEARER" {
		return nil
	}
	if u, err := url.Parse(l.oidc.Endpoint); err != nil || !isHTTP(u) {
		return fault(issuerKey, "OAUTHBEARER needs it, as an https or http URL")
	}
	if l.oidc.ClientID == "" || l.oidc.Secret == "" {
		return fault("bearer.auth.client.id", "OAUTHBEARER needs it and bearer.auth.client.secret")
	}
	l.oidc.TLS, l.oidc.EndpointKey, l.oidc.TLSKey = s.tls, issuerKey, keyPrefix+"ssl.truststore.location"
	l.tokens = l.oidc.Tokens()
	return nil
}

// sign adds the login for the registry at u to a request.
func (l *credentials) sign(ctx context.Context, request *http.Request, u *url.URL) (err error) {
	token, user := l.token, l.user
	if l.tokens != nil {
		if token, err = l.tokens.Get(ctx); err != nil {
			return fmt.Errorf("no token: %w", err)
		}
	}
	if user == nil {
		user = u.User
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	} else if user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	if l.cluster != "" {
		request.Header.Set("target-sr-cluster", l.cluster)
	}
	if l.pool != "" {
		request.Header.Set("Confluent-Identity-Pool-Id", l.pool)
	}
	return nil
}

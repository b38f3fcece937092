package login

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/tlsconfig"
)

const (
	endpointKey  = "sasl.oauthbearer.token.endpoint.url"
	retrieverKey = "sasl.oauthbearer.jwt.retriever.class"
)

type oidcSettings struct {
	endpoint, clientID, secret, scope string
	urlEncode                         bool
	retriever                         string
}

func (s *oidcSettings) declare(c *connect.Config) {
	c.String(&s.endpoint, endpointKey, "The OIDC provider's token endpoint.")
	c.String(&s.clientID, "sasl.oauthbearer.client.credentials.client.id", "The OIDC client, in place of the JAAS option clientId.")
	c.Password(&s.secret, "sasl.oauthbearer.client.credentials.client.secret", "Its secret, in place of the JAAS option clientSecret.")
	c.String(&s.scope, "sasl.oauthbearer.scope", "The scope to ask for, in place of the JAAS option scope.")
	c.Bool(&s.urlEncode, "sasl.oauthbearer.header.urlencode", "URL-encode the client and its secret, as RFC 6749 asks.").Default("false")
	c.Class(&s.retriever, retrieverKey, "Only Kafka's retrievers for client credentials are accepted.")
	for _, name := range []string{"file", "private.key.file"} {
		c.Refuse("sasl.oauthbearer.assertion."+name, "assertions are not supported; use a client id and secret")
	}
}

// OIDC gets tokens by the client credentials grant.
type OIDC struct {
	Endpoint, ClientID, Secret, Scope string
	URLEncode                         bool
	TLS                               tlsconfig.Settings
	// EndpointKey and TLSKey name, for errors, the settings of the endpoint and of the trust store.
	EndpointKey, TLSKey string
}

// Tokens returns a holder of the provider's tokens, for a service other than Kafka.
func (s *OIDC) Tokens() *Tokens { return &Tokens{source: s, fetching: make(chan struct{}, 1)} }

func newOIDCSource(s oidcSettings, options map[string]string) (*OIDC, error) {
	s.clientID, s.secret = cmp.Or(s.clientID, options["clientId"]), cmp.Or(s.secret, options["clientSecret"])
	s.scope = cmp.Or(s.scope, options["scope"])
	endpoint, err := url.Parse(s.endpoint)
	switch retriever := strings.TrimPrefix(s.retriever, kafkaSecurity+"oauthbearer."); {
	case retriever != "" && retriever != "DefaultJwtRetriever" && retriever != "ClientCredentialsJwtRetriever":
		return nil, fault(retrieverKey, "%.200q is not supported: remove it, and use a client id and secret", s.retriever)
	case err != nil || endpoint.Host == "" || endpoint.Scheme != "https" && endpoint.Scheme != "http":
		return nil, fault(endpointKey, "must be an https or http URL; a file: URL is not supported")
	case s.clientID == "" || s.secret == "":
		return nil, fault(jaasKey, `needs clientId="..." and clientSecret="..." for OIDC`)
	}
	source := &OIDC{
		Endpoint: s.endpoint, ClientID: s.clientID, Secret: s.secret, Scope: s.scope, URLEncode: s.urlEncode,
		EndpointKey: endpointKey, TLSKey: "the option ssl.truststore.location in " + jaasKey,
	}
	// TLS is set by the JAAS options, as in Java.
	if problems := connect.Parse(source.TLS.Declare, options, nil).Problems; len(problems) > 0 {
		return nil, fault(jaasKey, "has a bad option %s", problems[0].Key)
	}
	return source, nil
}

func (s *OIDC) fetch(ctx context.Context) (string, time.Time, error) {
	endpoint, err := url.Parse(s.Endpoint)
	if err != nil {
		return "", time.Time{}, fmt.Errorf("%s is not a URL", s.EndpointKey)
	}
	service := "the token endpoint at " + endpoint.Host
	response, err := s.post(ctx)
	if err != nil {
		return "", time.Time{}, fmt.Errorf("%s: %w", service, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	if err != nil {
		return "", time.Time{}, connect.Retriable(fmt.Errorf("%s: %w", service, err))
	}
	var answer struct {
		AccessToken string      `json:"access_token"`
		ExpiresIn   json.Number `json:"expires_in"`
		Error       string      `json:"error"`
	}
	_ = json.Unmarshal(body, &answer) // what is missing shows below
	switch {
	case response.StatusCode != http.StatusOK:
		return "", time.Time{}, refusedBy(service, response.StatusCode, answer.Error, "check the client id, its secret, the scope and "+s.EndpointKey)
	case answer.AccessToken == "":
		return "", time.Time{}, fmt.Errorf("%s sent no access_token: check %s", service, s.EndpointKey)
	}
	return answer.AccessToken, expiryOf(answer.AccessToken, answer.ExpiresIn), nil
}

func (s *OIDC) post(ctx context.Context) (*http.Response, error) {
	config, err := s.TLS.Client()
	if err != nil {
		return nil, fmt.Errorf("check %s and the TLS settings beside it: %w", s.TLSKey, err)
	}
	form := url.Values{"grant_type": {"client_credentials"}}
	if s.Scope != "" {
		form.Set("scope", s.Scope)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.Endpoint, strings.NewReader(form.Encode()))
	if err != nil {
		return nil, errors.New("its URL is not valid")
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Accept", "application/json")
	if request.SetBasicAuth(s.ClientID, s.Secret); s.URLEncode {
		request.SetBasicAuth(url.QueryEscape(s.ClientID), url.QueryEscape(s.Secret))
	}
	// A bare transport follows no redirect, so the secret goes to this host only.
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, DisableKeepAlives: true}
	response, err := transport.RoundTrip(request)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return nil, fmt.Errorf("%w; to trust its authority, set %s", err, s.TLSKey)
	}
	return response, connect.Retriable(err)
}

// expiryOf prefers the token's own claim, which is what the broker goes by.
func expiryOf(token string, expiresIn json.Number) time.Time {
	var claims struct {
		Expiry float64 `json:"exp"`
	}
	if parts := strings.Split(token, "."); len(parts) == 3 {
		payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
		if json.Unmarshal(payload, &claims) == nil && claims.Expiry > 0 {
			return time.Unix(int64(claims.Expiry), 0)
		}
	}
	seconds, err := expiresIn.Int64()
	if err != nil {
		seconds = 60
	}
	return time.Now().Add(time.Duration(min(seconds, 86400)) * time.Second)
}

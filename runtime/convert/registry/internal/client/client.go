// Package client calls a schema registry's REST API. Every error that it returns
// is retriable: only the caller can tell that a refusal is a record's fault.
package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/tlsconfig"
)

const (
	mediaType   = "application/vnd.schemaregistry.v1+json"
	maxReply    = 8 << 20
	idleTimeout = 30 * time.Second
)

// Client is ready once its settings are parsed. It serves one goroutine at a time.
type Client struct {
	// IsOffline, if set, says which calls must fail without a request.
	IsOffline func(context.Context) bool

	settings settings
	login    credentials

	current   int             // the URL that answered last
	transport *http.Transport // for that URL, or nil
}

// Refusal is a reply whose status is not a success.
type Refusal struct {
	Status int
	// Code is the registry's own, or 0 if something else answered, such as a proxy.
	Code    int    `json:"error_code"`
	Message string `json:"message"`
}

// The codes of the refusals that are about a schema or a subject.
const (
	NoSubject      = 40401
	NoVersion      = 40402
	NoSchema       = 40403
	Incompatible   = 409
	InvalidSchema  = 42201
	InvalidSubject = 42208
)

func (r *Refusal) Error() string {
	text := fmt.Sprintf("it answered %d (%s)", r.Status, http.StatusText(r.Status))
	switch {
	// The message of these may repeat the credentials.
	case r.Status == http.StatusUnauthorized:
		return text + ": check the converter's basic.auth.* or bearer.auth.* settings"
	case r.Status == http.StatusForbidden:
		return text + ": give the converter's login access to the subject"
	case r.Message != "":
		return fmt.Sprintf("%s: %.500q", text, r.Message)
	case r.Status < http.StatusInternalServerError:
		return text + ": check " + urlKey
	}
	return text
}

// Refused returns the refusal behind err if it has one of the codes, or else nil.
func Refused(err error, codes ...int) *Refusal {
	if r, ok := errors.AsType[*Refusal](err); ok {
		for _, code := range codes {
			// Registries agree on the status of an incompatible schema, but not on its code: Apicurio gives none.
			if r.Code == code && r.Status == code/100 || code == Incompatible && r.Status == code && r.Message != "" {
				return r
			}
		}
	}
	return nil
}

// IsForbidden reports whether err says that the login lacks a right.
func IsForbidden(err error) bool {
	r, ok := errors.AsType[*Refusal](err)
	return ok && r.Status == http.StatusForbidden
}

// Close drops the connection. A later call makes a new one.
func (c *Client) Close() {
	if c.transport != nil {
		c.transport.CloseIdleConnections()
		c.transport = nil
	}
}

// call tries each URL once, until one gives the registry's own answer, which read takes.
func (c *Client) call(ctx context.Context, method, path string, body []byte, read func([]byte) error) error {
	if c.IsOffline != nil && c.IsOffline(ctx) {
		return errors.New("it needs a schema from the registry: add --registry")
	}
	var earlier string
	for left := len(c.settings.urls); ; left-- {
		u := c.settings.urls[c.current]
		err := c.exchange(ctx, u, method, path, body, read)
		if err == nil {
			return nil
		}
		answered := Refused(err, NoSubject, NoVersion, NoSchema, Incompatible, InvalidSchema, InvalidSubject) != nil
		err = fmt.Errorf("the schema registry at %s: %s %.300s: %w", shown(u), method, path, err)
		if answered {
			return connect.Retriable(err)
		}
		c.Close() // so the next try also reads the key stores again
		c.current = (c.current + 1) % len(c.settings.urls)
		if left == 1 || ctx.Err() != nil {
			return connect.Retriable(fmt.Errorf("%s%w", earlier, err))
		}
		earlier += err.Error() + "; "
	}
}

func (c *Client) exchange(ctx context.Context, u *url.URL, method, path string, body []byte, read func([]byte) error) error {
	if err := c.prepareTransport(u); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, c.settings.readTimeout, errors.New("no answer within http.read.timeout.ms"))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, shown(u)+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Accept", mediaType+", application/json")
	if body != nil {
		request.Header.Set("Content-Type", mediaType)
		request.Header["Idempotency-Key"] = nil // not sent; lets Go repeat a POST on a connection that has gone stale
	}
	if err := c.login.sign(ctx, request, u); err != nil {
		return err
	}
	// A bare transport follows no redirect, so the login goes to this host only.
	response, err := c.transport.RoundTrip(request)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Errorf("%w; to trust its authority, set the converter's %sssl.truststore.location", err, keyPrefix)
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(response.Body, maxReply+1))
	switch {
	case err != nil:
		return err
	case len(reply) > maxReply:
		return fmt.Errorf("its reply is longer than %d MiB", maxReply>>20)
	case response.StatusCode/100 != 2:
		return c.refusal(request, response.StatusCode, reply)
	case read(reply) != nil:
		return errors.New("its reply is not a schema registry's: check " + urlKey)
	}
	return nil
}

func (c *Client) refusal(request *http.Request, status int, reply []byte) *Refusal {
	if status == http.StatusUnauthorized && c.login.tokens != nil {
		c.login.tokens.Forget()
	}
	r := new(Refusal)
	_ = json.Unmarshal(reply, r) // any other body is never shown
	r.Status = status
	if _, secret, ok := strings.Cut(request.Header.Get("Authorization"), " "); ok {
		r.Message = strings.ReplaceAll(r.Message, secret, "[hidden]")
	}
	return r
}

func (c *Client) prepareTransport(u *url.URL) error {
	if c.transport != nil {
		return nil
	}
	s := &c.settings
	t := &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            (&net.Dialer{Timeout: s.connectTimeout}).DialContext,
		TLSHandshakeTimeout:    s.connectTimeout,
		IdleConnTimeout:        idleTimeout,
		MaxResponseHeaderBytes: 64 << 10,
	}
	if s.proxyHost != "" {
		t.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: net.JoinHostPort(s.proxyHost, strconv.Itoa(s.proxyPort))})
	}
	if u.Scheme == "https" {
		config, err := s.tls.Client()
		if err != nil {
			return err
		}
		t.TLSClientConfig = tlsconfig.ForHost(config, u.Hostname())
	}
	c.transport = t
	return nil
}

// Package client calls a worker's REST API. A refusal by the worker is a
// [*runtime.Error].
package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/runtime"
)

const (
	// silenceLimit is how long a worker may send nothing. It answers a request
	// within 90 s, and reports on an operation every few seconds.
	silenceLimit = 100 * time.Second
	maxReply     = 256 << 20
	maxRefusal   = 64 << 10
)

var errSilent = fmt.Errorf("it sent nothing for %v", silenceLimit)

// Options say where a worker is, and how to log in.
type Options struct {
	// URL is the base of the API, and may have a path. The scheme defaults to http.
	URL string
	// User, if set, turns Basic authentication on. So does a user in the URL.
	User, Password string
	// TLS is for an https URL. With nil, the system's authorities are trusted.
	TLS *tls.Config
}

// Client is safe for concurrent use. It keeps no connections.
type Client struct {
	base           string // with no login in it
	user, password string
	http           *http.Client
}

// New does no I/O.
func New(o Options) (*Client, error) {
	if !strings.Contains(o.URL, "://") {
		o.URL = "http://" + o.URL
	}
	base, err := url.Parse(o.URL)
	if err != nil || base.Hostname() == "" || base.Scheme != "http" && base.Scheme != "https" || base.RawQuery != "" || base.Fragment != "" {
		// The URL is not shown, as it may hold a password.
		return nil, errors.New("the worker's URL must be like http://host:8083 or https://host:8443/path")
	}
	if o.TLS != nil && base.Scheme != "https" {
		return nil, errors.New("certificates count only with an https URL")
	}
	if o.User == "" && base.User != nil {
		o.User = base.User.Username()
		if password, given := base.User.Password(); given {
			o.Password = password
		}
	}
	base.User = nil
	return &Client{base: strings.TrimRight(base.String(), "/"), user: o.User, password: o.Password, http: &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: o.TLS, DisableKeepAlives: true},
	}}, nil
}

// Overview returns every connector's config, with its secrets hidden, and status.
func (c *Client) Overview(ctx context.Context) (map[string]runtime.Overview, error) {
	var all map[string]runtime.Overview
	err := c.call(ctx, http.MethodGet, "/connectors?expand=info&expand=status&mask=true", nil, func(reply *json.Decoder) error { return reply.Decode(&all) })
	return all, err
}

// Status returns the state of a connector and its tasks.
func (c *Client) Status(ctx context.Context, connector string) (runtime.ConnectorStatus, error) {
	var status runtime.ConnectorStatus
	err := c.call(ctx, http.MethodGet, pathOf(connector)+"/status", nil, func(reply *json.Decoder) error { return reply.Decode(&status) })
	return status, err
}

// Stop asks for a connector to be stopped. Its status shows when it is.
func (c *Client) Stop(ctx context.Context, connector string) error {
	return c.call(ctx, http.MethodPut, pathOf(connector)+"/stop", nil, func(*json.Decoder) error { return nil })
}

func pathOf(connector string) string { return "/connectors/" + escapeSegment(connector) }

func escapeSegment(text string) string {
	if text == "." || text == ".." { // proxies resolve these
		return strings.ReplaceAll(text, ".", "%2E")
	}
	return url.PathEscape(text)
}

// call hands the body of a successful reply to read.
func (c *Client) call(ctx context.Context, method, path string, body []byte, read func(*json.Decoder) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(silenceLimit, func() { cancel(errSilent) })
	defer silence.Stop()

	request, err := http.NewRequestWithContext(ctx, method, c.base+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	if c.user != "" {
		request.SetBasicAuth(c.user, c.password)
	}
	response, err := c.http.Do(request)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if err != nil {
		return fmt.Errorf("no answer from a worker at %s: %w", c.base, err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return c.refusal(response)
	}
	err = read(json.NewDecoder(io.LimitReader(watchedReader{response.Body, silence}, maxReply)))
	if _, isRefusal := errors.AsType[*runtime.Error](err); err == nil || isRefusal {
		return err
	}
	return fmt.Errorf("no complete answer from a worker at %s: %w", c.base, err)
}

func (c *Client) refusal(response *http.Response) error {
	var refusal runtime.Error
	if json.NewDecoder(io.LimitReader(response.Body, maxRefusal)).Decode(&refusal) != nil || refusal.Message == "" {
		return fmt.Errorf("%s answered %.100s, and not as a worker does", c.base, response.Status)
	}
	refusal.Code = response.StatusCode
	return &refusal
}

// watchedReader restarts a timer whenever it has read something.
type watchedReader struct {
	reader  io.Reader
	silence *time.Timer
}

func (r watchedReader) Read(p []byte) (int, error) {
	defer r.silence.Reset(silenceLimit)
	return r.reader.Read(p)
}

package client

import (
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/tlsconfig"
)

const (
	// keyPrefix starts the TLS keys, and Confluent's client accepts it before its login keys too.
	keyPrefix = "schema.registry."
	urlKey    = keyPrefix + "url"
)

// settings say where the registry is and how to reach it.
type settings struct {
	urls                        []*url.URL
	connectTimeout, readTimeout time.Duration
	proxyHost                   string
	proxyPort                   int
	tls                         tlsconfig.Settings
}

// Declare binds the client's settings. It does no I/O.
func (c *Client) Declare(config *connect.Config) {
	s := &c.settings
	const doc = "The registry's URLs, separated by commas. The next is tried when one fails."
	declareURLs := func() *connect.Key { return config.List(nil, urlKey, doc) }
	if text, _ := config.Lookup(urlKey); strings.Contains(text, "@") {
		declareURLs = func() *connect.Key { return config.Password(nil, urlKey, doc) }
	}
	declareURLs().Required().Parse(connect.Into(&s.urls, parseURLs))
	config.Millis(&s.connectTimeout, "http.connect.timeout.ms", "How long connecting to the registry may take.").Default("60000").AtLeast(1)
	config.Millis(&s.readTimeout, "http.read.timeout.ms", "How long a request to the registry may take.").Default("60000").AtLeast(1)
	config.String(&s.proxyHost, "proxy.host", "An HTTP proxy, in place of the one in HTTPS_PROXY or HTTP_PROXY.").Alias(keyPrefix + "proxy.host")
	config.Int(&s.proxyPort, "proxy.port", "The proxy's port.").Alias(keyPrefix + "proxy.port").AtMost(65535)
	config.Check(func() error {
		if s.proxyHost != "" && s.proxyPort < 1 {
			return errors.New("proxy.host is set: give its port too")
		}
		return nil
	}, "proxy.port")
	c.login.declare(config, s)
	config.Under(keyPrefix, s.tls.Declare)
	for _, name := range []string{"max.retries", "retries.wait.ms", "retries.max.wait.ms"} {
		config.NoEffect(name, "the task retries until the registry answers")
	}
	config.NoEffect("url.randomize", "the URLs are tried in order")
}

// parseURLs never quotes a URL, which may hold a password.
func parseURLs(text string) (urls []*url.URL, _ error) {
	for _, item := range connect.SplitList(text) {
		if item == "" {
			continue
		}
		u, err := url.Parse(item)
		// An @ in the path is the end of a password with a slash in it.
		if err != nil || !isHTTP(u) || strings.Contains(u.Path, "@") || strings.ContainsAny(item, "?#") {
			return nil, errors.New("use http or https URLs with no query, as in https://registry:8081, and percent-encode a password in one")
		}
		urls = append(urls, u)
	}
	if urls == nil {
		return nil, errors.New("give at least one URL")
	}
	return urls, nil
}

func isHTTP(u *url.URL) bool {
	return u.Hostname() != "" && (u.Scheme == "http" || u.Scheme == "https")
}

// shown is u with no login and no final slash.
func shown(u *url.URL) string {
	return u.Scheme + "://" + u.Host + strings.TrimRight(u.EscapedPath(), "/")
}

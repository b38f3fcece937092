package rest

import (
	"errors"
	"net/http"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

// Settings are the worker settings that shape the API. Pass Declare to
// [runtime.LoadSettings] to fill them.
type Settings struct {
	// PeersOnly serves just the signed calls between workers. Set it before Declare.
	PeersOnly bool

	addresses
	auth           authSettings
	browsers       browserSettings
	tls, adminTLS  tlsSettings
	headers        []headerRule
	maskSecrets    bool
	recordsEnabled bool
	maxBody        int64
	clientTimeout  time.Duration
}

// Declare declares the settings.
func (s *Settings) Declare(c *connect.Config) {
	s.declare(c)
	s.auth.declare(c)
	s.browsers.declare(c)
	s.declareTLS(c)
	c.String(new(string), "response.http.headers.config",
		`Headers for every reply, as "add Name: value", with commas between. Quote one that holds a comma.`).
		Validate(func(text string) (err error) {
			s.headers, err = parseHeaderRules(text)
			return err
		})
	c.Bool(&s.maskSecrets, "rest.mask.secrets",
		"Show secrets as [hidden] in replies that hold a config. Writing [hidden] back keeps the stored value.").Default("false")
	c.Bool(&s.recordsEnabled, recordsKey,
		"Serve tail and dead letters, which show the contents of records to anyone who may use the API.").Default("false")
	c.Int64(&s.maxBody, "rest.max.request.bytes", "Largest request body.").Default("4194304").AtLeast(1024).AtMost(1 << 30)
	c.Millis(&s.clientTimeout, "rest.client.timeout.ms",
		"Longest a client may take to send a request or to read a reply, and may stay idle.").Default("30000").AtLeast(100).AtMost(3600000)
	c.Check(func() error { s.warnIfOpen(c); return nil })
}

func (s *Settings) warnIfOpen(c *connect.Config) {
	warn := func(endpoints []endpoint, tls tlsSettings) {
		for _, e := range endpoints {
			if !s.PeersOnly && !isLoopback(e.host) && !s.auth.enabled() && (!e.secure || !tls.requiresCertificate()) {
				c.Warn("the REST API at %s is open to other machines with no authentication: "+
					"set %s, require client certificates, or listen on 127.0.0.1", e, passwordFileKey)
			}
		}
	}
	warn(s.main(), s.tls)
	warn(s.admin, s.adminTLS)
}

// prepared is what Settings name in files.
type prepared struct {
	*Settings
	logins logins
	peers  *http.Client
}

func (s *Settings) prepare() (*prepared, error) {
	if s.clientTimeout == 0 {
		return nil, errors.New("rest: the settings were never parsed: pass their Declare to runtime.LoadSettings")
	}
	logins, err := s.auth.load()
	if err != nil {
		return nil, err
	}
	peers, err := s.newPeerClient("")
	return &prepared{s, logins, peers}, err
}

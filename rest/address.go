package rest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

const defaultPort = 8083

// endpoint is a listener's address. An empty host means every interface.
type endpoint struct {
	secure bool
	host   string
	port   int
}

func (e endpoint) hostPort() string { return net.JoinHostPort(e.host, strconv.Itoa(e.port)) }

func (e endpoint) String() string {
	if e.secure {
		return "https://" + e.hostPort()
	}
	return "http://" + e.hostPort()
}

// addresses say where the worker listens, and where others are told to find it.
type addresses struct {
	listeners, admin []endpoint
	adminApart       bool
	host             string
	port             int
	portGiven        bool

	advertisedHost, advertisedScheme string
	advertisedPort                   int
}

func (a *addresses) declare(c *connect.Config) {
	endpoints := func(dst *[]endpoint, name, doc string) {
		c.List(new([]string), name, doc).Validate(func(text string) (err error) {
			*dst, err = parseEndpoints(text)
			return err
		})
	}
	endpoints(&a.listeners, "listeners",
		"Where the REST API listens, as http://host:port or https://host:port. No host means every interface. Unset: http://127.0.0.1:8083.")
	endpoints(&a.admin, "admin.listeners", "Where /admin listens. Unset: with the rest of the API. Empty: nowhere.")
	_, a.adminApart = c.Lookup("admin.listeners")
	c.String(&a.host, "rest.host.name", "The host to listen on, if listeners is not set.")
	a.port = defaultPort
	c.Int(&a.port, "rest.port", "The port to listen on, if listeners is not set. Without rest.host.name, it opens every interface.").
		AtLeast(0).AtMost(65535)
	_, a.portGiven = c.Lookup("rest.port")
	c.String(&a.advertisedHost, "rest.advertised.host.name",
		"The host at which other workers reach this one. If it is not loopback and no listener is named, the worker listens on every interface.").
		Validate(checkHost)
	c.Int(&a.advertisedPort, "rest.advertised.port", "The port at which other workers reach this one. Unset: the listener's.").
		AtLeast(0).AtMost(65535)
	c.String(&a.advertisedScheme, "rest.advertised.listener", "The kind of listener that other workers use. Unset: http if there is one.").
		OneOf("http", "https").AnyCase()
	c.Check(func() error { return a.check(c) }, "listeners", "admin.listeners", "rest.port", "rest.advertised.listener")
}

func (a *addresses) check(c *connect.Config) error {
	if len(a.listeners) > 0 && (!isWildcard(a.host) || a.portGiven) {
		c.Warn("rest.host.name and rest.port have no effect, since listeners is set")
	}
	if a.advertisedHost != "" && isWildcard(a.advertisedHost) {
		c.Warn("rest.advertised.host.name=%s is not an address that other workers can reach, so this machine's own is used", a.advertisedHost)
	}
	if advertisedIndex(a.main(), a.advertisedScheme) < 0 {
		return connect.Fault(fmt.Errorf("rest.advertised.listener is %s, but listeners has none of that kind: add one", a.advertisedScheme),
			"rest.advertised.listener")
	}
	for _, e := range a.admin {
		if e.port != 0 && slices.ContainsFunc(a.main(), func(m endpoint) bool { return m.hostPort() == e.hostPort() }) {
			return connect.Fault(fmt.Errorf("admin.listeners repeats %s: give it another port, or leave it unset", e), "admin.listeners")
		}
	}
	return nil
}

// main returns the listeners of the API proper. They reach beyond loopback
// only if a setting asks for that.
func (a *addresses) main() []endpoint {
	switch {
	case len(a.listeners) > 0:
		return a.listeners
	case a.host != "":
		return []endpoint{{host: unbracket(a.host), port: a.port}}
	case a.portGiven, a.advertisedHost != "" && !isLoopback(a.advertisedHost):
		return []endpoint{{port: a.port}}
	}
	if ip, err := netip.ParseAddr(unbracket(a.advertisedHost)); err == nil {
		return []endpoint{{host: ip.String(), port: a.port}}
	}
	return []endpoint{{host: "127.0.0.1", port: a.port}}
}

func advertisedIndex(endpoints []endpoint, scheme string) int {
	at := slices.IndexFunc(endpoints, func(e endpoint) bool { return e.secure == (scheme == "https") })
	if scheme == "" {
		return max(at, 0)
	}
	return at
}

// advertise returns the address for other workers, given the main listeners.
func (a *addresses) advertise(endpoints []endpoint) endpoint {
	e := endpoints[advertisedIndex(endpoints, a.advertisedScheme)]
	e.port = cmp.Or(a.advertisedPort, e.port)
	if !isWildcard(a.advertisedHost) {
		e.host = unbracket(a.advertisedHost)
	} else if isWildcard(e.host) {
		e.host = ownAddress()
	}
	return e
}

// ownAddress picks the address of this machine that others most likely reach.
func ownAddress() string {
	var own []string
	interfaces, _ := net.InterfaceAddrs() // with none, loopback is all there is
	for _, addr := range interfaces {
		if network, ok := addr.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			own = append(own, network.IP.String())
		}
	}
	if v4 := slices.DeleteFunc(slices.Clone(own), func(ip string) bool { return strings.Contains(ip, ":") }); len(v4) > 0 {
		own = v4
	}
	if name, err := os.Hostname(); err == nil && len(own) > 1 {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		named, _ := net.DefaultResolver.LookupHost(ctx, name)
		if at := slices.IndexFunc(own, func(ip string) bool { return slices.Contains(named, ip) }); at >= 0 {
			return own[at]
		}
	}
	return append(own, "127.0.0.1")[0]
}

func parseEndpoints(list string) ([]endpoint, error) {
	var endpoints []endpoint
	for _, text := range connect.SplitList(list) {
		u, err := url.Parse(text)
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.User != nil || strings.Trim(u.Path, "/") != "" {
			return nil, errors.New("write each listener as http://host:port or https://host:port")
		}
		port, err := strconv.ParseUint(u.Port(), 10, 16)
		if err != nil {
			return nil, errors.New("end each listener with a port, as in http://127.0.0.1:8083")
		}
		endpoints = append(endpoints, endpoint{u.Scheme == "https", u.Hostname(), int(port)})
	}
	return endpoints, nil
}

func checkHost(host string) error {
	if _, err := netip.ParseAddr(unbracket(host)); err != nil && strings.ContainsAny(host, ":/@?#\"' \t") {
		return errors.New("give a host name or an IP address alone, with no scheme, port or quotes")
	}
	return nil
}

func unbracket(host string) string { return strings.Trim(host, "[]") }

func isWildcard(host string) bool {
	return host == "" || net.ParseIP(unbracket(host)).IsUnspecified()
}

func isLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(unbracket(host)).IsLoopback()
}

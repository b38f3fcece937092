package rest

import (
	"net"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connect"
)

const (
	originsKey = "access.control.allow.origin"
	methodsKey = "access.control.allow.methods"
	hostsKey   = "rest.allowed.hosts"
)

// browserSettings say what web pages may do.
type browserSettings struct {
	origins, methods, hosts []string
}

func (b *browserSettings) declare(c *connect.Config) {
	c.List(&b.origins, originsKey,
		"Origins whose web pages may call the API, as https://ui.example.com or https://*.example.com. A bare * lets any page read, and none write.")
	c.List(&b.methods, methodsKey, "The methods those pages may use. Unset: GET, POST and HEAD.")
	c.List(&b.hosts, hostsKey,
		"Further DNS names by which a listener with neither TLS nor a login is reached. It refuses other names, against DNS rebinding. * allows all.")
	c.Check(func() error {
		if len(b.methods) == 0 {
			b.methods = []string{http.MethodGet, http.MethodPost, http.MethodHead}
		}
		if slices.Contains(b.origins, "*") {
			c.Warn("%s=* lets every web page read the API, and none change anything: name an origin to let its pages write", originsKey)
		}
		return nil
	})
}

// allows reports whether a page on another origin may use a method.
func (b *browserSettings) allows(origin, method string) bool {
	listed := slices.ContainsFunc(b.methods, func(m string) bool { return m == "*" || strings.EqualFold(m, method) })
	return listed && origin != "" && slices.ContainsFunc(b.origins, func(pattern string) bool {
		if pattern == "*" {
			return isRead(method)
		}
		return matches(strings.TrimSuffix(pattern, "/"), origin)
	})
}

func matches(pattern, text string) bool {
	matched, _ := path.Match(strings.ToLower(pattern), strings.ToLower(text))
	return matched || strings.EqualFold(pattern, text)
}

func isRead(method string) bool {
	return method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions
}

// guardBrowsers answers CORS preflights, and keeps other origins' pages out.
func (a *api) guardBrowsers(next http.Handler) http.Handler {
	var crossOrigin http.CrossOriginProtection
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		origin, method := r.Header.Get("Origin"), r.Method
		asked := r.Header.Get("Access-Control-Request-Method")
		preflight := method == http.MethodOptions && origin != "" && asked != ""
		if preflight {
			method = asked
		}
		allowed := a.browsers.allows(origin, method)
		if len(a.browsers.origins) > 0 {
			w.Header().Add("Vary", "Origin")
		}
		if allowed {
			a.browsers.grant(w.Header(), origin, preflight)
		}
		switch {
		case allowed && preflight:
			w.WriteHeader(http.StatusOK)
		case !allowed && (preflight || crossOrigin.Check(r) != nil):
			a.fail(w, r, refusal(http.StatusForbidden,
				"A web page at %.200q may not use %.20s here. To allow it, list the origin in %s and the method in %s.", origin, method, originsKey, methodsKey))
		case !allowed && a.mayBeRebound(r):
			a.fail(w, r, refusal(http.StatusForbidden,
				"This worker is not known as %.200q, and refuses the name in case a web page is posing as it. Use its IP address, or add the name to %s.",
				r.Host, hostsKey))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func (b *browserSettings) grant(h http.Header, origin string, preflight bool) {
	h.Set("Access-Control-Allow-Origin", origin)
	// A page that only * admits must not borrow the user's login.
	if slices.ContainsFunc(b.origins, func(pattern string) bool { return matches(strings.TrimSuffix(pattern, "/"), origin) }) {
		h.Set("Access-Control-Allow-Credentials", "true")
	}
	if preflight {
		h.Set("Access-Control-Allow-Methods", strings.ToUpper(strings.Join(b.methods, ",")))
		h.Set("Access-Control-Allow-Headers", "X-Requested-With,Content-Type,Accept,Origin,Authorization")
		h.Set("Access-Control-Max-Age", "1800")
	}
}

// mayBeRebound reports whether r could come from a page whose own DNS name was
// pointed at this worker, which makes it look same-origin. TLS and a login each
// defeat that. A loopback listener checks every request; others, which go by
// names that they cannot know, check only the writes of pages.
func (a *api) mayBeRebound(r *http.Request) bool {
	if r.TLS != nil || a.logins != nil {
		return false
	}
	if !isLoopback(a.endpoint.host) && (isRead(r.Method) || !strings.HasPrefix(r.Header.Get("Origin"), "http://")) {
		return false
	}
	host := strings.TrimSuffix((&url.URL{Host: r.Host}).Hostname(), ".")
	if net.ParseIP(host) != nil || !strings.Contains(host, ".") { // public DNS has no such names
		return false
	}
	known := append([]string{"*.localhost", a.advertisedHost, a.endpoint.host}, a.browsers.hosts...)
	return !slices.ContainsFunc(known, func(pattern string) bool { return matches(pattern, host) })
}

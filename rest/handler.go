package rest

import (
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"runtime/debug"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-chi/chi/v5"

	"github.com/penstock-connect/penstock/runtime"
)

// requestTimeout is Java's, so clients already wait this long.
const requestTimeout = 90 * time.Second

// api serves a worker on one listener.
type api struct {
	*prepared
	worker      *runtime.Worker // nil at the root of a node
	prefix      string          // of a flow's paths
	log         *slog.Logger
	endpoint    endpoint
	largeBodies chan struct{} // shared by a server's listeners
}

// Handler returns the API as served on the first of the settings' listeners,
// with its login and guards. Time-outs and TLS are up to the caller's server.
func Handler(worker *runtime.Worker, settings *Settings) (http.Handler, error) {
	p, err := settings.prepare()
	if err != nil {
		return nil, err
	}
	return p.newAPI(worker).on(settings.main()[0], false), nil
}

func (p *prepared) newAPI(worker *runtime.Worker) api {
	return api{prepared: p, worker: worker, log: worker.Logger("rest"), largeBodies: make(chan struct{}, maxLargeBodies)}
}

// on returns the handler for a main listener, or for one of admin.listeners.
func (a api) on(e endpoint, isAdmin bool) http.Handler { return a.router(routes(), e, isAdmin) }

func (a api) router(routes []route, e endpoint, isAdmin bool) http.Handler {
	a.endpoint = e
	mux := chi.NewRouter()
	mux.Use(a.addHeaders, a.survivePanics, a.guardBrowsers, a.routeByEscapedPath)
	for _, rt := range routes {
		if isAdmin != (rt.audience == admins && a.adminApart) {
			continue
		}
		if a.PeersOnly && rt.audience != workers {
			rt.handle = refuseUsers
		}
		handler := a.serve(rt)
		if rt.audience != workers {
			handler = a.requireLogin(handler)
		}
		mux.Method(rt.method, rt.pattern, handler)
		if rt.method == http.MethodGet {
			mux.Head(rt.pattern, handler)
		}
	}
	mux.NotFound(a.requireLogin(a.noRoute(mux)))
	mux.MethodNotAllowed(a.requireLogin(a.noRoute(mux)))
	return mux
}

func (a *api) serve(rt route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
		defer cancel()
		c := &call{api: a, Request: r.WithContext(ctx)}
		defer c.releaseBody()
		if err := c.readBody(w, rt.takesJSON); err != nil {
			a.fail(w, r, err)
			return
		}
		answer, err := c.complete(rt.handle)
		if err != nil {
			a.fail(w, r, err)
			return
		}
		a.send(w, r, answer)
	}
}

func (a *api) requireLogin(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !a.logins.admits(r) {
			w.Header().Set("WWW-Authenticate", `Basic realm="Penstock", charset="UTF-8"`)
			a.fail(w, r, refusal(http.StatusUnauthorized, "Give a valid user and password, by Basic authentication."))
			return
		}
		next(w, r)
	}
}

func (a *api) noRoute(mux *chi.Mux) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var allowed []string
		for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
			if mux.Match(chi.NewRouteContext(), method, canonicalPath(r.URL)) {
				allowed = append(allowed, method)
			}
		}
		if allowed == nil {
			a.fail(w, r, refusal(http.StatusNotFound, "HTTP 404 Not Found"))
			return
		}
		w.Header().Set("Allow", strings.Join(allowed, ", ")+", OPTIONS")
		if r.Method != http.MethodOptions {
			a.fail(w, r, refusal(http.StatusMethodNotAllowed, "HTTP 405 Method Not Allowed: use %s", strings.Join(allowed, ", ")))
		}
	}
}

// routeByEscapedPath keeps a name that holds a slash or a percent sign whole.
func (a *api) routeByEscapedPath(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !utf8.ValidString(r.URL.Path) {
			a.fail(w, r, refusal(http.StatusBadRequest, "The path is not UTF-8. Percent-encode a name's UTF-8 bytes."))
			return
		}
		chi.RouteContext(r.Context()).RoutePath = canonicalPath(r.URL)
		next.ServeHTTP(w, r)
	})
}

// canonicalPath escapes each segment afresh, and drops trailing slashes.
func canonicalPath(u *url.URL) string {
	raw := u.RawPath
	if raw == "" {
		raw = u.EscapedPath()
	}
	segments := strings.Split(strings.Trim(raw, "/"), "/")
	for i, segment := range segments {
		segments[i] = escapeSegment(unescapeSegment(segment))
	}
	return "/" + strings.Join(segments, "/")
}

func escapeSegment(text string) string {
	if text == "." || text == ".." { // clients and proxies resolve these
		return strings.ReplaceAll(text, ".", "%2E")
	}
	return url.PathEscape(text)
}

func unescapeSegment(segment string) string {
	text, _ := url.PathUnescape(segment) // net/http has refused bad escapes
	return text
}

func (a *api) survivePanics(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			if cause := recover(); cause != nil {
				a.log.Error("A request met a bug", "panic", cause, "stack", string(debug.Stack()))
				a.fail(w, r, refusal(http.StatusInternalServerError, "The worker met a bug, so the outcome is unknown. Its log has the details."))
			}
		}()
		next.ServeHTTP(w, r)
	})
}

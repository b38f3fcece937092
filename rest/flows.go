package rest

import (
	"context"
	"net/http"
	"strings"

	"github.com/penstock-connect/penstock/runtime"
)

// RunNode is [Server.Run] for a dedicated MirrorMaker. Each flow's API is under
// its [runtime.Flow.Path]. The root lists the flows, and has their health, their
// metrics and a status page.
func (s *Server) RunNode(ctx context.Context, node *runtime.Node) error {
	root := api{prepared: s.prepared, log: node.Logger("rest"), largeBodies: make(chan struct{}, maxLargeBodies)}
	return s.serve(ctx, root.log, func(e endpoint, isAdmin bool) http.Handler { return root.onFlows(node, e, isAdmin) }, node.Run)
}

func (a api) onFlows(node *runtime.Node, e endpoint, isAdmin bool) http.Handler {
	flows := map[string]http.Handler{}
	for flow, worker := range node.Flows() {
		own := a
		own.worker, own.prefix, own.log = worker, flow.Path(), worker.Logger("rest")
		flows[own.prefix] = own.on(e, isAdmin)
	}
	root := a.router(nodeRoutes(node), e, isAdmin)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if segments := strings.SplitN(canonicalPath(r.URL), "/", 4); len(segments) >= 3 {
			if flow := flows[strings.Join(segments[:3], "/")]; flow != nil {
				flow.ServeHTTP(w, withPath(r, "/"+strings.Join(segments[3:], "")))
				return
			}
		}
		root.ServeHTTP(w, r)
	})
}

// withPath returns r with another escaped path, which keeps r's final slash.
func withPath(r *http.Request, escaped string) *http.Request {
	if strings.HasSuffix(r.URL.EscapedPath(), "/") && escaped != "/" {
		escaped += "/"
	}
	inner, u := *r, *r.URL
	u.Path, u.RawPath, inner.URL = unescapeSegment(escaped), escaped, &u
	return &inner
}

func nodeRoutes(node *runtime.Node) []route {
	get := func(pattern string, handle func(*call) (reply, error)) route {
		return route{method: http.MethodGet, pattern: pattern, audience: users, handle: handle}
	}
	n := nodeAPI{node}
	routes := []route{
		get("/", n.index),
		get("/health", n.health),
		get("/metrics", func(*call) (reply, error) { return found(node.Metrics(), nil) }),
		get("/ui", n.statusPage),
		get("/ui/{file}", statusPageFile),
	}
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		for _, pattern := range []string{"/connectors", "/{source}/{target}", "/{source}/{target}/*"} {
			routes = append(routes, route{method: method, pattern: pattern, audience: users, handle: n.pointToFlows})
		}
	}
	return routes
}

// nodeAPI answers for all flows.
type nodeAPI struct{ *runtime.Node }

type flowEntry struct {
	Source  string       `json:"source"`
	Target  string       `json:"target"`
	Enabled bool         `json:"enabled"`
	Path    string       `json:"path"`
	Health  healthReport `json:"health"`
}

func (n nodeAPI) index(c *call) (reply, error) {
	if strings.Contains(c.Header.Get("Accept"), "text/html") {
		return redirect("ui")
	}
	var flows []flowEntry
	for flow, worker := range n.Flows() {
		_, health := reportHealth(worker.Health(c.Context()))
		flows = append(flows, flowEntry{flow.Source, flow.Target, flow.Enabled, flow.Path(), health})
	}
	return found(map[string][]flowEntry{"flows": flows}, nil)
}

// health is that of the worst flow, and names each that is not healthy.
func (n nodeAPI) health(c *call) (reply, error) {
	answer, all := reply{code: http.StatusOK}, healthReport{"healthy", "Every flow has started and can reach its target. Its connectors' status says whether it copies."}
	var faults []string
	for flow, worker := range n.Flows() {
		code, report := reportHealth(worker.Health(c.Context()))
		if code == http.StatusOK {
			continue
		}
		faults = append(faults, flow.Name()+": "+report.Message)
		if all.Message = strings.Join(faults, "\n"); answer.code != http.StatusInternalServerError {
			answer.code, all.Status = code, report.Status
		}
	}
	answer.body = all
	return answer, nil
}

// pointToFlows answers a client that takes the node for one worker, or names a flow that it does not run.
func (n nodeAPI) pointToFlows(*call) (reply, error) {
	var paths []string
	for flow := range n.Flows() {
		paths = append(paths, flow.Path())
	}
	return reply{}, refusal(http.StatusNotFound, "This is a dedicated MirrorMaker, which has each flow's API under /SOURCE/TARGET. "+
		"This node runs %.2000s", strings.Join(paths, ", "))
}

func refuseUsers(*call) (reply, error) {
	return reply{}, refusal(http.StatusForbidden,
		"The node that must handle this request serves only calls between nodes. Nothing was changed. Start every node with --listen.")
}

// redirect leads to a relative location, which http.Redirect would make absolute.
func redirect(location string) (reply, error) {
	return found(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", location)
		w.WriteHeader(http.StatusFound)
	}), nil)
}

package rest

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
)

func TestStatusPageIsServedUnderAStrictPolicy(t *testing.T) {
	t.Parallel()
	n := startNode(t, startKafka(t), props{"response.http.headers.config": "set Content-Security-Policy: upgrade-insecure-requests"})
	files, err := pageFiles.ReadDir("ui")
	check(t, err)
	paths := []string{"/ui"}
	for _, file := range files {
		paths = append(paths, "/ui/"+file.Name())
	}
	for _, path := range paths {
		h := n.expect("GET "+path, "", 200).header
		policies := strings.Join(h.Values("Content-Security-Policy"), ", ")
		if h.Get("Content-Type") == "" || !holdsAll(policies, []string{"default-src 'none'", "upgrade-insecure-requests"}) {
			t.Errorf("%s has the headers %v", path, h)
		}
		n.with(props{"If-None-Match": h.Get("ETag")}).expect("GET "+path, "", 304)
	}
	for _, path := range []string{"/ui/absent.js", "/ui/..%2Fui.go", "/ui/%2E"} {
		n.expect("GET "+path, "", 404)
	}
}

func TestStatusPageKeepsAProxysPrefix(t *testing.T) {
	t.Parallel()
	n := startNode(t, startKafka(t), nil)
	handler, err := Handler(n.worker, n.settings)
	check(t, err)
	asked := &url.URL{Scheme: "http", Host: "127.0.0.1", Path: "/connect/ui/"}
	got := httptest.NewRecorder()
	http.StripPrefix("/connect", handler).ServeHTTP(got, httptest.NewRequest(http.MethodGet, asked.String(), nil))
	next, err := asked.Parse(got.Header().Get("Location"))
	check(t, err)
	if got.Code != http.StatusFound || next.Path != "/connect/ui" {
		t.Errorf("got %d to %s", got.Code, next)
	}
}

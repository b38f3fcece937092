package rest

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"
)

//go:embed ui/*.html ui/*.css ui/*.js ui/*.svg
var pageFiles embed.FS

// pagePolicy lets the page load only its own files and call only this worker.
// Trusted Types make the browser refuse every way to turn text into markup.
const pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// contentTypes are fixed here because package mime trusts the host's tables.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8", ".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8",
	".svg": "image/svg+xml", ".json": "application/json",
}

// statusPage has one address, so that its links can be relative and it works
// under a proxy's path prefix.
func statusPage(c *call) (reply, error) {
	if !strings.HasSuffix(c.URL.Path, "/") {
		return pageFile("index.html")
	}
	return redirect("../ui")
}

func statusPageFile(c *call) (reply, error) { return pageFile(c.param("file")) }

func pageFile(name string) (reply, error) {
	content, err := pageFiles.ReadFile("ui/" + name)
	if err != nil {
		return reply{}, refusal(http.StatusNotFound, "The status page has no file %.200q.", name)
	}
	return found(staticFile{name, content}, nil)
}

// staticFile is a file built into the binary. Browsers ask each time whether it
// has changed, so an upgrade shows at once.
type staticFile struct {
	name    string
	content []byte
}

func (f staticFile) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Type", contentTypes[path.Ext(f.name)])
	h.Add("Content-Security-Policy", pagePolicy) // beside any that the operator sets
	h.Set("Cache-Control", "no-cache")
	h.Set("ETag", fmt.Sprintf(`"%.12x"`, sha256.Sum256(f.content)))
	http.ServeContent(w, r, f.name, time.Time{}, bytes.NewReader(f.content))
}

package client

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime"
)

func newClient(t *testing.T, o Options) *Client {
	t.Helper()
	c, err := New(o)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestAnOperationGoesUnderTheBasePathWithTLSAndALogin(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, `{"progress":{"step":"a","done":1,"total":2}}`+"\n"+`{"news":1}`+"\n"+`{"result":%q}`+"\n",
			strings.Join([]string{r.Method, r.RequestURI, user, password, string(body)}, " "))
	}))
	defer server.Close()
	trusted := &tls.Config{RootCAs: x509.NewCertPool()}
	trusted.RootCAs.AddCert(server.Certificate())
	for _, o := range []Options{
		{URL: server.URL + "/A/B/", User: "ann", Password: "p:w", TLS: trusted},
		{URL: strings.Replace(server.URL, "//", "//ann:p%3Aw@", 1) + "/A/B", TLS: trusted},
	} {
		var got string
		var reports []connect.Progress
		err := newClient(t, o).Operate(t.Context(), "a/b ?%", "verify", map[string]int{"n": 1}, &got, func(p connect.Progress) { reports = append(reports, p) })
		if want := `POST /A/B/connectors/a%2Fb%20%3F%25/operations/verify ann p:w {"n":1}`; err != nil || got != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
		if !slices.Equal(reports, []connect.Progress{{Step: "a", Done: 1, Total: 2}}) {
			t.Errorf("the progress was %v", reports)
		}
	}
}

func TestOnlyAResultIsASuccess(t *testing.T) {
	for _, test := range []struct {
		status     int
		body, want string
		code       int // of the runtime.Error
	}{
		{200, `{"progress":{"step":"a"}}` + "\n", "no complete answer", 0},
		{200, `{"result":{"whole":tr`, "no complete answer", 0},
		{200, "<html>", "no complete answer", 0},
		{200, `{"error":{"error_code":500,"message":"it broke"}}`, "it broke", 500},
		{404, `{"error_code":404,"message":"Connector a not found"}`, "Connector a not found", 404},
		{502, "<html>", "502 Bad Gateway", 0},
		{307, "", "307 Temporary Redirect", 0},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(test.status)
			fmt.Fprint(w, test.body)
		}))
		err := newClient(t, Options{URL: "ann:s3cret@" + server.Listener.Addr().String()}).Operate(t.Context(), "a", "verify", struct{}{}, new(any), nil)
		server.Close()
		code := 0
		if refusal, ok := errors.AsType[*runtime.Error](err); ok {
			code = refusal.Code
		}
		if err == nil || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "s3cret") || code != test.code {
			t.Errorf("%d %s: got %v with code %d, want %q with %d", test.status, test.body, err, code, test.want, test.code)
		}
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	for _, o := range []Options{
		{}, {URL: "ftp://host"}, {URL: "http://ann:s3cret@"}, {URL: "http://host:port"}, {URL: "http://host/?a=b"},
		{URL: "http://host", TLS: new(tls.Config)},
	} {
		if _, err := New(o); err == nil || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%+v: got %v", o, err)
		}
	}
}

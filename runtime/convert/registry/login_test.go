package registry

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

func (r coreRig) requireHeaders(want map[string]string) {
	r.Intercept(func(w http.ResponseWriter, req *http.Request) bool {
		for name, value := range want {
			if req.Header.Get(name) != value {
				http.Error(w, `{"message":"`+req.Header.Get(name)+`"}`, http.StatusUnauthorized)
				return true
			}
		}
		return false
	})
}

func TestLogins(t *testing.T) {
	r := newCoreRig(t)
	basic := map[string]string{"Authorization": "Basic " + base64.StdEncoding.EncodeToString([]byte("u:hunter2/:@"))}
	for _, c := range []struct {
		headers  map[string]string
		settings []string
	}{
		{basic, []string{"schema.registry.url=" + strings.Replace(r.URL(), "://", "://u:hunter2%2F%3A%40@", 1)}},
		{basic, []string{"basic.auth.credentials.source=USER_INFO", "schema.registry.basic.auth.user.info=u:hunter2/:@"}},
		{basic, []string{"basic.auth.credentials.source=SASL_INHERIT", `sasl.jaas.config=a.PlainLoginModule required username="u" password="hunter2/:@";`}},
		{
			map[string]string{"Authorization": "Bearer hunter2", "target-sr-cluster": "lsrc", "Confluent-Identity-Pool-Id": "pool"},
			[]string{"bearer.auth.token=hunter2", "bearer.auth.logical.cluster=lsrc", "bearer.auth.identity.pool.id=pool"},
		},
	} {
		converter := r.converter(c.settings...)
		r.requireHeaders(map[string]string{"Authorization": "other"})
		err := r.write(converter, ship(1))
		if r.wantError(err, stalls, "401"); strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("the password is shown: %v", err)
		}
		r.requireHeaders(c.headers)
		r.wantBytes(converter, ship(1), 1, `{"n":1}`)
	}
}

func TestLoginByOAuth(t *testing.T) {
	r := newCoreRig(t)
	var issued atomic.Int32
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if id, secret, _ := req.BasicAuth(); id != "id" || secret != "right" || req.FormValue("scope") != "schemas" {
			http.Error(w, `{"error":"invalid_client"}`, http.StatusUnauthorized)
			return
		}
		fmt.Fprintf(w, `{"access_token":"token%d","expires_in":3600}`, issued.Add(1))
	}))
	defer provider.Close()
	login := func(secret string) *converter {
		return r.converter("bearer.auth.credentials.source=OAUTHBEARER", "bearer.auth.issuer.endpoint.url="+provider.URL,
			"bearer.auth.client.id=id", "bearer.auth.client.secret="+secret, "bearer.auth.scope=schemas")
	}
	r.requireHeaders(map[string]string{"Authorization": "Bearer token2"})
	r.wantError(r.write(login("wrong"), ship(1)), stalls, "invalid_client")
	c := login("right")
	r.wantError(r.write(c, ship(1)), stalls, "401")
	r.wantBytes(c, ship(1), 1, `{"n":1}`) // a refused token is replaced, and a good one kept
}

func TestLoginByTLS(t *testing.T) {
	r := newCoreRig(t)
	server := httptest.NewUnstartedServer(r.Server)
	server.TLS, server.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequireAnyClientCert}, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	url, trust := "schema.registry.url="+server.URL, "schema.registry.ssl.truststore.certificates="+certificate
	r.wantError(r.write(r.converter(url), ship(1)), stalls, "schema.registry.ssl.truststore.location")
	r.wantError(r.write(r.converter(url, trust), ship(1)), stalls, server.URL)
	r.wantBytes(r.converter(url, trust, "schema.registry.ssl.keystore.certificate.chain="+certificate,
		"schema.registry.ssl.keystore.key="+string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))), ship(1), 1, `{"n":1}`)
}

func TestLoginFollowsNoRedirect(t *testing.T) {
	r, other := newCoreRig(t), newCoreRig(t)
	requests := other.countRequests()
	r.Intercept(func(w http.ResponseWriter, req *http.Request) bool {
		http.Redirect(w, req, other.URL()+req.URL.Path, http.StatusTemporaryRedirect)
		return true
	})
	if r.wantError(r.write(r.converter("bearer.auth.token=t"), ship(1)), stalls, "307"); requests.Load() != 0 {
		t.Error("the redirect was followed")
	}
}

func TestNextURLIsTried(t *testing.T) {
	first, second := newCoreRig(t), newCoreRig(t)
	first.answer("", 503, "")
	c := first.converter("schema.registry.url=" + first.URL() + "/, " + second.URL())
	second.wantBytes(c, ship(1), 1, `{"n":1}`)
	second.answer("", 502, "")
	err := first.read(c, withID(1, `{"n":1}`))
	first.wantError(err, stalls, "502")
	first.wantError(err, stalls, "503")
}

func TestProxyIsUsed(t *testing.T) {
	r, proxy := newCoreRig(t), newCoreRig(t)
	host, port, _ := strings.Cut(strings.TrimPrefix(proxy.URL(), "http://"), ":")
	if err := r.write(r.converter("proxy.host="+host, "proxy.port="+port), ship(1)); err != nil || proxy.Versions("t-value") == nil {
		t.Errorf("the proxy saw no request: %v", err)
	}
}

func TestSharedSettings(t *testing.T) {
	for _, c := range []struct{ settings, problem, warning string }{
		{"schema.registry.url=", "schema.registry.url", ""},
		{"schema.registry.url=mock://scope", "http or https", ""},
		{"schema.registry.url=https://u:12/hunter2@registry", "percent-encode", ""},
		{"basic.auth.credentials.source=USER_INFO basic.auth.user.info=hunter2", "USER:PASSWORD", ""},
		{"basic.auth.credentials.source=SASL_INHERIT", "sasl.jaas.config", ""},
		{"basic.auth.user.info=u:hunter2", "", "USER_INFO"},
		{"bearer.auth.token=hunter2\nX:y", "line breaks", ""},
		{"bearer.auth.token=t schema.registry.url=https://u:hunter2@registry", "remove one", ""},
		{"bearer.auth.credentials.source=OAUTHBEARER", "issuer.endpoint.url", ""},
		{"bearer.auth.credentials.source=CUSTOM", "STATIC_TOKEN", ""},
		{"value.subject.name.strategy=com.example.Mine", "TopicNameStrategy", ""},
		{"rule.executors._default_.param.secret=hunter2", "field encryption", ""},
		{"use.latest.with.metadata=a=b", "use.schema.id", ""},
		{"json.fail.invalid.schema=true", "constraints", ""},
		{"use.latest.version=true", "", "auto.register.schemas=false"},
		{"max.retries=5", "", "no effect"},
	} {
		_, report := parseCore("http://registry", strings.Split(c.settings, " ")...)
		problem, warning := fmt.Sprint(report.Err()), fmt.Sprint(report.Warnings)
		if (report.Err() == nil) != (c.problem == "") || !strings.Contains(problem, c.problem) ||
			(report.Warnings == nil) != (c.warning == "") || !strings.Contains(warning, c.warning) || strings.Contains(problem+warning, "hunter2") {
			t.Errorf("%s: got %s and %s", c.settings, problem, warning)
		}
	}
}

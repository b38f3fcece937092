package login

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// service is a token service that answers with status, and counts requests.
type service struct {
	status, requests atomic.Int32
}

func (s *service) handler(refusal string, serve http.HandlerFunc) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		if status := s.status.Load(); status != 0 {
			w.WriteHeader(int(status))
			fmt.Fprint(w, refusal)
			return
		}
		serve(w, r)
	})
}

func (s *service) expectRefusal(t *testing.T, l *Login, status int32, want string) {
	t.Helper()
	s.status.Store(status)
	l.Tokens.Forget()
	_, err := l.Tokens.Get(t.Context())
	if text := fmt.Sprint(err); !strings.Contains(text, want) || strings.Contains(text, secret) || connect.IsRetriable(err) != (status >= 500) {
		t.Errorf("status %d: %v", status, err)
	}
}

func TestOIDC(t *testing.T) {
	var s service
	server := httptest.NewTLSServer(s.handler(`{"error":"invalid_client","error_description":"`+secret+`"}`, func(w http.ResponseWriter, r *http.Request) {
		if id, password, _ := r.BasicAuth(); id != "id" || password != secret+"+" || r.FormValue("grant_type") != "client_credentials" || r.FormValue("scope") != "a b" {
			t.Errorf("asked by %s with %s for %v", id, password, r.Form)
		}
		fmt.Fprintf(w, `{"access_token":"token%d","expires_in":"3600"}`, s.requests.Load())
	}))
	defer server.Close()
	trust := filepath.Join(t.TempDir(), "ca.pem")
	must(0, os.WriteFile(trust, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	login := func(more string) *Login {
		return must(newLogin(values{
			"sasl.mechanism": Bearer, loginHandlerKey: olderOIDCHandler, endpointKey: server.URL,
			jaasKey: bearerModule + ` required clientId="id" clientSecret="` + secret + `+" scope="a b" extension_pool="p-1" ` + more + ";",
		}))
	}
	if _, err := login("").Tokens.Get(t.Context()); connect.IsRetriable(err) || !strings.Contains(fmt.Sprint(err), "ssl.truststore.location") {
		t.Errorf("an untrusted endpoint: %v", err)
	}

	l := login(fmt.Sprintf("ssl.truststore.location=%q", trust))
	expect := func(want string) {
		t.Helper()
		if got, err := l.Tokens.Get(t.Context()); got != want || l.Tokens.Extensions["pool"] != "p-1" {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	}
	expect("token1")
	expect("token1")
	l.Tokens.current.Load().renewal = time.Now()
	s.status.Store(http.StatusServiceUnavailable)
	expect("token1")
	s.status.Store(0)
	expect("token3")
	s.expectRefusal(t, l, http.StatusUnauthorized, "invalid_client")
	s.expectRefusal(t, l, http.StatusServiceUnavailable, "503")
}

// only lets requests through to one server.
type only struct{ server *httptest.Server }

func (o only) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Host != o.server.Listener.Addr().String() {
		return nil, errors.New("the test allows no other host")
	}
	return o.server.Client().Transport.RoundTrip(r)
}

func TestGoogle(t *testing.T) {
	var s service
	server := httptest.NewServer(s.handler(`{"error":"invalid_grant","error_description":"`+secret+`"}`, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"access_token":"access","token_type":"Bearer","expires_in":3600}`)
	}))
	defer server.Close()
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(must(rsa.GenerateKey(rand.Reader, 2048))))})
	file := filepath.Join(t.TempDir(), "account.json")
	must(0, os.WriteFile(file, must(json.Marshal(values{
		"type": "service_account", "client_email": "worker@example.test", "private_key": string(key), "token_uri": server.URL,
	})), 0o600))
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", file)
	t.Setenv("GCE_METADATA_HOST", server.Listener.Addr().String())
	l := must(newLogin(values{"sasl.mechanism": Bearer, loginHandlerKey: googleHandler, jaasKey: bearerModule + " required;"}))
	l.Tokens.source = &googleSource{client: &http.Client{Transport: only{server}}}

	for override, want := range (values{"": "worker@example.test", "other@example.test": "other@example.test"}) {
		t.Setenv(principalVariable, override)
		l.Tokens.Forget()
		var parts []string
		for part := range strings.SplitSeq(must(l.Tokens.Get(t.Context())), ".") {
			parts = append(parts, string(must(base64.RawURLEncoding.DecodeString(part))))
		}
		var claims struct {
			Sub      string
			Exp, Iat int64
		}
		must(0, json.Unmarshal([]byte(parts[1]), &claims))
		if !strings.Contains(parts[0], "GOOG_OAUTH2_TOKEN") || claims.Sub != want || claims.Exp-claims.Iat < 3000 || parts[2] != "access" {
			t.Errorf("the token holds %q", parts)
		}
	}
	s.expectRefusal(t, l, http.StatusBadRequest, "invalid_grant")
}

func TestAWS(t *testing.T) {
	var s service
	server := httptest.NewServer(s.handler(`<ErrorResponse><Error><Code>AccessDenied</Code><Message>`+secret+`</Message></Error></ErrorResponse>`,
		func(w http.ResponseWriter, r *http.Request) {
			if r.FormValue("RoleArn") != "arn:aws:iam::1:role/r" || r.FormValue("ExternalId") != "x" || !strings.Contains(r.Header.Get("Authorization"), "OWNKEY") {
				t.Errorf("asked for %v", r.Form)
			}
			fmt.Fprintf(w, `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>ROLEKEY</AccessKeyId><SecretAccessKey>s</SecretAccessKey>
				<SessionToken>session</SessionToken><Expiration>%s</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>`,
				time.Now().Add(time.Hour).UTC().Format(time.RFC3339))
		}))
	defer server.Close()
	sealAWS(t, server.URL, values{"AWS_ACCESS_KEY_ID": "OWNKEY", "AWS_SECRET_ACCESS_KEY": secret})
	const broker = "b-1.demo.abc.c2.kafka.eu-west-3.amazonaws.com:9098" // only read for its region
	expect := func(l *Login, key, region string) {
		t.Helper()
		signed := must(url.Parse(string(must(base64.RawURLEncoding.DecodeString(must(l.Tokens.Get(t.Context())))))))
		if q := signed.Query(); l.Mechanism != Bearer || q.Get("Action") != "kafka-cluster:Connect" || len(q.Get("X-Amz-Signature")) != 64 ||
			!strings.HasPrefix(q.Get("X-Amz-Credential"), key+"/") || !strings.Contains(q.Get("X-Amz-Credential"), "/"+region+"/kafka-cluster/") {
			t.Errorf("signed %v", signed)
		}
	}
	plain := values{"sasl.mechanism": mskIAM, jaasKey: awsModule + " required;", "sasl.client.callback.handler.class": awsHandler}
	if _, err := must(newLogin(plain, "kafka.test:9098")).Tokens.Get(t.Context()); !strings.Contains(fmt.Sprint(err), "AWS_REGION") {
		t.Errorf("with no region: %v", err)
	}
	t.Setenv("AWS_REGION", "us-east-2")
	expect(must(newLogin(plain, "kafka.test:9098")), "OWNKEY", "us-east-2")
	expect(must(newLogin(plain, broker)), "OWNKEY", "eu-west-3")

	role := values{"sasl.mechanism": Bearer, loginHandlerKey: awsBearerHandler, jaasKey: bearerModule + ` required awsRoleArn="arn:aws:iam::1:role/r" awsRoleExternalId="x";`}
	l := must(newLogin(role, broker))
	expect(l, "ROLEKEY", "eu-west-3")
	if expect(l, "ROLEKEY", "eu-west-3"); s.requests.Load() != 1 {
		t.Errorf("the role was assumed %d times", s.requests.Load())
	}
	s.expectRefusal(t, must(newLogin(role, broker)), http.StatusForbidden, "AccessDenied")
}

// sealAWS leaves the SDK nothing but the given variables and a loopback STS.
func sealAWS(t *testing.T, sts string, given values) {
	absent := filepath.Join(t.TempDir(), "absent")
	all := values{
		"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": "", "AWS_SESSION_TOKEN": "", "AWS_PROFILE": "", "AWS_REGION": "", "AWS_DEFAULT_REGION": "",
		"AWS_ROLE_SESSION_NAME": "", "AWS_WEB_IDENTITY_TOKEN_FILE": "", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI": "", "AWS_CONTAINER_CREDENTIALS_FULL_URI": "",
		"AWS_CONFIG_FILE": absent, "AWS_SHARED_CREDENTIALS_FILE": absent, "AWS_EC2_METADATA_DISABLED": "true", "AWS_ENDPOINT_URL_STS": sts,
	}
	maps.Copy(all, given)
	for name, value := range all {
		t.Setenv(name, value)
	}
}

func TestAWSKeepsItsSessionNameAcrossRefreshes(t *testing.T) {
	dir := t.TempDir()
	token, profiles := filepath.Join(dir, "token"), filepath.Join(dir, "config")
	must(0, os.WriteFile(token, []byte("identity"), 0o600))
	must(0, os.WriteFile(profiles, []byte("[profile role]\nrole_arn=arn:aws:iam::1:role/r\nsource_profile=own\n"+
		"[profile own]\naws_access_key_id=OWNKEY\naws_secret_access_key=s\n"), 0o600))
	for name, c := range map[string]struct {
		env  values
		want string
	}{
		"web identity":     {values{"AWS_WEB_IDENTITY_TOKEN_FILE": token}, "aws-msk-iam-auth"},
		"the user's name":  {values{"AWS_WEB_IDENTITY_TOKEN_FILE": token, "AWS_ROLE_SESSION_NAME": "mine"}, "mine"},
		"a profile's role": {values{"AWS_CONFIG_FILE": profiles, "AWS_PROFILE": "role"}, "aws-msk-iam-auth"},
	} {
		t.Run(name, func(t *testing.T) {
			var s service
			server := httptest.NewServer(s.handler("", func(w http.ResponseWriter, r *http.Request) {
				if got := r.FormValue("RoleSessionName"); got != c.want {
					t.Errorf("the session is named %q, want %q", got, c.want)
				}
				fmt.Fprintf(w, `<%[1]sResponse><%[1]sResult><Credentials><AccessKeyId>ROLEKEY</AccessKeyId><SecretAccessKey>s</SecretAccessKey>
					<SessionToken>session</SessionToken><Expiration>%[2]s</Expiration></Credentials></%[1]sResult></%[1]sResponse>`,
					r.FormValue("Action"), time.Now().Add(time.Minute).UTC().Format(time.RFC3339))
			}))
			defer server.Close()
			c.env["AWS_REGION"], c.env["AWS_ROLE_ARN"] = "us-east-2", "arn:aws:iam::1:role/r"
			sealAWS(t, server.URL, c.env)
			l := must(newLogin(values{"sasl.mechanism": mskIAM, jaasKey: awsModule + " required;"}))
			must(l.Tokens.Get(t.Context()))
			if must(l.Tokens.Get(t.Context())); s.requests.Load() != 2 {
				t.Errorf("keys with a minute to live were fetched %d times for two logins", s.requests.Load())
			}
		})
	}
}

func TestAnExpiredWebIdentityTokenIsRetried(t *testing.T) {
	var s service
	s.status.Store(http.StatusBadRequest)
	server := httptest.NewServer(s.handler(`<ErrorResponse><Error><Code>ExpiredTokenException</Code><Message>`+secret+`</Message></Error></ErrorResponse>`, nil))
	defer server.Close()
	token := filepath.Join(t.TempDir(), "token")
	must(0, os.WriteFile(token, []byte(secret), 0o600))
	sealAWS(t, server.URL, values{"AWS_WEB_IDENTITY_TOKEN_FILE": token, "AWS_REGION": "us-east-2", "AWS_ROLE_ARN": "arn:aws:iam::1:role/r"})
	_, err := must(newLogin(values{"sasl.mechanism": mskIAM, jaasKey: awsModule + " required;"})).Tokens.Get(t.Context())
	if text := fmt.Sprint(err); !connect.IsRetriable(err) || !strings.Contains(text, "ExpiredTokenException") || strings.Contains(text, secret) {
		t.Error(err)
	}
}

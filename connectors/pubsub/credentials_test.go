package pubsub

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/conn"
)

var (
	trustTestServers sync.Once
	privateKey       = sync.OnceValue(func() string {
		key, _ := rsa.GenerateKey(rand.Reader, 1024)
		return string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
	})
)

// secured points a fixture at a TLS server that denies every call, quoting its
// authorization. It returns a key whose token endpoint answers with tokenStatus.
func secured(t *testing.T, tokenStatus *atomic.Int32) (f *fixture, key string) {
	service := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/grpc")
		w.Header().Set("Grpc-Status", "7")
		if r.Header.Get("Authorization") == "Bearer revoked" {
			w.Header().Set("Grpc-Status", "16")
		}
		w.Header().Set("Grpc-Message", "saw "+r.Header.Get("Authorization"))
	}))
	service.EnableHTTP2 = true
	service.StartTLS()
	t.Cleanup(service.Close)
	trustTestServers.Do(func() {
		roots := x509.NewCertPool()
		roots.AddCert(service.Certificate())
		x509.SetFallbackRoots(roots)
	})
	tokens := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(int(tokenStatus.Load()))
		_, _ = w.Write([]byte(`{"access_token":"granted","token_type":"Bearer","expires_in":3600}`))
	}))
	t.Cleanup(tokens.Close)
	text, err := json.Marshal(settings{"type": "service_account", "client_email": "a@example.test", "private_key": privateKey(), "token_uri": tokens.URL})
	must(t, err)
	return newFixture(t, plain, settings{"pubsub.endpoint": service.Listener.Addr().String(), "pubsub.emulator": "false"}), string(text)
}

func answering(code int32) *atomic.Int32 {
	var status atomic.Int32
	status.Store(code)
	return &status
}

func TestEachWayToGiveCredentials(t *testing.T) {
	for name, give := range map[string]func(f *fixture, key, file string){
		"inline":        func(f *fixture, key, _ string) { f.settings["gcp.credentials.json"] = key },
		"file":          func(f *fixture, _, file string) { f.settings["gcp.credentials.file.path"] = file },
		"default chain": func(f *fixture, _, file string) { f.t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", file) },
	} {
		t.Run(name, func(t *testing.T) {
			// The default chain ends at this variable, and so never reaches a metadata server.
			t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", filepath.Join(t.TempDir(), "missing.json"))
			f, key := secured(t, answering(http.StatusOK))
			file := filepath.Join(t.TempDir(), "key.json")
			must(t, os.WriteFile(file, []byte(key), 0o600))
			give(f, key, file)
			_, err := f.open().pollFor(patience, 1)
			mentions(t, err, "saw Bearer granted")
		})
	}
}

func TestOnlyARefusedLoginFailsTheTask(t *testing.T) {
	t.Parallel()
	status := answering(http.StatusServiceUnavailable)
	f, key := secured(t, status)
	f.settings["gcp.credentials.json"] = key
	r := f.open()
	r.pollNothingUntil("the cause", func() bool { return strings.Contains(r.troubleText(), "access token") })
	status.Store(http.StatusBadRequest)
	_, err := r.pollFor(patience, 1)
	mentions(t, err, "credentials were refused")
}

func TestBadCredentialsAreNamedButNotShown(t *testing.T) {
	t.Parallel()
	f := newFixture(t, plain, settings{"pubsub.emulator": "false"})
	file := filepath.Join(t.TempDir(), "key.json")
	f.settings["gcp.credentials.file.path"] = file
	_, missing := f.tryOpen()
	mentions(t, missing, "gcp.credentials.file.path", file)

	must(t, os.WriteFile(file, []byte("hunter2"), 0o600))
	_, unreadable := f.tryOpen()
	inline := connect.Parse(PullSource().New().Declare, merged(minimal, settings{"gcp.credentials.json": "hunter2"}), nil).Err()
	for _, err := range []error{unreadable, inline} {
		if mentions(t, err, "gcp.credentials."); err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the secret shows in: %v", err)
		}
	}
}

func TestARefusedTokenIsReplaced(t *testing.T) {
	t.Parallel()
	f, key := secured(t, answering(http.StatusOK))
	var issued atomic.Int32
	tokens := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		token := "granted"
		if issued.Add(1) == 1 {
			token = "revoked"
		}
		_, _ = w.Write([]byte(`{"access_token":"` + token + `","token_type":"Bearer","expires_in":3600}`))
	}))
	defer tokens.Close()
	var fields settings
	must(t, json.Unmarshal([]byte(key), &fields))
	text, err := json.Marshal(merged(fields, settings{"token_uri": tokens.URL}))
	must(t, err)
	f.settings["gcp.credentials.json"] = string(text)
	_, err = f.open().pollFor(patience, 1)
	mentions(t, err, "saw Bearer granted")
}

func TestALateMetadataServerIsAskedAgain(t *testing.T) {
	t.Parallel()
	f, _ := secured(t, answering(http.StatusOK))
	var up atomic.Bool
	f.connect = func(s *conn.Settings) {
		s.Detector = conn.Detector{
			// Google's library gives this answer for as long as the process lives.
			Detect: func(*credentials.DetectOptions) (*auth.Credentials, error) {
				return nil, errors.New("credentials: could not find default credentials")
			},
			AskMetadata: func(context.Context, string) (string, error) {
				if !up.Load() {
					return "", errors.New("connection refused")
				}
				return `{"access_token":"from-metadata","expires_in":3600}`, nil
			},
		}
	}
	_, err := f.tryOpen()
	mentions(t, err, "gcp.credentials.file.path", "metadata server", "connection refused")
	equal(t, "retriable", connect.IsRetriable(err), true)

	up.Store(true)
	_, err = f.open().pollFor(patience, 1)
	mentions(t, err, "saw Bearer from-metadata")
}

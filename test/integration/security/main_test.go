//go:build integration

// Package security_test checks TLS and logins against a real broker, with
// stores made by keytool and openssl and an OIDC provider on loopback.
package security_test

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/test/rig"
)

const (
	password = "right-s3cret"
	modules  = "org.apache.kafka.common.security."
	// sessionLife is how long the broker trusts a login on the SHORT listener.
	sessionLife = 3 * time.Second
)

var (
	broker   *rig.Kafka
	provider *httptest.Server
	stores   string
	issued   atomic.Int32
)

func TestMain(m *testing.M) {
	code, err := run(m)
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

func run(m *testing.M) (code int, err error) {
	if stores, err = os.MkdirTemp("", "penstock-stores"); err != nil {
		return 0, err
	}
	defer os.RemoveAll(stores)
	if err := makeStores(); err != nil {
		return 0, err
	}
	if provider, err = startProvider(); err != nil {
		return 0, err
	}
	defer provider.Close()
	if broker, err = rig.StartKafka(brokerOptions()); err != nil {
		return 0, err
	}
	return rig.Finish(m.Run(), broker), nil
}

func store(name string) string { return filepath.Join(stores, name) }

// makeStores makes an authority, a broker certificate for localhost but not for
// 127.0.0.1, and a client's key in every format.
func makeStores() error {
	const (
		request = "openssl req -x509 -days 2 -nodes "
		curve   = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 "
		signed  = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE "
		keytool = "keytool -J-XX:TieredStopAtLevel=1 -noprompt "
	)
	for _, line := range []string{
		request + curve + "-subj /CN=authority -keyout ca.key -out ca.pem",
		request + curve + "-subj /CN=stranger -keyout stranger.key -out stranger.pem",
		request + curve + signed + "-subj /CN=broker -addext subjectAltName=DNS:localhost -keyout broker.key -out broker.pem",
		request + "-newkey rsa:2048 " + signed + "-subj /CN=client -keyout client.key -out client.pem",
		"openssl pkcs12 -export -inkey broker.key -in broker.pem -out broker.p12 -passout pass:" + password,
		"openssl pkcs12 -export -inkey client.key -in client.pem -certfile ca.pem -name client -out client.p12 -passout pass:" + password,
		"openssl pkcs8 -topk8 -in client.key -v2 aes-256-cbc -out client-aes.key -passout pass:" + password,
		"openssl pkcs8 -topk8 -in client.key -v1 PBE-SHA1-3DES -out client-3des.key -passout pass:" + password,
		keytool + "-importcert -file ca.pem -keystore trust.jks -storetype JKS -storepass " + password,
		keytool + "-importcert -file ca.pem -keystore trust.p12 -storetype PKCS12 -storepass " + password,
		keytool + "-importkeystore -srckeystore client.p12 -srcstorepass " + password + " -srcalias client " +
			"-destkeystore client.jks -deststoretype JKS -deststorepass " + password + " -destkeypass key-" + password,
	} {
		argv := strings.Fields(line)
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Dir = stores
		if _, err := rig.Output(cmd); err != nil {
			return err
		}
	}
	return nil
}

// startProvider serves signed tokens, and the key by which the broker checks
// them. The scope that is asked for becomes the audience.
func startProvider() (*httptest.Server, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, err
	}
	encode := base64.RawURLEncoding.EncodeToString
	mux := http.NewServeMux()
	mux.HandleFunc("/keys", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"keys":[{"kty":"RSA","kid":"k","alg":"RS256","use":"sig","e":"AQAB","n":%q}]}`, encode(key.N.Bytes()))
	})
	mux.HandleFunc("/token", func(w http.ResponseWriter, r *http.Request) {
		id, secret, _ := r.BasicAuth()
		if secret != password {
			http.Error(w, `{"error":"invalid_client"}`, http.StatusUnauthorized)
			return
		}
		now, life := time.Now(), time.Hour
		if id == "brief" {
			life = sessionLife + time.Second
			issued.Add(1)
		}
		claims := fmt.Sprintf(`{"sub":%q,"iss":"mock","aud":%q,"iat":%d,"exp":%d}`, id, r.FormValue("scope"), now.Unix(), now.Add(life).Unix())
		body := encode([]byte(`{"alg":"RS256","kid":"k"}`)) + "." + encode([]byte(claims))
		digest := sha256.Sum256([]byte(body))
		signature, _ := rsa.SignPKCS1v15(nil, key, crypto.SHA256, digest[:])
		fmt.Fprintf(w, `{"access_token":"%s.%s"}`, body, encode(signature))
	})
	return httptest.NewServer(mux), nil
}

func brokerOptions() rig.KafkaOptions {
	properties := map[string]string{
		"ssl.keystore.location": store("broker.p12"), "ssl.keystore.type": "PKCS12", "ssl.keystore.password": password,
		"ssl.truststore.location": store("trust.jks"), "ssl.truststore.password": password,
		"listener.name.mutual.ssl.client.auth": "required",
		"sasl.oauthbearer.jwks.endpoint.url":   provider.URL + "/keys",
		"sasl.oauthbearer.expected.audience":   "kafka",
		"sasl.oauthbearer.expected.issuer":     "mock",
	}
	for listener, mechanisms := range map[string]string{"login": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER", "short": "SCRAM-SHA-512,OAUTHBEARER"} {
		for key, value := range map[string]string{
			"sasl.enabled.mechanisms":                        mechanisms,
			"plain.sasl.jaas.config":                         modules + `plain.PlainLoginModule required user_worker="` + password + `";`,
			"scram-sha-256.sasl.jaas.config":                 modules + "scram.ScramLoginModule required;",
			"scram-sha-512.sasl.jaas.config":                 modules + "scram.ScramLoginModule required;",
			"oauthbearer.sasl.jaas.config":                   modules + `oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";`,
			"oauthbearer.sasl.server.callback.handler.class": modules + "oauthbearer.OAuthBearerValidatorCallbackHandler",
		} {
			properties["listener.name."+listener+"."+key] = value
		}
	}
	for _, mechanism := range []string{"scram-sha-512", "oauthbearer"} {
		properties["listener.name.short."+mechanism+".connections.max.reauth.ms"] = fmt.Sprint(sessionLife.Milliseconds())
	}
	return rig.KafkaOptions{
		Properties: properties,
		SCRAMUsers: map[string]string{"worker": password},
		JVM:        rig.JVM{Flags: []string{"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=" + provider.URL + "/keys"}},
		Listeners: []rig.Listener{
			{Name: "TLS", Protocol: "SSL", Host: "localhost"},
			{Name: "MISNAMED", Protocol: "SSL"},
			{Name: "MUTUAL", Protocol: "SSL", Host: "localhost"},
			{Name: "LOGIN", Protocol: "SASL_SSL", Host: "localhost"},
			{Name: "SHORT", Protocol: "SASL_PLAINTEXT"},
		},
	}
}

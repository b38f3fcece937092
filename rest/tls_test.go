package rest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"maps"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
)

// identity returns the ssl.* settings of a self-signed certificate for
// loopback that trusts only itself, and a pool that trusts it.
func identity(t *testing.T, prefix string) (props, *x509.CertPool) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	chain := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(chain)
	return props{
		"listeners":                               "https://127.0.0.1:0",
		prefix + "ssl.client.auth":                "required",
		prefix + "ssl.keystore.key":               string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})),
		prefix + "ssl.keystore.certificate.chain": string(chain),
		prefix + "ssl.truststore.certificates":    string(chain),
	}, pool
}

func TestClientCertificatesHoldAcrossWorkers(t *testing.T) {
	t.Parallel()
	for _, prefix := range []string{"listeners.https.", ""} {
		broker := startKafka(t)
		secured, trust := identity(t, prefix)
		secured["admin.listeners"] = "https://127.0.0.1:0"
		startNode(t, broker, secured)
		follower := startNode(t, broker, secured)
		for _, name := range []string{"a", "b"} {
			created := follower.expect("PUT /connectors/"+name+"/config", oneConfig, 201)
			if got := created.header.Get("Location"); got != follower.url+"/connectors/"+name {
				t.Errorf("Location is %s", got)
			}
			follower.await("/connectors/"+name+"/status", taskRunning)
		}
		check(t, CheckHealth(t.Context(), boundSettings(follower)))

		anonymous := follower
		anonymous.client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trust}}}
		for _, listener := range follower.server.bound {
			anonymous.url = listener.String()
			if got, err := anonymous.try("GET /", ""); err == nil {
				t.Errorf("%s answered a client with no certificate: %v", anonymous.url, got)
			}
		}
	}
}

func TestLeaderWithAnUntrustedCertificateGetsNothing(t *testing.T) {
	t.Parallel()
	broker := startKafka(t)
	one, _ := identity(t, "listeners.https.")
	other, _ := identity(t, "listeners.https.")
	leader := startNode(t, broker, one)
	startNode(t, broker, other).expect("PUT /connectors/a/config", oneConfig, 503, leader.url, "certificate", "Nothing was changed")
}

func TestTLSSettingsAreNeverIgnored(t *testing.T) {
	secured, _ := identity(t, "listeners.https.")
	secured["listeners"] = "https://:1"
	if _, report := parse(secured); report.Err() != nil || report.Warnings != nil {
		t.Errorf("client certificates count as authentication: %v, %v", report.Err(), report.Warnings)
	}
	shadowed := maps.Clone(secured)
	delete(shadowed, "listeners.https.ssl.client.auth")
	shadowed["ssl.client.auth"] = "required"
	if _, report := parse(shadowed); report.Err() == nil || !strings.Contains(report.Err().Error(), "set listeners.https.ssl.client.auth") {
		t.Errorf("got %v", report.Err())
	}
	keyless, _ := parse(props{"listeners": "https://127.0.0.1:0"})
	if _, err := Listen(keyless); err == nil || !strings.Contains(err.Error(), "ssl.keystore.location") {
		t.Errorf("got %v", err)
	}
}

package tlsconfig

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/penstock-connect/penstock/connect"
)

const secret = "s3cret-word"

type values = map[string]string

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type party struct {
	key         *ecdsa.PrivateKey
	certificate *x509.Certificate
}

// issue makes a certificate; without an issuer, an authority's.
func issue(issuer *party, commonName string, hosts ...string) *party {
	p := &party{key: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}
	p.certificate = &x509.Certificate{
		Subject: pkix.Name{CommonName: commonName}, DNSNames: hosts, NotAfter: time.Now().Add(time.Hour),
		IsCA: strings.HasSuffix(commonName, "CA"), BasicConstraintsValid: true,
	}
	if issuer == nil {
		issuer = p
	}
	p.certificate = must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, p.certificate, issuer.certificate, p.key.Public(), issuer.key))))
	return p
}

func armour(label string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der}))
}

func (p *party) pem() string { return armour("CERTIFICATE", p.certificate.Raw) }
func (p *party) keyPEM() string {
	return armour("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(p.key)))
}

var (
	root    = issue(nil, "root CA")
	middle  = issue(root, "middle CA")
	leaf    = issue(middle, "leaf", "broker.test")
	foreign = issue(nil, "foreign CA")
)

func file(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "store")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func jks(keyPassword string) []byte {
	store, entry := keystore.New(), func(p *party) keystore.Certificate {
		return keystore.Certificate{Type: "X509", Content: p.certificate.Raw}
	}
	var out bytes.Buffer
	must(0, errors.Join(
		store.SetTrustedCertificateEntry("ca", keystore.TrustedCertificateEntry{Certificate: entry(root)}),
		store.SetPrivateKeyEntry("own", keystore.PrivateKeyEntry{
			PrivateKey: must(x509.MarshalPKCS8PrivateKey(leaf.key)), CertificateChain: []keystore.Certificate{entry(leaf), entry(middle)},
		}, []byte(keyPassword)),
		store.Store(&out, []byte(secret))))
	return out.Bytes()
}

func parse(given values) (*Settings, error) {
	s := new(Settings)
	return s, connect.Parse(s.Declare, given, nil).Err()
}

// handshake joins a client and a server, and returns what either complains of.
func handshake(t *testing.T, client, server values, host string) error {
	clientConfig, serverConfig := must(must(parse(client)).Client()), must(must(parse(server)).Server())
	listener := must(tls.Listen("tcp", "127.0.0.1:0", serverConfig))
	defer listener.Close()
	served := make(chan error, 1)
	go func() {
		socket := must(listener.Accept())
		_, err := socket.Write([]byte("hello"))
		_ = socket.Close()
		served <- err
	}()
	socket := must(net.Dial("tcp", listener.Addr().String()))
	t.Cleanup(func() { _ = socket.Close() })
	_, err := io.ReadAll(tls.Client(socket, ForHost(clientConfig, host)))
	return errors.Join(err, <-served)
}

func inline(p *party, more ...string) values {
	given := values{"ssl.keystore.key": p.keyPEM(), "ssl.keystore.certificate.chain": p.pem() + middle.pem(), "ssl.truststore.certificates": root.pem()}
	for i := 0; i < len(more); i += 2 {
		given[more[i]] = more[i+1]
	}
	return given
}

func TestEveryFormOfStore(t *testing.T) {
	p12 := file(t, must(pkcs12.Modern.Encode(leaf.key, leaf.certificate, []*x509.Certificate{root.certificate, middle.certificate}, secret)))
	trustP12 := file(t, must(pkcs12.LegacyRC2.EncodeTrustStore([]*x509.Certificate{foreign.certificate, root.certificate}, secret)))
	sealed := armour("ENCRYPTED PRIVATE KEY", must(pkcs8.MarshalPrivateKey(leaf.key, []byte(secret), nil)))
	forms := map[string]values{
		"JKS, no trust store password": {"ssl.keystore.location": file(t, jks("other")), "ssl.keystore.password": secret, "ssl.key.password": "other", "ssl.truststore.location": file(t, jks(secret))},
		"PKCS12 called JKS":            {"ssl.keystore.location": p12, "ssl.keystore.type": "jks", "ssl.keystore.password": secret, "ssl.truststore.location": trustP12, "ssl.truststore.password": secret},
		"one PKCS12 for both":          {"ssl.keystore.location": p12, "ssl.keystore.password": secret, "ssl.truststore.location": p12, "ssl.truststore.password": secret},
		"PEM files":                    {"ssl.keystore.location": file(t, []byte("Bag Attributes\n"+middle.pem()+sealed+leaf.pem())), "ssl.key.password": secret, "ssl.truststore.location": file(t, []byte(root.pem()))},
		"SEC 1 key":                    inline(leaf, "ssl.keystore.key", armour("EC PRIVATE KEY", must(x509.MarshalECPrivateKey(leaf.key)))),
	}
	for _, lineEnd := range []string{"\r\n", " ", "", `\n`, " \\\n   "} {
		given := inline(leaf, "ssl.truststore.certificates", foreign.pem()+root.pem())
		for name, text := range given {
			given[name] = strings.ReplaceAll(text, "\n", lineEnd)
		}
		forms[fmt.Sprintf("inline with %q", lineEnd)] = given
	}
	for name, given := range forms {
		given["ssl.client.auth"] = "REQUIRED"
		if err := handshake(t, given, given, "broker.test"); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestWhoIsLetIn(t *testing.T) {
	const hostCheck = "ssl.endpoint.identification.algorithm"
	trustOnly := values{"ssl.truststore.certificates": root.pem()}
	for name, c := range map[string]struct {
		client, server values
		host, want     string
	}{
		"wrong host":               {trustOnly, inline(leaf), "other.test", "not other.test"},
		"wrong host, unchecked":    {inline(leaf, hostCheck, ""), inline(leaf), "other.test", ""},
		"untrusted":                {inline(leaf, "ssl.truststore.certificates", foreign.pem()), inline(leaf), "broker.test", "unknown authority"},
		"untrusted, unchecked":     {inline(leaf, hostCheck, "", "ssl.truststore.certificates", foreign.pem()), inline(leaf), "broker.test", "unknown authority"},
		"common name only":         {trustOnly, inline(issue(middle, "old.test")), "old.test", ""},
		"another common name":      {trustOnly, inline(issue(middle, "old.test")), "new.test", "new.test"},
		"common name beside a SAN": {trustOnly, inline(leaf), "leaf", "not leaf"},
		"no client certificate":    {trustOnly, inline(leaf, "ssl.client.auth", "required"), "broker.test", "certificate required"},
		"optional certificate":     {trustOnly, inline(leaf, "ssl.client.auth", "requested"), "broker.test", ""},
		"no common version":        {inline(leaf, "ssl.protocol", "TLSv1.2"), inline(leaf, "ssl.enabled.protocols", "TLSv1.3"), "broker.test", "version"},
		"a TLS 1.2 suite":          {inline(leaf, "ssl.cipher.suites", "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384"), inline(leaf), "broker.test", ""},
		"a suite not chosen":       {inline(leaf, "ssl.cipher.suites", "TLS_AES_256_GCM_SHA384"), inline(leaf), "broker.test", "ssl.cipher.suites"},
	} {
		if err := handshake(t, c.client, c.server, c.host); (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestBadSettingsNameTheFixAndNoSecret(t *testing.T) {
	p12 := file(t, must(pkcs12.Modern.Encode(leaf.key, leaf.certificate, nil, secret)))
	sealed := armour("ENCRYPTED PRIVATE KEY", must(pkcs8.MarshalPrivateKey(leaf.key, []byte(secret), nil)))
	for i, c := range []struct {
		given values
		want  string
	}{
		{values{}, "needs a key"},
		{values{"ssl.keystore.location": p12, "ssl.keystore.password": secret + "x"}, "ssl.keystore.password is wrong"},
		{values{"ssl.keystore.location": file(t, jks(secret)), "ssl.keystore.password": secret + "x"}, "ssl.keystore.password is wrong"},
		{values{"ssl.keystore.location": file(t, jks("other")), "ssl.keystore.password": secret}, "ssl.key.password is wrong"},
		{values{"ssl.truststore.location": file(t, jks(secret)[:200])}, "damaged"},
		{values{"ssl.truststore.location": file(t, []byte(secret))}, "not a JKS, PKCS12 or PEM file"},
		{values{"ssl.truststore.location": filepath.Join(t.TempDir(), "absent")}, "ssl.truststore.location"},
		{values{"ssl.truststore.location": t.TempDir()}, "not a plain file"},
		{values{"ssl.keystore.location": p12, "ssl.keystore.password": secret, "ssl.client.auth": "required"}, "ssl.truststore.location"},
		{inline(leaf, "ssl.keystore.key", sealed, "ssl.key.password", secret+"x"), "ssl.key.password is wrong"},
		{inline(leaf, "ssl.keystore.key", foreign.keyPEM()), "no certificate belongs"},
		{inline(leaf, "ssl.keystore.key", "-----BEGIN PRIVATE KEY-----"+secret+"-----END"), "base64"},
		{inline(leaf, "ssl.keystore.certificate.chain", ""), "go together"},
		{inline(leaf, "ssl.truststore.certificates", secret), "holds no certificate"},
		{inline(leaf, "ssl.truststore.location", p12), "remove one"},
		{values{"ssl.keystore.type": "PKCS11"}, "PKCS11"},
		{values{"ssl.enabled.protocols": "TLSv1,TLSv1.1"}, "TLSv1.2"},
		{values{"ssl.engine.factory.class": "com.example.Engine"}, "com.example.Engine"},
	} {
		s, err := parse(c.given)
		if err == nil {
			_, err = s.Server()
		}
		if text := fmt.Sprint(err); !strings.Contains(text, c.want) || strings.Contains(text, secret) {
			t.Errorf("case %d: got %v, want %q", i, err, c.want)
		}
	}
}

func FuzzPEM(f *testing.F) {
	sealed := armour("ENCRYPTED PRIVATE KEY", must(pkcs8.MarshalPrivateKey(leaf.key, []byte(secret), &pkcs8.Opts{
		Cipher: pkcs8.AES128CBC, KDFOpts: pkcs8.PBKDF2Opts{SaltSize: 8, IterationCount: 1, HMACHash: crypto.SHA256},
	})))
	for _, seed := range []string{leaf.keyPEM() + leaf.pem(), sealed + leaf.pem(), strings.ReplaceAll(root.pem(), "\n", `\n`), "-----BEGIN", "-----BEGIN X----- AA== -----END"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if found, err := pemIdentity(text, secret); err == nil && len(found[0].Certificate) == 0 {
			t.Error("an identity without a certificate")
		}
		blocks, err := parsePEM(text)
		if err != nil {
			return
		}
		for _, block := range blocks {
			again, err := parsePEM(strings.ReplaceAll(armour("X", block.der), "\n", " "))
			if err != nil || len(again) != 1 || !bytes.Equal(again[0].der, block.der) {
				t.Errorf("%x came back as %v, %v", block.der, again, err)
			}
		}
	})
}

package tlsconfig

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"
)

const maxStoreSize = 8 << 20

var (
	jksMagic   = []byte{0xfe, 0xed, 0xfe, 0xed}
	jceksMagic = []byte{0xce, 0xce, 0xce, 0xce}

	errNoKey         = errors.New("it holds no private key")
	errNoCertificate = errors.New("it holds no certificate")
)

// identities returns the own keys with their chains, or nil if none is set.
func (s *Settings) identities() ([]tls.Certificate, error) {
	if s.inlineKey != "" {
		found, err := pemIdentity(s.inlineKey+"\n"+s.keyStore.inline, s.keyPassword)
		if err != nil {
			return nil, fmt.Errorf("ssl.keystore.key and ssl.keystore.certificate.chain: %w", err)
		}
		return found, nil
	}
	keyPassword := cmp.Or(s.keyPassword, s.keyStore.password)
	return readStore(s.keyStore, formats[tls.Certificate]{
		pem: func(text string) ([]tls.Certificate, error) { return pemIdentity(text, keyPassword) },
		jks: func(store keystore.KeyStore) ([]tls.Certificate, error) { return jksIdentities(store, keyPassword) },
		pkcs12: func(data []byte) ([]tls.Certificate, error) {
			key, first, others, err := pkcs12.DecodeChain(data, cmp.Or(s.keyStore.password, s.keyPassword))
			if err != nil {
				return nil, err
			}
			return identity(key, append([]*x509.Certificate{first}, others...))
		},
	})
}

// authorities returns what the trust store holds, or nil if none is set.
func (s *Settings) authorities() (*x509.CertPool, error) {
	certificates, err := readStore(s.trustStore, formats[*x509.Certificate]{
		pem: pemCertificates,
		jks: jksAuthorities,
		pkcs12: func(data []byte) ([]*x509.Certificate, error) {
			certificates, err := pkcs12.DecodeTrustStore(data, s.trustStore.password)
			if err != nil { // one file often serves as both stores
				if _, first, others, keyErr := pkcs12.DecodeChain(data, s.trustStore.password); keyErr == nil {
					return append(others, first), nil
				}
			}
			return certificates, err
		},
	})
	if s.trustStore.inline != "" {
		if certificates, err = pemCertificates(s.trustStore.inline); err != nil {
			err = fmt.Errorf("ssl.truststore.certificates: %w", err)
		}
	}
	if err != nil || certificates == nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	for _, c := range certificates {
		pool.AddCert(c)
	}
	return pool, nil
}

// formats says how to get one kind of thing out of each kind of store.
type formats[T any] struct {
	pem    func(string) ([]T, error)
	jks    func(keystore.KeyStore) ([]T, error)
	pkcs12 func([]byte) ([]T, error)
}

// readStore returns at least one item, or nil if st names no file.
func readStore[T any](st store, f formats[T]) (items []T, err error) {
	if st.path == "" {
		return nil, nil
	}
	data, err := readFile(st.path)
	if err == nil {
		items, err = decodeStore(st, data, f)
	}
	if err == nil && len(items) == 0 {
		err = errNoCertificate
	}
	if err != nil {
		return nil, fmt.Errorf("%s %.200q: %w", st.key, st.path, err)
	}
	return items, nil
}

func decodeStore[T any](st store, data []byte, f formats[T]) (items []T, err error) {
	defer survive(&err)
	wrongPassword := fmt.Errorf("%spassword is wrong or missing, or the file is damaged", strings.TrimSuffix(st.key, "location"))
	switch {
	case bytes.HasPrefix(data, jksMagic):
		store := keystore.New(keystore.WithOrderedAliases(), keystore.WithCaseExactAliases())
		err := store.Load(bytes.NewReader(data), []byte(st.password))
		// The password only signs a JKS file; without one, Java skips that check too.
		if err != nil && (st.password != "" || !strings.Contains(err.Error(), "invalid digest")) {
			return nil, wrongPassword
		}
		return f.jks(store)
	case bytes.HasPrefix(data, jceksMagic):
		return nil, errors.New("it is a JCEKS store: convert it with keytool -importkeystore -deststoretype PKCS12")
	case bytes.Contains(data, []byte("-----BEGIN")):
		return f.pem(string(data))
	}
	items, err = f.pkcs12(data)
	switch {
	case errors.Is(err, pkcs12.ErrIncorrectPassword), errors.Is(err, pkcs12.ErrDecryption):
		return nil, wrongPassword
	case err != nil && strings.Contains(err.Error(), "error reading P12 data"):
		return nil, errors.New("it is not a JKS, PKCS12 or PEM file")
	}
	return items, err
}

// survive turns a decoder's panic over damaged input into an error.
func survive(err *error) {
	if recover() != nil {
		*err = errors.New("it is damaged")
	}
}

func readFile(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	if !info.Mode().IsRegular() || info.Size() > maxStoreSize {
		return nil, fmt.Errorf("it is not a plain file of at most %d MiB", maxStoreSize>>20)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxStoreSize))
}

func jksIdentities(store keystore.KeyStore, password string) (found []tls.Certificate, err error) {
	for _, alias := range store.Aliases() {
		if !store.IsPrivateKeyEntry(alias) {
			continue
		}
		entry, err := store.GetPrivateKeyEntry(alias, []byte(password))
		if err != nil {
			return nil, fmt.Errorf("cannot unlock the key %.100q: ssl.key.password is wrong or missing", alias)
		}
		key, err := parseKey(entry.PrivateKey)
		if err != nil {
			return nil, err
		}
		chain, err := jksCertificates(entry.CertificateChain)
		if err != nil {
			return nil, err
		}
		one, err := identity(key, chain)
		if err != nil {
			return nil, err
		}
		found = append(found, one...)
	}
	if found == nil {
		return nil, errNoKey
	}
	return found, nil
}

// jksAuthorities returns the trusted entries and, as Java does, each key's own
// certificate. Large stores hold a few that Go cannot parse; those are left out.
func jksAuthorities(store keystore.KeyStore) (found []*x509.Certificate, _ error) {
	for _, alias := range store.Aliases() {
		entries, _ := store.GetPrivateKeyEntryCertificateChain(alias)
		if trusted, err := store.GetTrustedCertificateEntry(alias); err == nil {
			entries = []keystore.Certificate{trusted.Certificate}
		}
		if parsed, err := jksCertificates(entries[:min(len(entries), 1)]); err == nil {
			found = append(found, parsed...)
		}
	}
	return found, nil
}

func jksCertificates(entries []keystore.Certificate) (parsed []*x509.Certificate, _ error) {
	for _, entry := range entries {
		c, err := x509.ParseCertificate(entry.Content)
		if err != nil {
			return nil, err
		}
		parsed = append(parsed, c)
	}
	return parsed, nil
}

// identity pairs a key with its certificate and that one's issuers, in whatever
// order they came.
func identity(key crypto.PrivateKey, certificates []*x509.Certificate) ([]tls.Certificate, error) {
	signer, ok := key.(crypto.Signer)
	if !ok {
		return nil, errKeyKind
	}
	i := slices.IndexFunc(certificates, func(c *x509.Certificate) bool {
		public, ok := c.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
		return ok && public.Equal(signer.Public())
	})
	if i < 0 {
		return nil, errors.New("no certificate belongs to the private key")
	}
	found := tls.Certificate{PrivateKey: key, Leaf: certificates[i]}
	for i >= 0 {
		last := certificates[i]
		found.Certificate = append(found.Certificate, last.Raw)
		certificates = slices.Delete(certificates, i, i+1)
		i = slices.IndexFunc(certificates, func(c *x509.Certificate) bool { return !c.Equal(last) && bytes.Equal(c.RawSubject, last.RawIssuer) })
	}
	return []tls.Certificate{found}, nil
}

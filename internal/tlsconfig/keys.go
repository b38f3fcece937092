package tlsconfig

import (
	"crypto"
	"crypto/cipher"
	"crypto/des"
	"crypto/sha1"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/youmark/pkcs8"
)

var (
	errKeyKind     = errors.New("the private key is damaged, or is not an RSA, ECDSA or Ed25519 key")
	errKeyPassword = errors.New("cannot unlock the private key: ssl.key.password is wrong or missing")
	errKeyCipher   = errors.New("the private key is encrypted in a way that is not supported: convert it with openssl pkcs8 -topk8 -v2 aes-256-cbc")

	// oidSHA1TripleDES is openssl's PBE-SHA1-3DES, the usual choice for Java.
	oidSHA1TripleDES = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 12, 1, 3}
	oidPBES2         = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 13}
	oidPBKDF2        = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 12}
)

// maxIterations keeps a key from tying up a core for minutes.
const maxIterations = 2_000_000

// derivation is how the parameters of both kinds of key derivation begin.
type derivation struct {
	Salt       []byte
	Iterations int
}

func parseKey(der []byte) (crypto.PrivateKey, error) {
	if key, err := x509.ParsePKCS8PrivateKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key, nil
	}
	return nil, errKeyKind
}

// decryptKey opens an encrypted PKCS #8 key.
func decryptKey(der []byte, password string) (key crypto.PrivateKey, err error) {
	defer survive(&err)
	var sealed struct {
		Scheme pkix.AlgorithmIdentifier
		Data   []byte
	}
	if _, err := asn1.Unmarshal(der, &sealed); err != nil {
		return nil, errKeyKind
	}
	deriver := sealed.Scheme
	if deriver.Algorithm.Equal(oidPBES2) {
		var parts struct{ Deriver pkix.AlgorithmIdentifier }
		if _, err := asn1.Unmarshal(deriver.Parameters.FullBytes, &parts); err != nil {
			return nil, errKeyKind
		}
		deriver = parts.Deriver
	}
	var d derivation
	if _, err := asn1.Unmarshal(deriver.Parameters.FullBytes, &d); err != nil || d.Iterations > maxIterations {
		return nil, errKeyCipher
	}
	switch {
	case password == "":
		return nil, errKeyPassword
	case deriver.Algorithm.Equal(oidSHA1TripleDES):
		key, err = openTripleDES(sealed.Data, password, d)
	case deriver.Algorithm.Equal(oidPBKDF2):
		if key, _, err = pkcs8.ParsePrivateKey(der, []byte(password)); err != nil && !strings.Contains(err.Error(), "password") {
			return nil, errKeyCipher
		}
	default:
		return nil, errKeyCipher
	}
	if err != nil {
		return nil, errKeyPassword
	}
	return key, nil
}

func openTripleDES(data []byte, password string, d derivation) (crypto.PrivateKey, error) {
	const forKey, forIV = 1, 2
	block, err := des.NewTripleDESCipher(d.derive(password, forKey, 24))
	if err != nil {
		return nil, err
	}
	plain := make([]byte, len(data))
	cipher.NewCBCDecrypter(block, d.derive(password, forIV, des.BlockSize)).CryptBlocks(plain, data)
	return x509.ParsePKCS8PrivateKey(plain) // which ignores the padding
}

// derive is the key derivation of RFC 7292, appendix B.2, with SHA-1.
func (d derivation) derive(password string, purpose byte, size int) []byte {
	const width = sha1.BlockSize
	fill := func(pattern []byte) []byte {
		n := (len(pattern) + width - 1) / width * width
		return slices.Repeat(pattern, n/max(len(pattern), 1)+1)[:n]
	}
	var secret, out []byte
	for _, unit := range utf16.Encode([]rune(password + "\x00")) {
		secret = binary.BigEndian.AppendUint16(secret, unit)
	}
	input := slices.Concat(fill([]byte{purpose}), fill(d.Salt), fill(secret))
	for len(out) < size {
		sum := sha1.Sum(input)
		for range d.Iterations - 1 {
			sum = sha1.Sum(sum[:])
		}
		out = append(out, sum[:]...)
		step := fill(sum[:])
		for chunk := range slices.Chunk(input[width:], width) {
			for i, carry := width-1, 1; i >= 0; i-- {
				carry += int(chunk[i]) + int(step[i])
				chunk[i], carry = byte(carry), carry>>8
			}
		}
	}
	return out[:size]
}

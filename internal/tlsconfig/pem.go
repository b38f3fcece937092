package tlsconfig

import (
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"unicode"
)

type pemBlock struct {
	label string
	der   []byte
}

var unescapeLines = strings.NewReplacer(`\n`, "\n", `\r`, "\n", `\t`, " ", `\`, " ")

// parsePEM reads PEM as settings carry it: with real or escaped line ends, with
// continuation marks, or all on one line. Text between blocks is ignored.
func parsePEM(text string) ([]pemBlock, error) {
	var blocks []pemBlock
	for text = unescapeLines.Replace(text); ; {
		_, rest, found := strings.Cut(text, "-----BEGIN")
		if !found {
			return blocks, nil
		}
		n := len(blocks) + 1
		label, rest, _ := strings.Cut(rest, "-----")
		body, rest, ended := strings.Cut(rest, "-----END")
		if !ended {
			return nil, fmt.Errorf("PEM block %d has no END line", n)
		}
		if strings.Contains(body, "Proc-Type") {
			return nil, errKeyCipher
		}
		der, err := base64.StdEncoding.DecodeString(strings.Join(strings.FieldsFunc(body, unicode.IsSpace), ""))
		if err != nil {
			return nil, fmt.Errorf("PEM block %d is not valid base64", n)
		}
		blocks, text = append(blocks, pemBlock{strings.Join(strings.Fields(label), " "), der}), rest
	}
}

func pemCertificates(text string) ([]*x509.Certificate, error) {
	blocks, err := parsePEM(text)
	if err != nil {
		return nil, err
	}
	var found []*x509.Certificate
	for _, block := range blocks {
		if block.label != "CERTIFICATE" {
			continue
		}
		c, err := x509.ParseCertificate(block.der)
		if err != nil {
			return nil, fmt.Errorf("certificate %d: %w", len(found)+1, err)
		}
		found = append(found, c)
	}
	if found == nil {
		return nil, errNoCertificate
	}
	return found, nil
}

func pemIdentity(text, password string) ([]tls.Certificate, error) {
	blocks, err := parsePEM(text)
	if err != nil {
		return nil, err
	}
	var key crypto.PrivateKey
	for _, block := range blocks {
		switch {
		case !strings.HasSuffix(block.label, "PRIVATE KEY"):
		case key != nil:
			err = errors.New("it holds more than one private key")
		case block.label == "ENCRYPTED PRIVATE KEY":
			key, err = decryptKey(block.der, password)
		default:
			key, err = parseKey(block.der)
		}
		if err != nil {
			return nil, err
		}
	}
	if key == nil {
		return nil, errNoKey
	}
	certificates, err := pemCertificates(text)
	if err != nil {
		return nil, err
	}
	return identity(key, certificates)
}

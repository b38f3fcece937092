package conn

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"

	"github.com/penstock-connect/penstock/connect"
)

const maxCredentialBytes = 1 << 20

// login is a pair of keys that give credentials by file or inline.
type login struct {
	fileKey, inlineKey string
	file, inline       string
	only               credentials.CredType // "" takes any type
}

// DeclareLogin declares prefix.file.path and prefix.json, which win over logins
// declared earlier. Unless only is empty, other types of credentials are refused.
func (s *Settings) DeclareLogin(c *connect.Config, prefix string, only credentials.CredType) {
	l := &login{fileKey: prefix + ".file.path", inlineKey: prefix + ".json", only: only}
	s.logins = append([]*login{l}, s.logins...)
	what := "Google credentials"
	if only != "" {
		what = "a service account's key"
	}
	c.String(&l.file, l.fileKey, "Path, on the worker, of a JSON file with "+what+". "+
		"With no credentials set, Application Default Credentials are used.").Important()
	c.Password(&l.inline, l.inlineKey, "The JSON text of "+what+", in place of "+l.fileKey+".").Validate(func(text string) error {
		if text == "" {
			return nil
		}
		_, err := l.kind([]byte(text))
		return err
	})
	c.Check(func() error {
		if l.file == "" || l.inline == "" {
			return nil
		}
		return connect.Fault(fmt.Errorf("%s and %s are both set: remove one", l.fileKey, l.inlineKey), l.fileKey, l.inlineKey)
	})
}

// kind reads the type of credentials. Its errors never quote the text.
func (l *login) kind(text []byte) (credentials.CredType, error) {
	var head struct{ Type credentials.CredType }
	if json.Unmarshal(text, &head) != nil || head.Type == "" {
		return "", errors.New(`use the JSON that Google Cloud gives out, an object with a "type"`)
	}
	if l.only != "" && head.Type != l.only {
		return "", fmt.Errorf("use credentials of the type %s", l.only)
	}
	return head.Type, nil
}

func (l *login) load(options *credentials.DetectOptions) (found *auth.Credentials, err error) {
	text, source := []byte(l.inline), l.inlineKey
	if l.file != "" {
		source = l.fileKey + " " + l.file
		if text, err = readBounded(l.file); err != nil {
			return nil, fmt.Errorf("%s: %w", l.fileKey, err)
		}
	}
	kind, err := l.kind(text)
	if err == nil {
		found, err = credentials.NewCredentialsFromJSON(kind, text, options)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	return found, nil
}

func readBounded(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, maxCredentialBytes))
}

func (s *Settings) loadCredentials(ctx context.Context) (*auth.Credentials, error) {
	options := &credentials.DetectOptions{Scopes: []string{
		"https://www.googleapis.com/auth/cloud-platform", "https://www.googleapis.com/auth/pubsub",
	}}
	for _, l := range s.logins {
		if l.file != "" || l.inline != "" {
			return l.load(options)
		}
	}
	found, err := s.Detector.find(ctx, options)
	if err != nil {
		err = fmt.Errorf("no usable Google credentials: set gcp.credentials.file.path or gcp.credentials.json, or %s=true for an emulator: %w",
			s.emulatorKey, err)
	}
	return found, err
}

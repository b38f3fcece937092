package conn

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	"cloud.google.com/go/compute/metadata"

	"github.com/penstock-connect/penstock/connect"
)

// Detector finds Application Default Credentials.
type Detector struct {
	// Detect is the search that Google's library makes.
	Detect func(*credentials.DetectOptions) (*auth.Credentials, error)
	// AskMetadata reads a path from Google Cloud's metadata server.
	AskMetadata func(ctx context.Context, path string) (string, error)
}

var googleDetector = Detector{credentials.DetectDefault, metadata.GetWithContext}

// find returns a Retriable error if there are no credentials at all, since on
// GKE the metadata server can start after the pod. Google's library looks for
// that server once in a process's life, so find then asks the server itself.
func (d Detector) find(ctx context.Context, options *credentials.DetectOptions) (*auth.Credentials, error) {
	found, err := d.Detect(options)
	// The library has no error value for this.
	if err == nil || !strings.Contains(err.Error(), "could not find default credentials") {
		return found, err
	}
	ctx, cancel := context.WithTimeout(ctx, tokenTimeout)
	defer cancel()
	provider := auth.NewCachedTokenProvider(metadataTokens{d.AskMetadata, options.Scopes}, nil)
	if _, err := provider.Token(ctx); err != nil {
		return nil, connect.Retriable(fmt.Errorf("there is no default credentials file, and the metadata server gives no token: %w", err))
	}
	return auth.NewCredentials(&auth.CredentialsOptions{TokenProvider: provider}), nil
}

// metadataTokens gets the tokens of the machine's or the pod's service account.
type metadataTokens struct {
	ask    func(ctx context.Context, path string) (string, error)
	scopes []string
}

func (m metadataTokens) Token(ctx context.Context) (*auth.Token, error) {
	text, err := m.ask(ctx, "instance/service-accounts/default/token?scopes="+url.QueryEscape(strings.Join(m.scopes, ",")))
	if err != nil {
		return nil, err
	}
	var reply struct {
		Token   string `json:"access_token"`
		Seconds int    `json:"expires_in"`
	}
	if json.Unmarshal([]byte(text), &reply) != nil || reply.Token == "" {
		return nil, errors.New("its answer is not a token")
	}
	return &auth.Token{Value: reply.Token, Expiry: time.Now().Add(time.Duration(reply.Seconds) * time.Second)}, nil
}

package login

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"strings"
	"time"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	"cloud.google.com/go/compute/metadata"

	"github.com/penstock-connect/penstock/connect"
)

const principalVariable = "GOOGLE_MANAGED_KAFKA_AUTH_PRINCIPAL"

// googleSource logs in to Google's managed Kafka with the application default
// credentials. That service wants the access token inside the shape of a JWT.
type googleSource struct {
	client *http.Client // nil for the library's own
}

func (s *googleSource) fetch(ctx context.Context) (string, time.Time, error) {
	found, err := credentials.DetectDefault(&credentials.DetectOptions{
		Scopes: []string{"https://www.googleapis.com/auth/cloud-platform"}, Client: s.client,
	})
	if err != nil {
		return "", time.Time{}, fmt.Errorf("no usable Google credentials; set GOOGLE_APPLICATION_CREDENTIALS or attach a service account: %w", err)
	}
	principal, err := googlePrincipal(ctx, found)
	if err != nil {
		return "", time.Time{}, err
	}
	access, err := found.Token(ctx)
	if refusal, ok := errors.AsType[*auth.Error](err); ok && refusal.Response != nil {
		var answer struct{ Error string }
		_ = json.Unmarshal(refusal.Body, &answer) // the status is enough
		return "", time.Time{}, refusedBy("Google's token service", refusal.Response.StatusCode, answer.Error, "check the credentials of "+principal)
	}
	if err != nil {
		return "", time.Time{}, connect.Retriable(fmt.Errorf("get a token from Google: %w", err))
	}
	expiry := access.Expiry
	if expiry.IsZero() {
		expiry = time.Now().Add(time.Hour)
	}
	claims, err := json.Marshal(map[string]any{"iss": "Google", "sub": principal, "scope": "kafka", "iat": time.Now().Unix(), "exp": expiry.Unix()})
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(`{"typ":"JWT","alg":"GOOG_OAUTH2_TOKEN"}`)) + "." + encode(claims) + "." + encode([]byte(access.Value)), expiry, err
}

// googlePrincipal returns the email address that the credentials act as.
func googlePrincipal(ctx context.Context, found *auth.Credentials) (string, error) {
	var file struct {
		Email         string `json:"client_email"`
		Account       string `json:"account"`
		Impersonation string `json:"service_account_impersonation_url"`
	}
	_ = json.Unmarshal(found.JSON(), &file) // there is none on a Google machine
	_, impersonated := path.Split(strings.TrimSuffix(file.Impersonation, ":generateAccessToken"))
	if principal := cmp.Or(os.Getenv(principalVariable), impersonated, file.Email, file.Account); principal != "" {
		return principal, nil
	}
	if len(found.JSON()) > 0 {
		return "", errors.New("the Google credentials do not say whose they are: set " + principalVariable + " to the account's email address")
	}
	principal, err := metadata.EmailWithContext(ctx, "default")
	if err != nil {
		return "", connect.Retriable(fmt.Errorf("ask for this machine's service account: %w", err))
	}
	return principal, nil
}

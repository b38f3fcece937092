package conn

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"cloud.google.com/go/auth"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	tokenTimeout = 10 * time.Second
	// renewalInterval keeps many streams that are refused together from each fetching a token.
	renewalInterval = time.Second
)

// tokenSource adds an access token to each call. It reports only a refusal as
// Unauthenticated, which can fail the task. gRPC would report an outage so too.
type tokenSource struct {
	load func(context.Context) (*auth.Credentials, error)

	mu      sync.Mutex
	source  *auth.Credentials // nil until the next call loads them
	renewed time.Time
}

// renew drops the credentials and their token, so that a replaced key file is read too.
func (t *tokenSource) renew() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.renewed) >= renewalInterval {
		t.source, t.renewed = nil, time.Now()
	}
}

func (t *tokenSource) credentials(ctx context.Context) (*auth.Credentials, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.source == nil {
		source, err := t.load(ctx)
		if err != nil {
			return nil, err
		}
		t.source = source
	}
	return t.source, nil
}

func (t *tokenSource) RequireTransportSecurity() bool { return true }

func (t *tokenSource) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, tokenTimeout)
	defer cancel()
	source, err := t.credentials(ctx)
	if err != nil {
		return nil, status.Errorf(codes.Unavailable, "cannot load Google credentials: %v", err)
	}
	token, err := source.Token(ctx)
	if err != nil {
		return nil, status.Errorf(tokenFailure(err), "cannot get a Google access token: %v", err)
	}
	headers := map[string]string{"authorization": "Bearer " + token.Value}
	if project, err := source.QuotaProjectID(ctx); err == nil && project != "" {
		headers["x-goog-user-project"] = project
	}
	return headers, nil
}

func tokenFailure(err error) codes.Code {
	if answer, ok := errors.AsType[*auth.Error](err); ok && answer.Response != nil {
		if answer.Temporary() || answer.Response.StatusCode >= http.StatusInternalServerError {
			return codes.Unavailable
		}
		return codes.Unauthenticated
	}
	// The library flattens most other errors into text, a network's too.
	return codes.Unavailable
}

package login

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

// tokenSource fetches tokens, one call at a time. Its error is retriable if a later try may work.
type tokenSource interface {
	fetch(ctx context.Context) (value string, expiry time.Time, err error)
}

// Tokens keeps a bearer token fresh. It fetches only when asked, so an idle
// client does nothing.
type Tokens struct {
	// Extensions go to the broker with each token.
	Extensions map[string]string

	source   tokenSource
	fetching chan struct{}
	current  atomic.Pointer[token]
}

type token struct {
	value           string
	renewal, expiry time.Time
}

var (
	extensionName  = regexp.MustCompile(`^[A-Za-z]+$`)
	extensionValue = regexp.MustCompile(`^[ -~\t\r\n]+$`)
)

func newTokens(source tokenSource, options map[string]string) (*Tokens, error) {
	t := &Tokens{Extensions: map[string]string{}, source: source, fetching: make(chan struct{}, 1)}
	for option, value := range options {
		name, ok := strings.CutPrefix(option, "extension_")
		if !ok {
			continue
		}
		if name == "auth" || !extensionName.MatchString(name) || !extensionValue.MatchString(value) {
			return nil, fault(jaasKey, "has a bad extension_ option: names are letters and not \"auth\", values are ASCII and not empty")
		}
		t.Extensions[name] = value
	}
	return t, nil
}

// Get returns a token. It renews one that has used 80% of its life, and keeps
// using the old one if that fails.
func (t *Tokens) Get(ctx context.Context) (string, error) {
	select {
	case t.fetching <- struct{}{}:
		defer func() { <-t.fetching }()
	case <-ctx.Done():
		return "", connect.Retriable(fmt.Errorf("waiting for a token: %w", ctx.Err()))
	}
	held := t.current.Load()
	if held != nil && time.Now().Before(held.renewal) {
		return held.value, nil
	}
	value, expiry, err := t.source.fetch(ctx)
	now := time.Now()
	switch {
	case err == nil:
		t.current.Store(&token{value, now.Add(expiry.Sub(now) / 5 * 4), expiry})
		return value, nil
	case held != nil && now.Before(held.expiry):
		return held.value, nil
	default:
		return "", err
	}
}

// Forget drops the token, after a broker has refused it.
func (t *Tokens) Forget() { t.current.Store(nil) }

// errorCode matches the words that token services name errors by. The rest of
// an answer is never shown, since some echo the request.
var errorCode = regexp.MustCompile(`^[A-Za-z_]{1,40}$`)

// refusedBy is the error for a token service's HTTP status.
func refusedBy(service string, status int, code, fix string) error {
	if !errorCode.MatchString(code) {
		code = http.StatusText(status)
	}
	if status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout {
		return connect.Retriable(fmt.Errorf("%s answered %d (%s)", service, status, code))
	}
	return fmt.Errorf("%s answered %d (%s): %s", service, status, code, fix)
}

package transport

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/login"
	"github.com/penstock-connect/penstock/internal/signal"
)

// busyJitter is the longest pause after a broker has had too many logins.
const busyJitter = time.Second

// loginError is a failure of a login that says nothing against security.protocol.
type loginError struct{ error }

func (e loginError) Unwrap() error { return e.error }

// refusedLoginError is a broker's refusal of the credentials.
type refusedLoginError struct{ error }

// LoginDue reports whether the connection's session is about to expire.
func (c *Conn) LoginDue() bool { return !c.renewAt.IsZero() && !time.Now().Before(c.renewAt) }

// renewLogin logs in again on the same connection, if its session is about to expire.
func (c *Conn) renewLogin(ctx context.Context) error {
	if !c.LoginDue() {
		return nil
	}
	// Sarama may have left deadlines. If this fails, so does the login.
	_ = c.stream.SetDeadline(time.Time{})
	err := c.logIn(ctx)
	if err != nil {
		c.Close()
	}
	if errors.As(err, new(refusedLoginError)) {
		// A broker also refuses fresh credentials that have another principal.
		// Only a refusal on a new connection is final.
		return connect.Retriable(err)
	}
	return err
}

// logIn does a SASL exchange, if the settings ask for one.
func (c *Conn) logIn(ctx context.Context) error {
	if c.login == nil {
		return nil
	}
	if err := c.learnVersions(ctx); err != nil {
		return err
	}
	step, err := c.login.Begin(ctx)
	if err != nil {
		return c.ownLoginFailure(ctx, err)
	}
	var handshake kmsg.SASLHandshakeResponse
	if err := c.loginRoundTrip(ctx, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: c.login.Mechanism}, &handshake); err != nil {
		return err
	}
	if handshake.ErrorCode != 0 {
		return c.loginRefusal(ctx, sarama.KError(handshake.ErrorCode), nil)
	}
	var answer kmsg.SASLAuthenticateResponse
	for {
		message, err := step(answer.SASLAuthBytes)
		if err != nil {
			return c.ownLoginFailure(ctx, err)
		}
		if message == nil {
			break
		}
		if err := c.loginRoundTrip(ctx, &kmsg.SASLAuthenticateRequest{Version: 1, SASLAuthBytes: message}, &answer); err != nil {
			return err
		}
		if answer.ErrorCode != 0 {
			return c.loginRefusal(ctx, sarama.KError(answer.ErrorCode), answer.ErrorMessage)
		}
	}
	c.renewAt = renewalTime(answer.SessionLifetimeMillis)
	return nil
}

// renewalTime is between 85% and 95% through a session, so that connections
// which were opened together do not log in again together.
func renewalTime(lifetimeMillis int64) time.Time {
	const year = 365 * 24 * time.Hour
	if lifetimeMillis <= 0 {
		return time.Time{}
	}
	lifetime := time.Duration(min(lifetimeMillis, year.Milliseconds())) * time.Millisecond
	return time.Now().Add(lifetime/100*85 + rand.N(lifetime/10))
}

// loginRoundTrip is RoundTrip without the check for a login that is due.
func (c *Conn) loginRoundTrip(ctx context.Context, request kmsg.Request, response kmsg.Response) error {
	pending, err := c.write(ctx, request)
	if err == nil {
		_, err = c.Receive(ctx, pending, response)
	}
	return err
}

func (c *Conn) ownLoginFailure(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return kafka.Interrupted(ctx, "the token service, for broker "+c.address)
	}
	return fmt.Errorf("log in to broker %s: %w", c.address, loginError{err})
}

func (c *Conn) loginRefusal(ctx context.Context, code sarama.KError, message *string) error {
	switch code {
	case sarama.ErrUnsupportedSASLMechanism:
		return fmt.Errorf("broker %s does not offer %s: set sasl.mechanism to one that it does", c.address, c.login.Mechanism)
	case sarama.ErrIllegalSASLState:
		return fmt.Errorf("broker %s expects no SASL login on this port: check security.protocol and the port in bootstrap.servers", c.address)
	case sarama.ErrSASLAuthenticationFailed:
	default:
		return fmt.Errorf("log in to broker %s: %w", c.address, kafka.FromCode(code, message))
	}
	reason := "it gave no reason"
	if message != nil {
		reason = strings.Join(strings.Fields(*message), " ")
	}
	if login.IsBusy(reason) {
		signal.Sleep(ctx, rand.N(busyJitter)) // clients that were refused together must not come back together
		return connect.Retriable(loginError{fmt.Errorf("broker %s cannot take a login now: %s", c.address, reason)})
	}
	if c.login.Tokens != nil {
		c.login.Tokens.Forget()
	}
	return refusedLoginError{fmt.Errorf("broker %s refused the %s login; check sasl.jaas.config: %s", c.address, c.login.Mechanism, reason)}
}

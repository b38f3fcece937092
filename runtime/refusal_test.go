package runtime_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/penstock-connect/penstock/connect"
)

const loginClass = "far.postgresql.Login"

// login is a connector that refuses every password.
type login struct{ remote }

func (*login) Declare(c *connect.Config) {
	var password string
	c.String(&password, "password", "")
	c.Check(func() error { return connect.Fault(errors.New(loginClass+" refuses "+password), "password") })
}

func TestARefusalShowsItsCause(t *testing.T) {
	w := newBench(t).start(nil, connect.Plugin{Class: loginClass, New: func() connect.Source { return new(login) }})
	for password, want := range map[string]string{
		"${file:/db:password}": "Warning: password holds a placeholder that stays as text",
		"postgres":             loginClass + " refuses [hidden]",
		"Login refuses":        "far.postgresql.[hidden]",
		loginClass:             "[hidden] refuses [hidden]",
	} {
		_, err := w.Create(t.Context(), "a", map[string]string{"connector.class": loginClass, "password": password}, "")
		wantText(t, fmt.Sprint(err), "following 1 error(s)", want)
	}
}

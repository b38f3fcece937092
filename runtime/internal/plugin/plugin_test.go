package plugin_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/plugin"
)

func TestAPanicBecomesAnErrorThatIsNotRetriable(t *testing.T) {
	err := plugin.Call(t.Context(), "Open", func() error { panic(connect.Retriable(errors.New("boom"))) })
	if !plugin.Crashed(err) || connect.IsRetriable(err) || !strings.HasPrefix(err.Error(), "panic in Open: boom\n") {
		t.Errorf("got %v", err)
	}
}

func TestACancelledCallIsAbandonedOnlyAfterItsGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		taking := func(d time.Duration) (int, error) {
			return plugin.Value(ctx, "Plan", func() (int, error) {
				time.Sleep(d)
				return 7, errors.New("rpc error: code = Canceled")
			})
		}
		if n, err := taking(plugin.CancelGrace / 2); n != 7 || !plugin.Interrupted(ctx, err) || plugin.Interrupted(t.Context(), err) {
			t.Errorf("a prompt call gave %d, %v", n, err)
		}
		if n, err := taking(2 * plugin.CancelGrace); n != 0 || !errors.Is(err, plugin.ErrAbandoned) || plugin.Interrupted(ctx, err) {
			t.Errorf("a late call gave %d, %v", n, err)
		}
		time.Sleep(2 * plugin.CancelGrace)
	})
}

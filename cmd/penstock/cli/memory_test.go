package cli

import (
	"errors"
	"log/slog"
	"runtime/debug"
	"testing"
)

func TestMemoryLimitFollowsTheContainer(t *testing.T) {
	before := debug.SetMemoryLimit(-1)
	defer debug.SetMemoryLimit(before)
	for _, c := range []struct {
		env  string
		err  error
		want int64
	}{{"1GiB", nil, before}, {"", errors.New("no cgroup"), before}, {"", nil, 900 << 20}} {
		t.Setenv("GOMEMLIMIT", c.env)
		limitMemory(slog.New(slog.DiscardHandler), func() (uint64, error) { return 1000 << 20, c.err })
		if got := debug.SetMemoryLimit(-1); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

package rest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/connect"
)

func TestInspectJudgesTheAdvertisedName(t *testing.T) {
	lookup := func(_ context.Context, host string) ([]string, error) {
		if ip, known := map[string]string{"near": "127.0.0.1", "far": "192.0.2.1"}[host]; known {
			return []string{ip}, nil
		}
		return nil, errors.New("no such host")
	}
	for host, want := range map[string]string{"near": "<nil>", "far": "loopback only", "unknown": "does not resolve"} {
		var s Settings
		values := map[string]string{"listeners": "http://127.0.0.1:18083", "rest.advertised.host.name": host}
		if err := connect.Parse(s.Declare, values, nil).Err(); err != nil {
			t.Fatal(err)
		}
		if url, err := s.inspect(t.Context(), lookup); url != "http://"+host+":18083" || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %s and %v, want %s", host, url, err, want)
		}
	}
}

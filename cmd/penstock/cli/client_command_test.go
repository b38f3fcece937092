package cli

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestEveryFailureIsOneJSONObjectIfAsked(t *testing.T) {
	t.Parallel()
	for line, code := range map[string]int{
		"status --bogus": 2, "offsets": 2, "offsets a --to-time noon": 2, "validate": 2, "try absent.json": 2,
		"try absent.json x": 1,
	} {
		var got struct{ Error string }
		if err := json.Unmarshal([]byte(runLine(t.Context(), t, line+" --json", code)), &got); err != nil || got.Error == "" {
			t.Errorf("%s: got %q, %v", line, got.Error, err)
		}
	}
}

func TestAWrongAddressIsExplained(t *testing.T) {
	t.Parallel()
	// It hangs up as a broker does.
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer server.Close()
	runLine(t.Context(), t, "status --url "+server.URL, 1, "not Kafka's")
	runLine(t.Context(), t, "status --url "+startOperated(t, nil).api.URL+"/ui", 1, "with no path")
}

package cli

import (
	"encoding/json"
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

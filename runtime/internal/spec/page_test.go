package spec

import (
	"os"
	"strings"
	"testing"
)

// The page must hide a secret from its first letter, before it could ask the worker.
func TestTheStatusPageKnowsTheSameSecretNames(t *testing.T) {
	t.Parallel()
	script, err := os.ReadFile("../../../rest/ui/draft.js")
	if err != nil {
		t.Fatal(err)
	}
	if want := "/" + strings.TrimPrefix(secretName.String(), "(?i)") + "/i"; !strings.Contains(string(script), want) {
		t.Errorf("SECRET_NAME in draft.js must be %s", want)
	}
}

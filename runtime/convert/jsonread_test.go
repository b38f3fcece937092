package convert

import (
	"strings"
	"testing"
)

func TestReadingPlainTextAsJSONNamesOtherConverters(t *testing.T) {
	for text, advised := range map[string]bool{"user-7": true, "\x00\x00\x00\x00\x01": true, `{"a":`: false, `[1,`: false} {
		_, err := new(jsonConverter).decode([]byte(text))
		if err == nil || strings.Contains(err.Error(), "StringConverter") != advised {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

package java

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
)

func TestAnEscapeIsFoundAtEveryPlaceOfEveryLength(t *testing.T) {
	for special, escaped := range map[string]string{`"`: `\"`, `\`: `\\`, "\x1f": `\u001F`, "\xff": "\uFFFD", "~": "~"} {
		for before := range 20 {
			for after := range 20 {
				a, b := strings.Repeat("a", before), strings.Repeat("b", after)
				if got := AppendJSONString(nil, a+special+b); string(got) != `"`+a+escaped+b+`"` {
					t.Fatalf("%q became %s", a+special+b, got)
				}
			}
		}
	}
}

func TestFloatsOfFewPlacesHaveTheShortestDigits(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		text := strconv.FormatFloat(random.NormFloat64()*[]float64{0.01, 1, 1e3, 2e6}[random.IntN(4)], 'f', random.IntN(11), 64)
		f, _ := strconv.ParseFloat(text, 64)
		got, want := FormatDouble(f), strconv.FormatFloat(f, 'f', -1, 64)
		if !strings.Contains(want, ".") {
			want += ".0"
		}
		if got != want && !strings.Contains(got, "E") {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
}

func TestPlainTextIsCopiedWholeIntoAnyRoom(t *testing.T) {
	const letters = "abcdefghijklmnopqrstuvwxyz0123456789"
	for length := range len(letters) {
		for room := range length + 5 {
			buffer := []byte("[" + strings.Repeat("?", room))
			want := `["` + letters[:length] + `"`
			if got := AppendJSONString(buffer[:1:len(buffer)], letters[:length]); string(got) != want {
				t.Fatalf("with room for %d bytes: got %s, want %s", room, got, want)
			}
			if rest := buffer[min(len(want), len(buffer)):]; strings.Trim(string(rest), "?") != "" {
				t.Fatalf("%s was written past the end of %s", rest, want)
			}
		}
	}
}

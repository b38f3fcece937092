package provider

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-connect/penstock/connect"
)

// Hidden stands in for a secret.
const Hidden = "[hidden]"

// Shorter secrets are hidden only as whole words, or "1" would shred every
// number in a message.
const minEmbedded = 4

// Shorter lines of a secret, such as the braces of a JSON key, give nothing away.
const minLine = 16

// Secrets is a set of texts to keep out of messages. The zero value is empty.
type Secrets struct {
	spellings []string
	public    []string
}

// Spare keeps a well-known name whole where a secret is only a part of it. A gap
// in such a name would garble it, and tell the reader what the secret is.
func (s *Secrets) Spare(name string) { s.public = append(s.public, name) }

// Add hides value from now on: as it is, trimmed, quoted, item by item if it
// is a list, and line by line, which is how a child process's output is read.
func (s *Secrets) Add(value string) {
	for _, text := range append(connect.SplitList(value), value, strings.TrimSpace(value)) {
		s.addSpelling(text)
		s.addSpelling(unwrapQuotes(strconv.Quote(text)))
	}
	for line := range strings.Lines(value) {
		if text := strings.TrimSpace(line); line != value && len(text) >= minLine {
			s.addSpelling(text)
		}
	}
	s.addClipped(value)
}

// AddAll hides the other set's secrets too.
func (s *Secrets) AddAll(other Secrets) { s.spellings = append(s.spellings, other.spellings...) }

// ID returns a text that is equal for equal sets. It holds the secrets.
func (s Secrets) ID() string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(s.spellings))), "\x00")
}

// addClipped covers messages that quote only the start of a long value.
func (s *Secrets) addClipped(value string) {
	value = strings.TrimSpace(value)
	if clipped := fmt.Sprintf("%.200q", value); clipped != strconv.Quote(value) {
		s.addSpelling(unwrapQuotes(clipped))
	}
}

func (s *Secrets) addSpelling(text string) {
	if strings.TrimSpace(text) != "" {
		s.spellings = append(s.spellings, text)
	}
}

func unwrapQuotes(quoted string) string { return quoted[1 : len(quoted)-1] }

// Redact returns text with each stretch that spells a secret replaced by [Hidden].
func (s Secrets) Redact(text string) string {
	if len(s.spellings) == 0 {
		return text
	}
	// Marking first, and replacing after, also covers secrets that overlap.
	covered := make([]bool, len(text))
	for _, secret := range slices.Compact(slices.Sorted(slices.Values(s.spellings))) {
		s.cover(covered, text, secret)
	}
	var out strings.Builder
	for i := range len(text) {
		switch {
		case !covered[i]:
			out.WriteByte(text[i])
		case i == 0 || !covered[i-1]:
			out.WriteString(Hidden)
		}
	}
	return out.String()
}

func (s Secrets) cover(covered []bool, text, secret string) {
	for from, done := 0, 0; ; {
		at := strings.Index(text[from:], secret)
		if at < 0 {
			return
		}
		start, end := from+at, from+at+len(secret)
		stands := len(secret) >= minEmbedded || !isWordByte(text, start-1) && !isWordByte(text, end)
		if stands && !s.isSpared(text, start, end) {
			for i := max(start, done); i < end; i++ {
				covered[i] = true
			}
			done = end
		}
		from = start + 1
	}
}

// isSpared reports whether text[start:end] lies inside a longer, public name.
func (s Secrets) isSpared(text string, start, end int) bool {
	return slices.ContainsFunc(s.public, func(name string) bool {
		return len(name) > end-start && strings.Contains(text[max(0, end-len(name)):min(len(text), start+len(name))], name)
	})
}

func isWordByte(text string, i int) bool {
	if i < 0 || i >= len(text) {
		return false
	}
	b := text[i]
	return '0' <= b && b <= '9' || 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z'
}

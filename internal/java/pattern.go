package java

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dlclark/regexp2"
)

// A match gets two tries, so that a pause of the whole process is not
// mistaken for a runaway pattern.
const (
	matchTimeout = 500 * time.Millisecond
	matchTries   = 2
)

// ErrMatchTimeout is wrapped by the error of a match that took too long.
var ErrMatchTimeout = errors.New("matching took more than a second")

// Pattern is a regular expression in the syntax of java.util.regex. It is safe
// for concurrent use.
type Pattern struct {
	expr        string
	whole, part *regexp2.Regexp
	groups      int
	names       map[string]int
}

// CompilePattern compiles expr. Its error says what is wrong, and where.
func CompilePattern(expr string) (*Pattern, error) {
	t := translator{names: map[string]int{}}
	translated, err := t.translate(expr)
	if err != nil {
		return nil, fmt.Errorf("use a valid Java regular expression: %w", err)
	}
	p := &Pattern{expr: expr, groups: t.groups, names: t.names}
	if p.part, err = regexp2.Compile(translated, regexp2.None); err == nil {
		p.whole, err = regexp2.Compile(`\A(?:`+translated+`)\z`, regexp2.None)
	}
	if err != nil {
		return nil, fmt.Errorf("use a simpler regular expression: %.100s", err.Error())
	}
	p.part.MatchTimeout, p.whole.MatchTimeout = matchTimeout, matchTimeout
	return p, nil
}

// String returns the expression as it was given.
func (p *Pattern) String() string { return p.expr }

// Matches reports whether all of s matches. The error is a time-out.
func (p *Pattern) Matches(s string) (bool, error) {
	match, err := p.find(p.whole, s)
	return match != nil, err
}

func (p *Pattern) find(re *regexp2.Regexp, s string) (*regexp2.Match, error) {
	for range matchTries {
		if match, err := re.FindStringMatch(s); err == nil {
			return match, nil
		}
	}
	return nil, fmt.Errorf("regular expression %.200q: %w: simplify its nested repetitions", p.expr, ErrMatchTimeout)
}

// Patterns is a list of patterns, of which any may match.
type Patterns []*Pattern

// CompilePatterns compiles each of exprs.
func CompilePatterns(exprs []string) (Patterns, error) {
	var all Patterns
	for _, expr := range exprs {
		p, err := CompilePattern(expr)
		if err != nil {
			return nil, err
		}
		all = append(all, p)
	}
	return all, nil
}

// Matches reports whether any pattern matches all of s. The error is a time-out.
func (all Patterns) Matches(s string) (bool, error) {
	for _, p := range all {
		if ok, err := p.Matches(s); ok || err != nil {
			return ok, err
		}
	}
	return false, nil
}

// Replacement is a pattern with a replacement text in Java's syntax: $1 and
// ${name} stand for groups, and a backslash makes the next character literal.
type Replacement struct {
	pattern *Pattern
	parts   []replacementPart
}

// replacementPart is text, or a group if the text is empty.
type replacementPart struct {
	text  string
	group int
}

// Replacement compiles text, and checks it against the pattern's groups.
func (p *Pattern) Replacement(text string) (*Replacement, error) {
	r := &Replacement{pattern: p}
	for text != "" {
		var part replacementPart
		switch {
		case text == `\`:
			return nil, errors.New(`the replacement ends in a backslash: write \\ for a literal one`)
		case text[0] == '\\':
			part.text, text = text[1:2], text[2:]
		case text[0] == '$':
			var err error
			if part.group, text, err = p.cutGroup(text[1:]); err != nil {
				return nil, err
			}
		default:
			part.text, text = text[:1], text[1:]
		}
		r.parts = append(r.parts, part)
	}
	return r, nil
}

// cutGroup reads the group reference that follows a dollar sign.
func (p *Pattern) cutGroup(text string) (group int, rest string, err error) {
	if name, rest, closed := strings.Cut(text, "}"); closed && strings.HasPrefix(name, "{") {
		if group = p.names[name[1:]]; group == 0 {
			return 0, "", fmt.Errorf("the regular expression has no group named %q", name[1:])
		}
		return group, rest, nil
	}
	if text == "" || !isDigit(rune(text[0])) {
		return 0, "", errors.New(`follow $ with a group number or {name}, or write \$ for a literal one`)
	}
	if group, text = int(text[0]-'0'), text[1:]; group > p.groups {
		return 0, "", fmt.Errorf("the regular expression has no group %d", group)
	}
	for text != "" && isDigit(rune(text[0])) && group*10+int(text[0]-'0') <= p.groups {
		group, text = group*10+int(text[0]-'0'), text[1:]
	}
	return group, text, nil
}

// ReplaceFirst replaces the first match in s. The error is a time-out.
func (r *Replacement) ReplaceFirst(s string) (string, error) {
	match, err := r.pattern.find(r.pattern.part, s)
	if match == nil {
		return s, err
	}
	runes := []rune(s)
	var out strings.Builder
	out.WriteString(string(runes[:match.Index]))
	for _, part := range r.parts {
		if part.text != "" {
			out.WriteString(part.text)
		} else if group := match.GroupByNumber(part.group); group != nil {
			out.WriteString(group.String())
		}
	}
	out.WriteString(string(runes[match.Index+match.Length:]))
	return out.String(), nil
}

func isDigit(r rune) bool  { return r >= '0' && r <= '9' }
func isLetter(r rune) bool { return r|0x20 >= 'a' && r|0x20 <= 'z' }

package java

import (
	"errors"
	"strings"
	"testing"
)

func TestPatternMatches(t *testing.T) {
	for _, c := range []struct{ expr, yes, no string }{
		{`(?!tmp).*`, "orders", "tmp1"},
		{`\w+\d\s`, "a_1 ", "é1 "},
		{`\Qa.b\E+`, "a.bb", "axb"},
		{`\p{Alpha}\p{Punct}\p{Lu}\p{IsGreek}`, "a-Éλ", "é-Éλ"},
		{`a*+b|c++c`, "aab", "cc"},
		{`(?<x>a)(b)\2\k<x>`, "abba", "abab"},
		{`[a-z&&[^aeiou]]+`, "xyz", "xaz"},
		{`[^a[b]]`, "c", "b"},
		{`[]a-]+`, "]-a", "b"},
		{`(?i)aé`, "Aé", "AÉ"},
		{`(?iu)aé`, "AÉ", "AE"},
		{`(a(?i)b)c`, "aBc", "aBC"},
		{"(?x) a b # note\n c", "abc", "a b c"},
		{`.`, "😀", "\r"},
		{`a$\r?\n?`, "a\r\n", "ab"},
		{`a\b.\Bx?`, "a-", "ab"},
		{`\x41\u0042\0103\x{1F600}\uD83D\uDE00`, "ABC😀😀", "ABC"},
		{`a|ab`, "ab", "abc"},
	} {
		p, err := CompilePattern(c.expr)
		if err != nil {
			t.Errorf("%s: %v", c.expr, err)
			continue
		}
		for text, want := range map[string]bool{c.yes: true, c.no: false} {
			if got, err := p.Matches(text); got != want || err != nil {
				t.Errorf("%s on %q = %v, %v", c.expr, text, got, err)
			}
		}
	}
}

func TestPatternRefusals(t *testing.T) {
	for expr, want := range map[string]string{
		`*`: "write .*", `(a`: "not closed", `a)`: "has no (", `[a`: "not closed", `a{`: "count", `a{3,1}`: "count",
		`[z-a]`: "range", `\X`: "not supported", `(?U)a`: "not supported", `\p{InGreek}`: "not supported",
		`(?P<n>a)`: "unknown flag", `(?<a_b>x)`: "group name", `\2(a)`: "no group 2", `a\`: "backslash",
		`a{100001}`: "above 100000", strings.Repeat("(", 101): "nests", strings.Repeat(`\pL`, 1000): "too long",
		"[" + strings.Repeat(`\pL`, 100_000) + "]": "too large", `ab)`: "at character 2",
	} {
		if _, err := CompilePattern(expr); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30s: got %v, want %q", expr, err, want)
		}
	}
}

func TestRunawayPatternTimesOut(t *testing.T) {
	p, err := CompilePattern(`(.*a){30}b`)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := p.Matches(strings.Repeat("a", 200)); !errors.Is(err, ErrMatchTimeout) {
		t.Fatalf("got %v, want a time-out", err)
	}
}

func TestReplacement(t *testing.T) {
	p, err := CompilePattern(`(?<env>é?[a-z]+)\.([a-z]+)(x)?`)
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]string{
		`$2_copy`: "1orders_copy2", `${env}$1`: "1éuéu2", `$20$3`: "1orders02", `\$\é$0`: "1$ééu.orders2",
	} {
		r, err := p.Replacement(text)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := r.ReplaceFirst("1éu.orders2"); got != want || err != nil {
			t.Errorf("%s gave %q, %v; want %q", text, got, err, want)
		}
	}
	for _, text := range []string{`$`, `$4`, `${topic}`, `${env`, `$x`, `a\`} {
		if _, err := p.Replacement(text); err == nil {
			t.Errorf("%s was accepted", text)
		}
	}
}

func FuzzPattern(f *testing.F) {
	for _, expr := range []string{`(?<a>x+)\k<a>`, `[^a-c&&[\d\]]]*+`, `\Q.\E{2,3}?`, `(?imsx-d:^ a$)\b`, `\p{L}\uD83D\x{41}\07`} {
		f.Add(expr, "$0${a}", "xx")
	}
	f.Fuzz(func(t *testing.T, expr, replacement, text string) {
		p, err := CompilePattern(expr)
		if err != nil {
			if strings.HasPrefix(err.Error(), "use a simpler") {
				t.Fatalf("the translation does not compile: %v", err)
			}
			return
		}
		if r, err := p.Replacement(replacement); err == nil {
			if _, err := r.ReplaceFirst(text); err != nil && !errors.Is(err, ErrMatchTimeout) {
				t.Fatal(err)
			}
		}
	})
}

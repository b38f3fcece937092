package spec

import (
	"cmp"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/provider"
)

// minRestored is the shortest value that gets its placeholder back: a shorter
// one, such as a task's number, may equal it by chance.
const minRestored = 4

// placeholders leads from a config's resolved values back to what was given.
type placeholders struct {
	given, resolved map[string]string // by key
	whole           map[string]string // by resolved value
	secrets         *strings.Replacer
}

func placeholdersOf(given map[string]string, resolved provider.Resolved, declared []connect.Definition) placeholders {
	p := placeholders{given: given, resolved: resolved.Values, whole: map[string]string{}}
	filled := slices.Clone(resolved.Filled)
	// Longest first, since one secret may start with another.
	slices.SortStableFunc(filled, func(a, b provider.Filled) int { return cmp.Compare(len(b.Value), len(a.Value)) })
	var pairs []string
	for _, f := range filled {
		value := resolved.Values[f.Key]
		if trimmed := strings.TrimSpace(value); len(trimmed) >= minRestored {
			p.whole[value], p.whole[trimmed] = given[f.Key], given[f.Key]
		}
		secret := strings.TrimSpace(f.Value)
		if len(secret) >= minRestored && (isSecret(f.Key, declared) || slices.Contains(embeddedSecrets(value), secret)) {
			pairs = append(pairs, f.Value, f.Placeholder, secret, f.Placeholder)
		}
	}
	p.secrets = strings.NewReplacer(pairs...)
	return p
}

// RestorePlaceholders undoes the providers' work in a value that the connector
// planned for a task, so that a secret is not stored in the config topic. A
// copy of a whole setting becomes that setting as it was given. Within other
// text only secrets are replaced, so that topic names stay literal.
//
// A value that merely spells a secret must stay literal, or it would change with
// that secret. So a setting's own key counts first, and a class is never touched.
func (c *Connector) RestorePlaceholders(key, text string) string {
	p := c.placeholders
	if resolved, ok := p.resolved[key]; ok && text == resolved {
		return p.given[key]
	}
	if key == "task.class" {
		return text
	}
	if given, ok := p.whole[text]; ok {
		return given
	}
	return p.secrets.Replace(text)
}

// Resolve returns config with the placeholders that can be resolved filled in.
func (l *Loader) Resolve(config map[string]string) map[string]string {
	resolved, _ := l.providers.Resolve(config) // Load reports the others
	return resolved.Values
}

package transform

import (
	"context"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

// selector names one value in a record: a header, or a place in the key or the value.
type selector struct {
	side   model.Side // Neither for a header
	header string
	path   path // empty for the whole
	digits []byte
}

// text returns the value as text, which is valid until the next call. A null, an
// array, a map or a struct is not found. Of headers with one name, the last counts.
func (s *selector) text(r *connect.Record) (text string, found bool, err error) {
	var d connect.Data
	switch s.side {
	case model.Key:
		d = r.Key
	case model.Value:
		d = r.Value
	default:
		for i := range r.Headers {
			if r.Headers[i].Name == s.header {
				d = r.Headers[i].Value
			}
		}
	}
	if d, err = s.path.read(d, true); leadsNowhere(err) {
		return "", false, nil
	} else if err != nil {
		return "", false, err
	}
	switch v := d.Value.(type) {
	case nil:
		return model.String(d.Raw), d.Raw != nil, nil
	case string:
		return v, true, nil
	case []byte:
		return model.String(v), true, nil
	case time.Time:
		s.digits, found = model.AppendTemporal(s.digits[:0], v), true
	default:
		s.digits, found = model.AppendScalar(s.digits[:0], v)
	}
	return model.String(s.digits), found, nil
}

// valueMatches is the predicate on a header's value, or on a field's.
type valueMatches struct {
	from    selector
	pattern *java.Pattern
	// results spares the pattern for short values, which often repeat.
	results map[string]bool
}

const longestRememberedValue, rememberedValues = 256, 1024

func (p *valueMatches) Declare(c *connect.Config) {
	p.results = map[string]bool{}
	if p.from.side == model.Neither {
		c.String(&p.from.header, "name", "The name of the header. Of several, the last counts.").Required()
	} else {
		field := c.String(nil, "field", "The field to test. Unset, it is the whole key or value.")
		field.Parse(connect.Into(&p.from.path, declareSyntax(c, "V2").parse))
	}
	declarePattern(c, &p.pattern, "pattern", "A Java regular expression that the whole text must match. A missing or null value does not.")
}

func (p *valueMatches) Test(_ context.Context, r *connect.Record) (bool, error) {
	text, found, err := p.from.text(r)
	if !found {
		return false, err
	}
	if len(text) > longestRememberedValue {
		return p.pattern.Matches(text)
	}
	if matches, known := p.results[text]; known {
		return matches, nil
	}
	matches, err := p.pattern.Matches(text)
	if err == nil {
		if len(p.results) >= rememberedValues {
			clear(p.results)
		}
		p.results[strings.Clone(text)] = matches
	}
	return matches, err
}

func (p *valueMatches) Traits() model.Traits {
	traits := model.Traits{Reads: p.from.side, ByContent: true}
	if len(p.from.path) > 0 {
		traits.NeedsFields = []model.Side{p.from.side}
	}
	return traits
}

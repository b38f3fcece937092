package transform

import (
	"errors"
	"fmt"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime/internal/model"
)

const syntaxKey = "field.syntax.version"

// path leads to a field, through nested structs or maps.
type path []string

func (p path) String() string { return strings.Join(p, ".") }

// syntax says how a transform's settings name fields.
type syntax struct{ nested bool }

// declareSyntax reads field.syntax.version at once, so that keys declared before
// it can be parsed by it.
func declareSyntax(c *connect.Config, usual string) syntax {
	c.String(nil, syntaxKey, "V1 takes a field name literally. In V2 dots lead into nested fields, and backticks protect a name with dots.").
		Default(usual).OneOf("V1", "V2").AnyCase()
	version, given := c.Lookup(syntaxKey)
	if !given {
		version = usual
	}
	return syntax{nested: strings.EqualFold(version, "V2")}
}

func (s syntax) parse(name string) (path, error) {
	if s.nested {
		return parsePath(name)
	}
	return path{name}, nil
}

// maxSteps bounds a path, and so the recursion that follows it.
const maxSteps = 100

func parsePath(text string) (path, error) {
	var steps path
	for more := true; more; {
		var step string
		if quoted, ok := strings.CutPrefix(text, "`"); !ok {
			step, text, more = strings.Cut(text, ".")
		} else if step, text, more, ok = cutQuotedStep(quoted); !ok {
			return nil, errors.New("close the backtick, just before a dot or the end")
		}
		if steps = append(steps, step); len(steps) > maxSteps {
			return nil, fmt.Errorf("use a path of at most %d names", maxSteps)
		}
	}
	return steps, nil
}

// cutQuotedStep reads up to a backtick that is followed by a dot or the end,
// and has no backslash before it.
func cutQuotedStep(text string) (step, rest string, more, ok bool) {
	for {
		piece, after, more := strings.Cut(text, "`.")
		if !more {
			piece, ok = strings.CutSuffix(text, "`")
			return step + piece, "", false, ok && !strings.HasSuffix(piece, `\`)
		}
		piece, escaped := strings.CutSuffix(piece, `\`)
		if !escaped {
			return step + piece, after, true, true
		}
		step, text = step+piece+"`.", after
	}
}

// errNoField and errNoFields say why a path leads nowhere.
var (
	errNoField  = model.ContentError("there is no such field")
	errNoFields = model.ContentError("the path leads through an array or a single value")
)

// read returns the one value that p leads to, in structs and in maps with or
// without a schema. A null on the way gives null. With an error, it returns the
// data at which it stopped.
func (p path) read(d connect.Data, useDefaults bool) (connect.Data, error) {
	for i, step := range p {
		switch v := d.Value.(type) {
		case *connect.Struct:
			if !model.Fits(v, v.Schema) {
				return d, model.ErrStructShape
			}
			at := fieldIndex(v.Schema, step)
			if at < 0 {
				return d, errNoField
			}
			d = connect.Data{Schema: v.Schema.Fields[at].Schema, Value: fieldValue(v, at, useDefaults)}
		case *connect.Map:
			at := entryIndex(v.Entries, step)
			if at < 0 {
				return d, errNoField
			}
			if d.Value = v.Entries[at].Value; d.Schema != nil {
				d.Schema = d.Schema.Values
			}
		default:
			switch {
			case d.IsNull():
				return connect.Data{}, nil
			case i == 0:
				return d, needsFields(model.Box(d))
			}
			return d, errNoFields
		}
	}
	return d, nil
}

// leadsNowhere reports whether read's error is only that the data lacks the field.
func leadsNowhere(err error) bool { return errors.Is(err, errNoField) || errors.Is(err, errNoFields) }

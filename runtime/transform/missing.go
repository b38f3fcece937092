package transform

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connect"
)

// A field that was to be masked or dropped, and is not found, may still be in the
// record under another name. This file has the checks for that.

const missingKey = "missing.field"

// declareMissing reports at once whether a missing field is an error.
func declareMissing(c *connect.Config, doc string, usually bool) (fails bool) {
	c.String(nil, missingKey, doc).OneOf("fail", "ignore")
	if text, given := c.Lookup(missingKey); given {
		return text == "fail"
	}
	return usually
}

func missingField(name string, cause error) error {
	return fmt.Errorf("field %.100q: %w: correct the name, or set %s=ignore if some records lack it", name, cause, missingKey)
}

// literalNames checks the top-level names that V1 is to mask or drop.
type literalNames struct {
	names    []string
	required bool
}

func checkLiterally(names []string, required bool) literalNames {
	if !required { // only a name with a dot can then be at fault
		names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.Contains(name, ".") })
	}
	return literalNames{names, required}
}

// check fails if d lacks a required name, or has it only when it is read as a path.
func (l literalNames) check(d connect.Data) error {
	for _, name := range l.names {
		if _, err := (path{name}).read(d, false); !errors.Is(err, errNoField) {
			continue
		}
		switch {
		case hasNested(d.Value, strings.Split(name, ".")):
			return fmt.Errorf("field %.100q is nested, and would be left as it is: set %s=V2", name, syntaxKey)
		case l.required:
			return missingField(name, errNoField)
		}
	}
	return nil
}

func hasNested(value any, p path) bool {
	if len(p) == 0 {
		return value != nil
	}
	if items, ok := value.([]any); ok {
		return slices.ContainsFunc(items, func(item any) bool { return hasNested(item, p) })
	}
	d, err := p[:1].read(connect.Data{Value: value}, false)
	return err == nil && hasNested(d.Value, p[1:])
}

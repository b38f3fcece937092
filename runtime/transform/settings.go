package transform

import (
	"errors"
	"slices"

	"github.com/penstock-connect/penstock/connect"
)

// requiredText declares a key that must be given but may be empty.
func requiredText(c *connect.Config, dst *string, name, doc string) *connect.Key {
	key := c.String(dst, name, doc)
	if text, given := c.Lookup(name); text != "" || !given {
		key.Required()
	}
	return key
}

// declareNames declares a list of field or header names; repeats count once.
func declareNames(c *connect.Config, dst *[]string, name, doc string) *connect.Key {
	return c.List(nil, name, doc).Validate(noEmptyItems).Parse(func(text string) error {
		*dst = distinct(connect.SplitList(text))
		return nil
	})
}

func noEmptyItems(text string) error {
	if slices.Contains(connect.SplitList(text), "") {
		return errors.New("remove the stray comma")
	}
	return nil
}

func distinct(items []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(items), func(item string) bool {
		repeated := seen[item]
		seen[item] = true
		return repeated
	})
}

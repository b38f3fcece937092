package format

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// pathError is a fault inside a value or a schema.
type pathError struct {
	steps []string // innermost first
	err   error
}

func (e *pathError) Unwrap() error { return e.err }

func (e *pathError) Error() string {
	const shown = 8 // at each end
	steps := slices.Clone(e.steps)
	slices.Reverse(steps)
	if len(steps) > 2*shown {
		steps = slices.Replace(steps, shown, len(steps)-shown, "..")
	}
	return fmt.Sprintf("field %q: %v", strings.TrimPrefix(strings.Join(steps, ""), "."), e.err)
}

// InField puts a field's name before the path of err, which may be nil.
func InField(name string, err error) error {
	if err == nil {
		return nil
	}
	return within(fmt.Sprintf(".%.100s", name), err)
}

// InItem is InField for an array's item or a map's entry. Keys may be private,
// so an entry goes by its position too.
func InItem(i int, err error) error {
	if err == nil {
		return nil
	}
	return within("["+strconv.Itoa(i)+"]", err)
}

func within(step string, err error) error {
	e, ok := err.(*pathError) //nolint:errorlint // only an unwrapped path can grow
	if !ok {
		e = &pathError{err: err}
	}
	e.steps = append(e.steps, step)
	return e
}

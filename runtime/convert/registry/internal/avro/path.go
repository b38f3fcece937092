package avro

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

func inField(name string, err error) error { return within(fmt.Sprintf(".%.100s", name), err) }

func inItem(i int, err error) error { return within("["+strconv.Itoa(i)+"]", err) }

func within(step string, err error) error {
	e, ok := err.(*pathError) //nolint:errorlint // only an unwrapped path can grow
	if !ok {
		e = &pathError{err: err}
	}
	e.steps = append(e.steps, step)
	return e
}

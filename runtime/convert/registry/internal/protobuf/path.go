package protobuf

import (
	"errors"
	"fmt"
	"strconv"
)

// pathError says where in a value or a schema a fault is.
type pathError struct {
	path string
	err  error
}

func (e *pathError) Error() string { return fmt.Sprintf("field %.300q: %v", e.path, e.err) }
func (e *pathError) Unwrap() error { return e.err }

// inField puts a field's name before the path of err, which may be nil.
func inField(name string, err error) error {
	if err == nil {
		return nil
	}
	inner, ok := errors.AsType[*pathError](err)
	if !ok {
		return &pathError{name, err}
	}
	if inner.path == "" || inner.path[0] != '[' {
		name += "."
	}
	return &pathError{name + inner.path, inner.err}
}

// inItem is inField for an array's item or a map's entry. Keys may be private,
// so an entry goes by its position too.
func inItem(index int, err error) error { return inField("["+strconv.Itoa(index)+"]", err) }

// Package plugin is how the worker calls a plugin's code, which may panic or
// ignore its context.
package plugin

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"
)

// CancelGrace is how long a call has to return once its context has ended.
const CancelGrace = time.Second

// ErrAbandoned means that a call was still running after [CancelGrace].
var ErrAbandoned = errors.New("was abandoned, since it did not return in time")

// PanicError is a panic in a plugin. It wraps nothing, so that a panic is never
// taken for a retriable error.
type PanicError struct {
	// Call names what panicked, and Value is what it panicked with.
	Call, Value string
	Stack       []byte
}

func (e *PanicError) Error() string {
	return fmt.Sprintf("panic in %s: %s\n%s", e.Call, e.Value, e.Stack)
}

// Crashed reports whether err is a panic or an abandoned call, and so not an
// error that the plugin returned.
func Crashed(err error) bool {
	_, panicked := errors.AsType[*PanicError](err)
	return panicked || errors.Is(err, ErrAbandoned)
}

// Guard runs call on this goroutine, and turns a panic into a [PanicError]. It
// allocates nothing otherwise.
func Guard(name string, call func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &PanicError{Call: name, Value: fmt.Sprint(value), Stack: debug.Stack()}
		}
	}()
	return call()
}

// Call is [Guard] on another goroutine. If call outlasts ctx by [CancelGrace],
// it is left running and the error is [ErrAbandoned].
func Call(ctx context.Context, name string, call func() error) error {
	_, err := Value(ctx, name, func() (struct{}, error) { return struct{}{}, call() })
	return err
}

// Value is [Call] for a call with a result.
func Value[T any](ctx context.Context, name string, call func() (T, error)) (T, error) {
	var value T
	var err error
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		err = Guard(name, func() (err error) {
			value, err = call()
			return err
		})
	}()
	select {
	case <-returned:
		return value, err
	case <-ctx.Done():
	}
	if AwaitReturn(returned) {
		return value, err
	}
	var none T
	return none, fmt.Errorf("%s %w", name, ErrAbandoned)
}

// AwaitReturn gives a goroutine that calls a plugin, and whose context has
// ended, [CancelGrace] to close returned. It reports whether it did.
func AwaitReturn(returned <-chan struct{}) bool {
	select {
	case <-returned:
		return true
	case <-time.After(CancelGrace):
		return false
	}
}

// Interrupted reports whether err may be no more than a plugin's answer to the
// end of ctx. Libraries word that in their own ways, as gRPC does with its code
// Canceled, so every error counts but a crash. A real fault will recur.
func Interrupted(ctx context.Context, err error) bool {
	return err != nil && ctx.Err() != nil && !Crashed(err)
}

package connect

import "errors"

// Retriable marks err as worth a retry: the worker reports it in the task's
// status, backs off and calls again. Any other error fails the task.
func Retriable(err error) error {
	if err == nil {
		return nil
	}
	return retriableError{err}
}

// IsRetriable reports whether err, or an error it wraps, came from [Retriable].
func IsRetriable(err error) bool {
	_, retriable := errors.AsType[retriableError](err)
	return retriable
}

type retriableError struct{ error }

func (e retriableError) Unwrap() error { return e.error }

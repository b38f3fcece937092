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

// ErrRestart is wrapped by an error after which a task is closed and made anew, with
// backoff, and goes on from its stored offsets. It is for a task that has lost its
// state, such as a process that it runs in. The error must not be [Retriable].
var ErrRestart = errors.New("the task starts again")

// ErrFatal is wrapped by an error of a converter, transform or predicate that is not
// the record's fault and that no retry can cure. It fails the task, whatever
// errors.tolerance is.
var ErrFatal = errors.New("the task cannot go on")

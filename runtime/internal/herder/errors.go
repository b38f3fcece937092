package herder

import "errors"

// Why an operation was not done. With all but ErrOutcomeUnknown, nothing changed.
var (
	ErrNotFound       = errors.New("no such connector or task")
	ErrNotStopped     = errors.New("the connector is not stopped")
	ErrStopped        = errors.New("the connector is stopped, so it can have no tasks")
	ErrOffsetsRefused = errors.New("the offsets were not changed")
	ErrTooLarge       = errors.New("the config is too large for the config topic")
	ErrRebalancing    = errors.New("the group is rebalancing")
	errShuttingDown   = errors.New("the worker is shutting down")
	ErrOutcomeUnknown = errors.New("the change may or may not have been stored, so read it back before repeating it")
)

// ElsewhereError names the worker that must carry an operation out.
type ElsewhereError struct {
	URL string
	// Role is "leader" or "owner".
	Role string
}

func (e *ElsewhereError) Error() string {
	return "this worker is not the " + e.Role + ", which is at " + e.URL
}

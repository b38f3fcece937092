package connect

import (
	"context"
	"encoding/json"
	"errors"
)

// Operator is a [Source] that does work on request, such as checking what it
// has copied. Users start it with POST /connectors/{name}/operations/{operation}.
type Operator interface {
	// Operations returns the operations by name. It does no I/O.
	Operations() map[string]Operation
}

// Operation runs on the worker that got the request, on a Source of its own,
// whether the connector is running, paused or stopped. Its context ends when the
// client goes. The result is sent as JSON.
type Operation func(ctx context.Context, env Env, request Request) (result any, err error)

// Request is one call of an [Operation].
type Request struct {
	// Arguments are a JSON object.
	Arguments json.RawMessage
	// Progress tells the client how far the work is. It never blocks, and is safe
	// for concurrent use. The client may see only the latest report.
	Progress func(Progress)
	// Redact hides the connector's secrets in a text. The worker applies it to the
	// progress and the error. The operation must apply it to any message in its
	// result: done to all of that, it could hide a name that a placeholder gave.
	Redact func(string) string
}

// Progress is how far an [Operation] is.
type Progress struct {
	// Step says what is being done, in a few words.
	Step string `json:"step"`
	// Done counts up to Total, which is 0 if the amount of work is unknown.
	Done  int64 `json:"done"`
	Total int64 `json:"total"`
}

// ErrInvalidRequest is wrapped by the error of an [Operation] that refused its
// arguments, and changed nothing.
var ErrInvalidRequest = errors.New("invalid request")

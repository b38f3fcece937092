package runtime

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/runtime/internal/herder"
)

func failure(code int, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func notFound(name string) *Error {
	return failure(http.StatusNotFound, "Connector %s not found", name)
}

// publicError turns the herder's error about a connector into the API's.
func publicError(name string, err error) error {
	if err == nil {
		return nil
	}
	if public, ok := errors.AsType[*Error](err); ok {
		return public
	}
	if elsewhere, ok := errors.AsType[*herder.ElsewhereError](err); ok {
		return &ElsewhereError{URL: elsewhere.URL, Reason: elsewhere.Error()}
	}
	is := func(targets ...error) bool {
		for _, target := range targets {
			if errors.Is(err, target) {
				return true
			}
		}
		return false
	}
	switch {
	case is(herder.ErrOutcomeUnknown):
		return failure(http.StatusInternalServerError, "Outcome unknown: %v", err)
	case is(admin.ErrLiveGroup):
		return failure(http.StatusInternalServerError, "Nothing was changed: %v", err)
	case is(herder.ErrNotFound):
		return notFound(name)
	case is(herder.ErrRebalancing):
		// Clients know these words as a sign to try again.
		return failure(http.StatusConflict, "Request cannot be completed because a rebalance is expected; nothing was changed, so try again")
	case is(herder.ErrNotStopped):
		return failure(http.StatusBadRequest, "Connectors must be in the STOPPED state before their offsets can be modified: "+
			"send PUT /connectors/%s/stop first", name)
	case is(herder.ErrStopped, herder.ErrOffsetsRefused, herder.ErrTooLarge, herder.ErrUnsigned):
		return failure(http.StatusBadRequest, "%v", err)
	case is(herder.ErrBadSignature):
		return failure(http.StatusForbidden, "%v", err)
	default:
		return failure(http.StatusServiceUnavailable, "Nothing was changed: %v", err)
	}
}

// Error is a refused or failed operation. With a code below 500, nothing was
// changed.
type Error struct {
	Code    int    `json:"error_code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// ElsewhereError says that another worker must carry the operation out.
type ElsewhereError struct {
	// URL is that worker's advertised address.
	URL    string
	Reason string
}

func (e *ElsewhereError) Error() string { return e.Reason }

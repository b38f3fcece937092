package rest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"time"

	"github.com/penstock-connect/penstock/runtime"
)

// reply is an answer that has not been sent yet.
type reply struct {
	code int
	// body is nil for none, an http.Handler that writes the answer, or a value
	// to send as JSON.
	body any
	// location is the escaped path of what was created.
	location string
	// warnings are the values of the Warning header.
	warnings []string
}

func found(body any, err error) (reply, error) { return reply{code: http.StatusOK, body: body}, err }

func refusal(code int, format string, args ...any) error {
	return &runtime.Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// asError gives any failure a code. One that the worker did not foresee may
// have come after a change.
func asError(err error) *runtime.Error {
	if known, ok := errors.AsType[*runtime.Error](err); ok {
		return known
	}
	message := err.Error()
	if errors.Is(err, context.DeadlineExceeded) {
		message = "Request timed out"
	}
	return &runtime.Error{Code: http.StatusInternalServerError, Message: message + ". If it asked for a change, the outcome is unknown."}
}

func (a *api) fail(w http.ResponseWriter, r *http.Request, err error) {
	failure := asError(err)
	a.send(w, r, reply{code: failure.Code, body: failure})
}

func (a *api) send(w http.ResponseWriter, r *http.Request, answer reply) {
	// Another server's writer may not take deadlines.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(a.clientTimeout))
	if handler, ok := answer.body.(http.Handler); ok {
		handler.ServeHTTP(w, r)
		return
	}
	var body bytes.Buffer
	if answer.body != nil {
		if err := json.NewEncoder(&body).Encode(answer.body); err != nil {
			a.fail(w, r, err)
			return
		}
		w.Header().Set("Content-Type", "application/json")
	}
	if answer.location != "" {
		scheme := "http://"
		if r.TLS != nil {
			scheme = "https://"
		}
		w.Header().Set("Location", scheme+r.Host+a.prefix+answer.location)
	}
	for _, warning := range answer.warnings {
		w.Header().Add(warningHeader, warning)
	}
	a.logReply(r, answer)
	w.WriteHeader(answer.code)
	_, _ = w.Write(body.Bytes()) // a client that has gone needs no answer
	discardUnread(w, r)
}

// discardUnread lets a refusal arrive. Closing a connection with unread data
// resets it, and net/http drains only the connections that it keeps.
func discardUnread(w http.ResponseWriter, r *http.Request) {
	const mostBytes, longest = 256 << 10, 500 * time.Millisecond
	if r.Close && r.ContentLength != 0 && http.NewResponseController(w).SetReadDeadline(time.Now().Add(longest)) == nil {
		// Past this reader's limit, the server pauses between the reply and the close.
		_, _ = io.Copy(io.Discard, http.MaxBytesReader(w, r.Body, mostBytes))
	}
}

// logReply keeps a record of changes. Reads come by the thousand from probes
// and dashboards, and so do validations from a form.
func (a *api) logReply(r *http.Request, answer reply) {
	level := slog.LevelInfo
	if _, isValidation := answer.body.(runtime.Validation); isValidation || isRead(r.Method) {
		level = slog.LevelDebug
	}
	a.log.Log(r.Context(), level, "Answered a request",
		"method", r.Method, "path", fmt.Sprintf("%.500s", r.URL.EscapedPath()), "code", answer.code, "client", r.RemoteAddr)
}

// orEmpty makes a nil list encode as [], since clients do not expect null.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

// Package ops is the worker's side of the mirror commands: it verifies a copy,
// translates its consumer groups, and makes the checks of a cutover. Package
// mirrorapi has the requests and results.
package ops

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/copier"
	"github.com/penstock-connect/penstock/internal/logrange"
	"github.com/penstock-connect/penstock/internal/mirrorapi"
)

// maxNamed bounds a list of names in a message.
const maxNamed = 5

// For returns the operations on the copy that the settings describe.
func For(settings *copier.Settings) map[string]connect.Operation {
	return map[string]connect.Operation{
		mirrorapi.Verify:   operation(settings, (*run).verify),
		mirrorapi.Offsets:  operation(settings, (*run).offsets),
		mirrorapi.Cutover:  operation(settings, (*run).cutOver),
		mirrorapi.Ends:     operation(settings, (*run).ends),
		logrange.Operation: operation(settings, (*run).logs),
	}
}

// run is one call of an operation.
type run struct {
	copy     *copier.Copy
	settings *copier.Settings
	report   func(connect.Progress)
	// heartbeats are the topics that lookAtSource has left out.
	heartbeats map[string]bool
}

func operation[Request, Result any](settings *copier.Settings, do func(*run, context.Context, Request) (Result, error)) connect.Operation {
	return func(ctx context.Context, env connect.Env, call connect.Request) (any, error) {
		var request Request
		decoder := json.NewDecoder(bytes.NewReader(call.Arguments))
		decoder.DisallowUnknownFields() // a misspelt dry_run must not start a cutover
		if err := decoder.Decode(&request); err != nil {
			return nil, invalid("%v", err)
		}
		c, err := copier.OpenCopy(ctx, settings, env)
		if err != nil {
			return nil, err
		}
		defer c.Close()
		result, err := do(&run{copy: c, settings: settings, report: call.Progress, heartbeats: map[string]bool{}}, ctx, request)
		if err != nil {
			return nil, err
		}
		if worded, ok := any(result).(interface{ Redact(func(string) string) }); ok {
			worded.Redact(call.Redact)
		}
		return result, nil
	}
}

func (r *run) progress(step string, done, total int64) {
	r.report(connect.Progress{Step: step, Done: done, Total: total})
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", connect.ErrInvalidRequest, fmt.Sprintf(format, args...))
}

// some lists the first few items.
func some[T any](items []T) string {
	var texts []string
	for _, item := range items[:min(len(items), maxNamed)] {
		texts = append(texts, fmt.Sprint(item))
	}
	if len(items) > maxNamed {
		return fmt.Sprintf("%s and %d more", strings.Join(texts, ", "), len(items)-maxNamed)
	}
	return strings.Join(texts, ", ")
}

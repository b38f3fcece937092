// Package console is what all commands share: exit codes, output and logs.
package console

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
)

// Exit codes. A rejected connector's is Java's.
const (
	ExitFailure  = 1
	ExitUsage    = 2
	ExitRejected = 3
	// ExitUnhealthy says that the worker answered, and a connector is not well.
	ExitUnhealthy = 4
)

// ExitError ends the program with a code. Cause is nil if it was already printed.
type ExitError struct {
	Code  int
	Cause error
}

func (e ExitError) Error() string { return fmt.Sprint(e.Cause) }

// UsageError reports a wrong flag or argument.
func UsageError(format string, args ...any) error {
	return ExitError{ExitUsage, fmt.Errorf(format, args...)}
}

// PrintLine writes one line, whatever users' text in it holds: line breaks and
// terminal controls show as escapes.
func PrintLine(w io.Writer, format string, args ...any) {
	var line strings.Builder
	for _, r := range fmt.Sprintf(format, args...) {
		if unicode.IsGraphic(r) {
			line.WriteRune(r)
		} else {
			line.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	_, _ = fmt.Fprintln(w, line.String()) // there is nowhere to report a closed output
}

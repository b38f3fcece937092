// Command penstock is a Kafka Connect-compatible worker for source connectors.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"unicode"

	"github.com/spf13/cobra"
)

// Exit codes. A rejected connector's is Java's.
const (
	exitFailure  = 1
	exitUsage    = 2
	exitRejected = 3
)

// exitError ends the program with a code. With no cause, all has been said.
type exitError struct {
	code  int
	cause error
}

func (e exitError) Error() string { return fmt.Sprint(e.cause) }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(execute(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:   "penstock",
		Short: "A Kafka Connect-compatible worker",
		Long: `Penstock moves records from Google Pub/Sub and from Kafka into Kafka. It has
Kafka Connect's REST API, settings and internal topics.

To see it work, with nothing else installed: penstock dev`,
		Version:       currentBuild().version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(runCommand(), devCommand(), validateCommand(), doctorCommand(), healthCommand(), versionCommand())
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	code := exitUsage
	root.PersistentPreRun = func(*cobra.Command, []string) { code = exitFailure } // flags and arguments were fine

	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if exit, ok := errors.AsType[exitError](err); ok {
		code, err = exit.code, exit.cause
	}
	if err != nil {
		for line := range strings.Lines(err.Error()) {
			printLine(stderr, "penstock: %s", strings.TrimSpace(line))
		}
	}
	if code == exitUsage {
		printLine(stderr, "See '%s --help'.", command.CommandPath())
	}
	return code
}

// printLine writes one line, whatever users' text in it holds: line breaks and
// terminal controls show as escapes.
func printLine(w io.Writer, format string, args ...any) {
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

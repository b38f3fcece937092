package console

import (
	"cmp"
	"io"
	"log/slog"
	"math"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

const levelTrace = slog.LevelDebug - 4

// LogFlags choose how a worker logs.
type LogFlags struct{ level, format string }

// Register adds the flags to a command.
func (f *LogFlags) Register(command *cobra.Command, defaultLevel string) {
	command.Flags().StringVar(&f.level, "log-level", defaultLevel, "least severe `level` to log: trace, debug, info, warn or error")
	command.Flags().StringVar(&f.format, "log-format", cmp.Or(os.Getenv("PENSTOCK_LOG_FORMAT"), "text"), "log `format`: text or json")
	for flag, choices := range map[string][]string{"log-level": {"trace", "debug", "info", "warn", "error"}, "log-format": {"text", "json"}} {
		cobra.CheckErr(command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
	}
}

// Logging is a log that takes every level, and the level to start at. The
// worker does the filtering, since REST can change it.
type Logging struct {
	Log   *slog.Logger
	Level slog.Level
}

// Open returns the log that the flags ask for.
func (f *LogFlags) Open(w io.Writer) (Logging, error) {
	level, ok := map[string]slog.Level{
		"trace": levelTrace, "debug": slog.LevelDebug, "info": slog.LevelInfo,
		"warn": slog.LevelWarn, "warning": slog.LevelWarn, "error": slog.LevelError, "fatal": slog.LevelError,
	}[strings.ToLower(strings.TrimSpace(f.level))]
	if !ok {
		return Logging{}, UsageError("--log-level is %q: use trace, debug, info, warn or error", f.level)
	}
	// Both handlers escape what would break a line or its quoting.
	options := &slog.HandlerOptions{Level: slog.Level(math.MinInt), ReplaceAttr: nameTrace}
	switch {
	case f.IsJSON():
		return Logging{slog.New(slog.NewJSONHandler(w, options)), level}, nil
	case strings.EqualFold(f.format, "text"):
		return Logging{slog.New(slog.NewTextHandler(w, options)), level}, nil
	}
	return Logging{}, UsageError("--log-format is %q: use text or json", f.format)
}

// IsJSON reports whether each line of output must be JSON.
func (f *LogFlags) IsJSON() bool { return strings.EqualFold(f.format, "json") }

func nameTrace(_ []string, attr slog.Attr) slog.Attr {
	if attr.Key == slog.LevelKey && attr.Value.Any() == levelTrace {
		attr.Value = slog.StringValue("TRACE")
	}
	return attr
}

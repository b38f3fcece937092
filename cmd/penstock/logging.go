package main

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

const levelTrace = slog.LevelDebug - 4

// logFlags choose how a worker logs.
type logFlags struct{ level, format string }

func (f *logFlags) register(command *cobra.Command, defaultLevel string) {
	command.Flags().StringVar(&f.level, "log-level", defaultLevel, "least severe `level` to log: trace, debug, info, warn or error")
	command.Flags().StringVar(&f.format, "log-format", cmp.Or(os.Getenv("PENSTOCK_LOG_FORMAT"), "text"), "log `format`: text or json")
	for flag, choices := range map[string][]string{"log-level": {"trace", "debug", "info", "warn", "error"}, "log-format": {"text", "json"}} {
		cobra.CheckErr(command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
	}
}

// logging is a log that takes every level, and the level to start at. The
// worker does the filtering, since REST can change it.
type logging struct {
	log   *slog.Logger
	level slog.Level
}

func (f *logFlags) open(w io.Writer) (logging, error) {
	level, ok := map[string]slog.Level{
		"trace": levelTrace, "debug": slog.LevelDebug, "info": slog.LevelInfo,
		"warn": slog.LevelWarn, "warning": slog.LevelWarn, "error": slog.LevelError, "fatal": slog.LevelError,
	}[strings.ToLower(strings.TrimSpace(f.level))]
	if !ok {
		return logging{}, exitError{exitUsage, fmt.Errorf("--log-level is %q: use trace, debug, info, warn or error", f.level)}
	}
	// Both handlers escape what would break a line or its quoting.
	options := &slog.HandlerOptions{Level: slog.Level(math.MinInt), ReplaceAttr: nameTrace}
	switch {
	case f.isJSON():
		return logging{slog.New(slog.NewJSONHandler(w, options)), level}, nil
	case strings.EqualFold(f.format, "text"):
		return logging{slog.New(slog.NewTextHandler(w, options)), level}, nil
	}
	return logging{}, exitError{exitUsage, fmt.Errorf("--log-format is %q: use text or json", f.format)}
}

func (f *logFlags) isJSON() bool { return strings.EqualFold(f.format, "json") }

func nameTrace(_ []string, attr slog.Attr) slog.Attr {
	if attr.Key == slog.LevelKey && attr.Value.Any() == levelTrace {
		attr.Value = slog.StringValue("TRACE")
	}
	return attr
}

// Package logging gives a worker named loggers whose levels can be changed
// while it runs, with the level names that Java's operators know.
package logging

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	root = "root"
	// Bounds on what a REST client can make the worker remember.
	mostLoggers = 1000
	longestName = 1024
)

// ErrUnknownLevel is wrapped by the error for a level that does not exist.
var ErrUnknownLevel = errors.New("use TRACE, DEBUG, INFO, WARN, ERROR, FATAL or OFF")

var levels = map[string]slog.Level{
	"ALL": slog.LevelDebug - 8, "TRACE": slog.LevelDebug - 4, "DEBUG": slog.LevelDebug, "INFO": slog.LevelInfo,
	"WARN": slog.LevelWarn, "ERROR": slog.LevelError, "FATAL": slog.LevelError + 4, "OFF": slog.LevelError + 8,
}

// Setting is a logger's level, and when it was last changed.
type Setting struct {
	Level    string
	Modified time.Time
}

// Registry holds the loggers of one worker.
type Registry struct {
	handler slog.Handler

	mu      sync.Mutex
	loggers map[string]*logger
}

type logger struct {
	Setting
	threshold slog.LevelVar
}

// NewRegistry returns a registry whose loggers start at level.
func NewRegistry(handler slog.Handler, level slog.Level) *Registry {
	first := &logger{Setting: Setting{Level: level.String()}}
	for name, known := range levels {
		if known == level {
			first.Level = name
		}
	}
	first.threshold.Set(level)
	return &Registry{handler: handler, loggers: map[string]*logger{root: first}}
}

// Logger returns the logger of that name.
func (r *Registry) Logger(name string) *slog.Logger {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slog.New(filter{r.handler, &r.find(name).threshold})
}

// find makes a missing logger, at the level of the longest name that starts its own.
func (r *Registry) find(name string) *logger {
	if found := r.loggers[name]; found != nil {
		return found
	}
	parent, longest := r.loggers[root], 0
	for other, l := range r.loggers {
		if strings.HasPrefix(name, other) && len(other) > longest {
			parent, longest = l, len(other)
		}
	}
	made := &logger{Setting: Setting{Level: parent.Level}}
	made.threshold.Set(parent.threshold.Level())
	r.loggers[name] = made
	return made
}

// Levels returns each logger's setting.
func (r *Registry) Levels() map[string]Setting {
	r.mu.Lock()
	defer r.mu.Unlock()
	settings := make(map[string]Setting, len(r.loggers))
	for name, l := range r.loggers {
		settings[name] = l.Setting
	}
	return settings
}

// Check reports whether Set would take the name and level.
func Check(prefix, level string) error {
	if _, known := levels[strings.ToUpper(level)]; !known {
		return fmt.Errorf("invalid log level %.100q: %w", level, ErrUnknownLevel)
	}
	if len(prefix) > longestName {
		return fmt.Errorf("the logger's name has %d bytes: use at most %d", len(prefix), longestName)
	}
	return nil
}

// Set changes the level of the loggers whose names start with prefix, or of all
// for "root", and returns their names sorted.
func (r *Registry) Set(prefix, level string) ([]string, error) {
	if err := Check(prefix, level); err != nil {
		return nil, err
	}
	level = strings.ToUpper(level)
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case strings.EqualFold(prefix, root):
		prefix = ""
	case r.loggers[prefix] == nil && len(r.loggers) >= mostLoggers:
		return nil, fmt.Errorf("this worker has %d loggers already: use one of their names", mostLoggers)
	default:
		r.find(prefix)
	}
	var names []string
	for name, l := range r.loggers {
		if !strings.HasPrefix(name, prefix) {
			continue
		}
		if names = append(names, name); l.Level != level {
			l.Setting = Setting{Level: level, Modified: time.Now()}
			l.threshold.Set(levels[level])
		}
	}
	slices.Sort(names)
	return names, nil
}

// filter puts a logger's level in front of the worker's handler.
type filter struct {
	slog.Handler
	threshold *slog.LevelVar
}

func (f filter) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= f.threshold.Level() && f.Handler.Enabled(ctx, level)
}

func (f filter) WithAttrs(attrs []slog.Attr) slog.Handler {
	return filter{f.Handler.WithAttrs(attrs), f.threshold}
}

func (f filter) WithGroup(name string) slog.Handler {
	return filter{f.Handler.WithGroup(name), f.threshold}
}

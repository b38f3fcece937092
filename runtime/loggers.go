package runtime

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"

	"github.com/penstock-connect/penstock/runtime/internal/logging"
	"github.com/penstock-connect/penstock/runtime/internal/wire"
)

// Logger returns a logger whose level [Worker.SetLevel] controls. Connectors
// and their tasks log under their class name.
func (w *Worker) Logger(name string) *slog.Logger { return w.loggers.Logger(name) }

// Loggers returns the level of each logger, by name.
func (w *Worker) Loggers() map[string]LoggerLevel {
	levels := map[string]LoggerLevel{}
	for name, setting := range w.loggers.Levels() {
		level := LoggerLevel{Level: setting.Level}
		if !setting.Modified.IsZero() {
			level.LastModified = new(setting.Modified.UnixMilli())
		}
		levels[name] = level
	}
	return levels
}

// SetLevel sets the level of the loggers whose names start with logger, or of
// all for "root", on this worker. It returns their names.
func (w *Worker) SetLevel(logger, level string) ([]string, error) {
	names, err := w.loggers.Set(logger, level)
	return names, levelError(err)
}

// SetClusterLevel is SetLevel on every worker that is running now.
func (w *Worker) SetClusterLevel(ctx context.Context, logger, level string) error {
	if err := logging.Check(logger, level); err != nil {
		return levelError(err)
	}
	c, err := w.started(ctx)
	if err != nil {
		return err
	}
	return publicError(logger, c.herder.Append(ctx, wire.ConfigEntry{Kind: wire.KindLogger, Name: logger, Level: strings.ToUpper(level)}))
}

func levelError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, logging.ErrUnknownLevel):
		return failure(http.StatusNotFound, "%v", err) // as in Java
	default:
		return failure(http.StatusBadRequest, "%v", err)
	}
}

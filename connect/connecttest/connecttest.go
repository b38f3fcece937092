// Package connecttest checks a source, a sink, a converter, a transform or a
// predicate against its contract in package connect, with no worker and no Kafka.
package connecttest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

// Subject is a connector and the means to give it work.
type Subject struct {
	Plugin connect.Plugin
	// Config holds valid settings, for a source with no records yet.
	Config map[string]string
	// Produce puts values where the source reads. Each must come out as the
	// bytes or text of one record's Value.
	Produce func(values [][]byte) error
	// Destination is lent to the source as [connect.Env.Destination].
	Destination map[string]string
	// Patience bounds each call, and each wait for records. Zero means a minute.
	Patience time.Duration
}

// TestSource drives one task of the subject as a worker would, through
// cancelled polls, a pause, failed writes and restarts. It returns the first
// breach of the contract, or nil. A test calls it like this:
//
//	if err := connecttest.TestSource(t.Context(), subject); err != nil {
//		t.Fatal(err)
//	}
func TestSource(ctx context.Context, s Subject) error {
	if s.Patience == 0 {
		s.Patience = time.Minute
	}
	w := &worker{Subject: s, ctx: ctx, offsets: new(offsets), done: map[string]bool{}, awaited: map[string]bool{}}
	for _, step := range []struct {
		name string
		run  func() error
	}{
		{"declaring settings", w.checkDeclaration},
		{"planning", w.plan},
		{"opening", w.open},
		{"polling with nothing to read", w.checkIdle},
		{"delivering", w.checkDelivery},
		{"delivering through cancelled polls", w.checkCancelledPolls},
		{"pausing", w.checkPause},
		{"measuring", w.checkMetrics},
		{"restarting after failed writes", w.checkRestart},
		{"closing", w.close},
	} {
		if err := step.run(); err != nil {
			_ = w.close()
			return fmt.Errorf("%s: %s: %w", s.Plugin.Class, step.name, err)
		}
	}
	return nil
}

func (w *worker) checkDeclaration() error {
	if w.Plugin.Class == "" || w.Plugin.New == nil {
		return errors.New("a Plugin needs both Class and New")
	}
	return w.call("Declare", func(context.Context) error { return checkDocumented(w.Plugin.New().Declare) })
}

func (w *worker) configured(config map[string]string) (connect.Source, error) {
	source := w.Plugin.New()
	return source, connect.Parse(source.Declare, config, nil).Err()
}

func (w *worker) env(task int) connect.Env {
	return connect.Env{
		Connector: "contract", Task: task, Log: slog.New(slog.DiscardHandler), Offsets: w.offsets,
		Trouble: func(error) {}, Destination: w.Destination,
	}
}

func (w *worker) plan() error {
	for _, maxTasks := range []int{3, 1} {
		var tasks []map[string]string
		if err := w.persist("Plan", func(ctx context.Context) error {
			source, err := w.configured(w.Config)
			if err == nil {
				tasks, err = source.Plan(ctx, w.env(-1), maxTasks)
			}
			return err
		}); err != nil {
			return err
		}
		if len(tasks) < 1 || len(tasks) > maxTasks {
			return fmt.Errorf("got %d tasks where 1 to %d may run", len(tasks), maxTasks)
		}
		w.taskConfig = map[string]string{}
		maps.Copy(w.taskConfig, w.Config)
		maps.Copy(w.taskConfig, tasks[0])
	}
	return nil
}

// Entries that only move a position may come, but then Poll has to block.
func (w *worker) checkIdle() error {
	for deadline := time.Now().Add(w.Patience); time.Now().Before(deadline); {
		if n, err := w.poll(100*time.Millisecond, writeAll); n == 0 || err != nil {
			return err
		}
	}
	return errors.New("the task's Poll never blocks")
}

func (w *worker) checkDelivery() error {
	if err := w.produce(3 * pollSize); err != nil {
		return err
	}
	return w.receiveAll()
}

func (w *worker) checkCancelledPolls() error {
	for wait := range 20 {
		if err := w.produce(2); err != nil {
			return err
		}
		if _, err := w.poll(time.Duration(wait)*100*time.Microsecond, writeAll); err != nil {
			return err
		}
	}
	return w.receiveAll()
}

func (w *worker) checkPause() error {
	pauser, ok := w.task.(connect.Pauser)
	if !ok {
		return nil
	}
	if err := w.produce(3 * pollSize); err != nil {
		return err
	}
	if _, err := w.poll(w.Patience, writeAll); err != nil {
		return err
	}
	if err := w.call("Pause", func(context.Context) error { pauser.Pause(); return nil }); err != nil {
		return err
	}
	if err := w.produce(2); err != nil {
		return err
	}
	if err := w.call("Resume", func(context.Context) error { pauser.Resume(); return nil }); err != nil {
		return err
	}
	return w.receiveAll()
}

func (w *worker) checkMetrics() error {
	measurer, ok := w.task.(connect.Measurer)
	if !ok {
		return nil
	}
	return w.call("Measure", func(context.Context) (err error) {
		measurer.Measure(func(m *connect.Metric, _ float64, labelValues ...string) {
			if !slices.Contains(w.Plugin.Metrics, m) {
				err = fmt.Errorf("%s is not among the Plugin's Metrics", m.Name)
			} else if len(labelValues) != len(m.Labels) {
				err = fmt.Errorf("%s has the labels %q, and got the values %q", m.Name, m.Labels, labelValues)
			}
		})
		return err
	})
}

// checkRestart writes a few records, fails the rest, and expects exactly those
// back after a clean restart.
func (w *worker) checkRestart() error {
	for _, failure := range []connect.Result{connect.Unsent, connect.Unknown} {
		if err := w.produce(10); err != nil {
			return err
		}
		seen := 0
		decide := func() connect.Result {
			if seen++; seen > 3 {
				return failure
			}
			return connect.Written
		}
		if err := w.pollUntil(decide, func() bool { return seen > 3 }); err != nil {
			return err
		}
		if err := w.close(); err != nil {
			return err
		}
		if err := w.open(); err != nil {
			return err
		}
		if err := w.receiveAll(); err != nil {
			return fmt.Errorf("after records were settled as %v: %w", failure, err)
		}
	}
	return nil
}

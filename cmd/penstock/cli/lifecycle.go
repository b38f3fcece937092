package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-connect/penstock/cmd/penstock/internal/console"
	"github.com/penstock-connect/penstock/runtime"
)

// startSettle is how long a connector that was told to start must stay up. Its
// status lags behind the request.
const startSettle = time.Second

// lifecycleAction is one of the commands that act on connectors by name.
type lifecycleAction struct {
	// past is the word for a connector to which it was done.
	past string
	// target returns the state to wait for, or "" for none. An error refuses the whole command.
	target func(runtime.ConnectorStatus) (string, error)
	do     func(ctx context.Context, c clientRun, name string) error
}

func lifecycleCommands() []*cobra.Command {
	setState := func(use, short, past, state string) *cobra.Command {
		return newLifecycleCommand(&cobra.Command{Use: use + " NAME...", Short: short}, lifecycleAction{
			past, func(runtime.ConnectorStatus) (string, error) { return state, nil },
			func(ctx context.Context, c clientRun, name string) error { return c.worker.SetState(ctx, name, state) },
		})
	}
	return []*cobra.Command{
		setState("pause", "Pause connectors; their tasks stay open", "paused", statePaused),
		setState("resume", "Resume paused or stopped connectors", "resumed", stateRunning),
		setState("stop", "Stop connectors and close their tasks", "stopped", stateStopped),
		restartCommand(),
		newLifecycleCommand(&cobra.Command{Use: "delete NAME...", Short: "Delete connectors; their offsets stay"}, lifecycleAction{
			past: "deleted", do: func(ctx context.Context, c clientRun, name string) error { return c.worker.Delete(ctx, name) },
		}),
	}
}

func restartCommand() *cobra.Command {
	command := &cobra.Command{Use: "restart NAME...", Short: "Restart connectors and their tasks"}
	onlyFailed := command.Flags().Bool("only-failed", false, "restart only what has failed")
	task := command.Flags().Int("task", 0, "restart only the task with this `number`")
	command.MarkFlagsMutuallyExclusive("only-failed", "task")
	return newLifecycleCommand(command, lifecycleAction{
		past: "restarted",
		target: func(status runtime.ConnectorStatus) (string, error) {
			if status.Connector.State == stateStopped {
				return "", fmt.Errorf("%s is stopped, so it has nothing to restart: resume it", status.Name)
			}
			return intendedState(status), nil
		},
		do: func(ctx context.Context, c clientRun, name string) error {
			if command.Flags().Changed("task") {
				return c.worker.RestartTask(ctx, name, *task)
			}
			return c.worker.Restart(ctx, name, runtime.RestartOptions{IncludeTasks: true, OnlyFailed: *onlyFailed})
		},
	})
}

// intendedState is what a connector was last told to be, as far as its status shows.
func intendedState(status runtime.ConnectorStatus) string {
	if state := status.Connector.State; state == stateRunning || isAtRest(state) {
		return state
	}
	if slices.ContainsFunc(status.Tasks, func(task runtime.TaskStatus) bool { return task.State.State == statePaused }) {
		return statePaused
	}
	return stateRunning
}

func newLifecycleCommand(command *cobra.Command, action lifecycleAction) *cobra.Command {
	var timeout time.Duration
	if action.target != nil {
		command.Flags().DurationVar(&timeout, "timeout", 30*time.Second, "longest to wait for the new state; 0 does not wait")
	}
	command.ValidArgsFunction = completeConnectors
	command.Args = func(_ *cobra.Command, names []string) error {
		if len(names) == 0 || slices.Contains(names, "") {
			return console.UsageError("name at least one connector")
		}
		return nil
	}
	return newClientCommand(command, func(ctx context.Context, c clientRun) (result, error) {
		names := slices.Compact(slices.Sorted(slices.Values(c.args)))
		goals, err := action.goals(ctx, c, names)
		if err != nil {
			return nil, err
		}
		for i, name := range names {
			if err := action.do(ctx, c, name); err != nil && i > 0 {
				return nil, fmt.Errorf("%s %s, but not %s: %w", action.past, strings.Join(names[:i], ", "), name, err)
			} else if err != nil {
				return nil, err
			}
		}
		done := lifecycleResult{Action: action.past, Connectors: names}
		if timeout > 0 {
			settle := min(startSettle, timeout/2)
			if action.past == "paused" || action.past == "stopped" {
				settle = 0
			}
			done.Unhealthy, err = awaitGoals(ctx, c, goals, settle, timeout)
		}
		return done, err
	})
}

// goals fails if any name is wrong, before anything is changed.
func (a lifecycleAction) goals(ctx context.Context, c clientRun, names []string) (goals []goal, err error) {
	existing, err := c.worker.Connectors(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if !slices.Contains(existing, name) {
			return nil, noSuchConnector(name)
		}
		if a.target == nil {
			continue
		}
		status, err := c.worker.Status(ctx, name)
		if err != nil && !isNotFound(err) { // Java has none for a new connector
			return nil, err
		}
		state, err := a.target(status)
		if err != nil {
			return nil, err
		}
		goals = append(goals, goal{name: name, state: state})
	}
	return goals, nil
}

func noSuchConnector(name string) error {
	return &runtime.Error{Code: 404, Message: fmt.Sprintf("Connector %s not found", name)}
}

type lifecycleResult struct {
	Action     string   `json:"action"`
	Connectors []string `json:"connectors"`
	// Unhealthy says why a connector did not reach the new state.
	Unhealthy map[string]string `json:"unhealthy,omitempty"`
}

func (r lifecycleResult) print(out io.Writer) {
	for _, name := range r.Connectors {
		if cause, found := r.Unhealthy[name]; found {
			console.PrintLine(out, "%s was %s, but %s", name, r.Action, cause)
		} else {
			console.PrintLine(out, "%s %s", name, r.Action)
		}
	}
}

func (r lifecycleResult) succeeded() bool { return len(r.Unhealthy) == 0 }
func (lifecycleResult) exitCode() int     { return console.ExitUnhealthy }

package cli

import (
	"context"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/internal/mirrorapi"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime"
)

// stallGrace lets a short stall pass, as when a partition gets a new leader.
const stallGrace = 5 * time.Second

// checkHealth fails for a connector or task that has failed or is stalled, with the cause.
func checkHealth(status runtime.ConnectorStatus) (step mirrorapi.Step, stalled bool) {
	states := []runtime.State{status.Connector}
	for _, task := range status.Tasks {
		states = append(states, task.State)
	}
	step = mirrorapi.Step{Name: "connector", OK: true, Detail: "is " + strings.ToLower(status.Connector.State)}
	for _, state := range states {
		cause, _, _ := strings.Cut(state.Trace, "\n")
		if state.State == "FAILED" {
			return mirrorapi.Step{Name: "connector", Detail: "has failed: " + cause, Fix: "Remove the cause, and restart the connector and its tasks."}, false
		}
		if since, found := strings.CutPrefix(cause, "Stalled since"); found && !stalled {
			step, stalled = mirrorapi.Step{Name: "connector", Detail: "is stalled since" + since, Fix: "Remove the cause, and run the command again."}, true
		}
	}
	return step, stalled
}

// awaitHealth gives a stalled connector stallGrace to go on, or wait if that is shorter.
func (m mirrorRun) awaitHealth(ctx context.Context, wait time.Duration) (runtime.ConnectorStatus, mirrorapi.Step, error) {
	for deadline := time.Now().Add(min(wait, stallGrace)); ; signal.Sleep(ctx, stopInterval) {
		status, err := m.worker.Status(ctx, m.connector)
		health, stalled := checkHealth(status)
		if err != nil || !stalled || !time.Now().Before(deadline) {
			return status, health, err
		}
		m.progress.Show("Waiting for the stalled connector", 0, 0)
	}
}

// trouble explains a bad result, if the connector's status does. The result stands
// without it, so a status that cannot be read is no error.
func (m mirrorRun) trouble(ctx context.Context) (health mirrorapi.Step, found bool) {
	_, health, err := m.awaitHealth(ctx, 0)
	return health, err == nil && !health.OK
}

func (m mirrorRun) noteTrouble(ctx context.Context, notes *[]string) {
	if health, found := m.trouble(ctx); found {
		*notes = append(*notes, "the connector "+health.Detail)
	}
}

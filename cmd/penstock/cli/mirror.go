package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/mirrorapi"
	"github.com/penstock-connect/penstock/runtime"
)

func mirrorCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "mirror",
		Short: "Check a copy of Kafka topics, and move its consumers",
		Long: `Check what a KafkaSourceConnector or MirrorSourceConnector has copied, and move
consumer groups to the copy. The worker at --url does the work, with the
connector's own credentials.

With an mm2.properties, the flow A->B is at --url http://HOST:PORT/A/B, and its
connector is named MirrorSourceConnector.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(mirrorVerifyCommand(), mirrorOffsetsCommand(), mirrorCutoverCommand())
	return command
}

// mirrorRun is one run of a mirror command.
type mirrorRun struct {
	clientRun
	connector string
}

// newMirrorCommand makes a client command that takes one connector.
func newMirrorCommand(command *cobra.Command, run func(context.Context, mirrorRun) (result, error)) *cobra.Command {
	takeOneConnector(command)
	return newClientCommand(command, func(ctx context.Context, c clientRun) (result, error) {
		m := mirrorRun{c, c.args[0]}
		found, err := run(ctx, m)
		if isNotFound(err) && !isNoRoute(err) {
			if all, _ := m.worker.Overview(ctx); all[m.connector].Info.Name != "" {
				err = fmt.Errorf("%w\nName the connector that copies the topics: a KafkaSourceConnector or MirrorSourceConnector", err)
			}
		}
		return found, err
	})
}

func (m mirrorRun) operate(ctx context.Context, operation string, request, result any) error {
	return m.worker.Operate(ctx, m.connector, operation, request, result, func(p connect.Progress) { m.progress.Show(p.Step, p.Done, p.Total) })
}

func addWaitFlag(command *cobra.Command, wait *time.Duration) {
	command.Flags().DurationVar(wait, "wait", 2*time.Minute, "longest to wait for a copy that is behind and makes no progress")
}

func waitingFor(status runtime.ConnectorStatus, wait time.Duration) mirrorapi.Waiting {
	state := status.Connector.State
	return mirrorapi.Waiting{WaitMillis: wait.Milliseconds(), Paused: state == "PAUSED", Stopped: state == "STOPPED"}
}

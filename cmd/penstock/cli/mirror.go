package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-connect/penstock/cmd/penstock/internal/console"
	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/mirrorapi"
	"github.com/penstock-connect/penstock/rest/client"
	"github.com/penstock-connect/penstock/runtime"
)

const passwordVariable = "PENSTOCK_PASSWORD"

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
	connector string
	worker    *client.Client
	progress  *console.ProgressBar
}

// mirrorResult is what a mirror command found. It is printed as text or as JSON.
type mirrorResult interface {
	print(out io.Writer)
	succeeded() bool
}

// workerFlags say how to reach a worker.
type workerFlags struct{ url, user, authorities, certificate, key string }

// newMirrorCommand gives a command its argument, the flags that all three have,
// and their output and exit codes.
func newMirrorCommand(command *cobra.Command, run func(context.Context, mirrorRun) (mirrorResult, error)) *cobra.Command {
	var worker workerFlags
	var asJSON bool
	flags := command.Flags()
	// The default is not the flag's, since --help would show a password in it.
	flags.StringVar(&worker.url, "url", "", "the worker's REST API (default $PENSTOCK_URL, or http://127.0.0.1:8083)")
	flags.StringVar(&worker.user, "user", "", "`name` for Basic authentication; the password is $"+passwordVariable)
	flags.StringVar(&worker.authorities, "cacert", "", "PEM `file` of the authorities to trust")
	flags.StringVar(&worker.certificate, "cert", "", "PEM `file` of a client certificate")
	flags.StringVar(&worker.key, "key", "", "PEM `file` of that certificate's key, unless it is in the same file")
	flags.BoolVar(&asJSON, "json", false, "print one JSON object")
	command.Args = func(_ *cobra.Command, names []string) error {
		if len(names) != 1 || names[0] == "" {
			return errors.New("name one connector")
		}
		return nil
	}
	command.ValidArgsFunction = cobra.NoFileCompletions
	command.RunE = func(command *cobra.Command, names []string) error {
		m := mirrorRun{connector: names[0], progress: console.NewProgressBar(command.ErrOrStderr())}
		var result mirrorResult
		var err error
		if m.worker, err = worker.connect(); err == nil {
			result, err = run(command.Context(), m)
		}
		m.progress.Clear()
		if _, isUsage := errors.AsType[console.ExitError](err); isUsage {
			return err
		}
		return report(command.OutOrStdout(), asJSON, result, m.explain(command.Context(), err))
	}
	return command
}

func report(out io.Writer, asJSON bool, result mirrorResult, failure error) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	switch {
	case failure != nil && asJSON:
		return errors.Join(failure, encoder.Encode(map[string]string{"error": failure.Error()}))
	case failure != nil:
		return failure
	case asJSON:
		if err := encoder.Encode(result); err != nil {
			return err
		}
	default:
		result.print(out)
	}
	if !result.succeeded() {
		return console.ExitError{Code: console.ExitFailure}
	}
	return nil
}

// explain adds the fix to an error that a flag can cure.
func (m mirrorRun) explain(ctx context.Context, err error) error {
	refusal, _ := errors.AsType[*runtime.Error](err)
	network, _ := errors.AsType[*net.OpError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return errors.New("interrupted; it is safe to run the command again")
	case untrusted:
		return fmt.Errorf("%w\nUse a name that the worker's certificate has, and give its authority with --cacert", err)
	case network != nil && network.Op == "dial":
		return fmt.Errorf("%w\nGive a running worker's address with --url", err)
	case network != nil && network.Op == "remote error":
		return fmt.Errorf("%w\nIf the worker asks for a client certificate, give one with --cert and --key", err)
	case refusal != nil && refusal.Code == http.StatusUnauthorized:
		return fmt.Errorf("the worker wants a valid login: give --user, with the password in %s", passwordVariable)
	case refusal != nil && refusal.Message == "HTTP 404 Not Found":
		return errors.New("--url does not lead to a worker's API: use http://HOST:PORT with no path, or http://HOST:PORT/SOURCE/TARGET for a flow of an mm2.properties. " +
			"If it is right, the worker is too old for these commands")
	case refusal != nil && refusal.Code == http.StatusNotFound:
		if all, _ := m.worker.Overview(ctx); all[m.connector].Info.Name != "" {
			return fmt.Errorf("%w\nName the connector that copies the topics: a KafkaSourceConnector or MirrorSourceConnector", err)
		} else if len(all) > 0 {
			return fmt.Errorf("%w: the worker has %.300s", err, strings.Join(slices.Sorted(maps.Keys(all)), ", "))
		}
	}
	return err
}

func (f workerFlags) connect() (*client.Client, error) {
	options := client.Options{
		URL:  cmp.Or(f.url, os.Getenv("PENSTOCK_URL"), "http://127.0.0.1:8083"),
		User: f.user, Password: os.Getenv(passwordVariable),
	}
	if f.user != "" && options.Password == "" {
		return nil, console.UsageError("--user takes a name alone, and needs the password in the environment variable %s", passwordVariable)
	}
	var err error
	if options.TLS, err = f.tls(); err != nil {
		return nil, console.UsageError("%v", err)
	}
	worker, err := client.New(options)
	if err != nil {
		return nil, console.UsageError("--url: %v", err)
	}
	return worker, nil
}

// tls returns nil if no flag asks for TLS settings.
func (f workerFlags) tls() (*tls.Config, error) {
	if f.authorities == "" && f.certificate == "" && f.key == "" {
		return nil, nil
	}
	config := new(tls.Config)
	if f.authorities != "" {
		text, err := os.ReadFile(f.authorities)
		if err != nil {
			return nil, fmt.Errorf("--cacert: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("--cacert: %s holds no certificate in PEM", f.authorities)
		}
	}
	if f.certificate != "" || f.key != "" {
		pair, err := tls.LoadX509KeyPair(cmp.Or(f.certificate, f.key), cmp.Or(f.key, f.certificate))
		if err != nil {
			return nil, fmt.Errorf("--cert and --key need a certificate and its unencrypted key, in PEM: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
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

package cli

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-connect/penstock/cmd/penstock/internal/console"
	"github.com/penstock-connect/penstock/rest/client"
	"github.com/penstock-connect/penstock/runtime"
)

// completionTimeout keeps a dead worker from hanging the shell.
const completionTimeout = 2 * time.Second

// clientRun is one run of a command that calls a worker.
type clientRun struct {
	worker   *client.Client
	args     []string
	asJSON   bool
	out      io.Writer
	errOut   io.Writer
	progress *console.ProgressBar
}

// result is what a client command found or did. It is printed as text or as JSON.
// A failure exits 1, unless the result has an exitCode method.
type result interface {
	print(out io.Writer)
	succeeded() bool
}

// newClientCommand gives a command the flags that reach a worker, --json, and
// the shared output and exit codes. A run that prints as it goes returns no result.
func newClientCommand(command *cobra.Command, run func(context.Context, clientRun) (result, error)) *cobra.Command {
	addWorkerFlags(command)
	asJSON := command.Flags().Bool("json", false, "print JSON")
	command.RunE = func(command *cobra.Command, args []string) error {
		worker, err := workerFlagsOf(command).connect()
		if err != nil {
			return err
		}
		c := clientRun{
			worker: worker, args: args, asJSON: *asJSON, out: command.OutOrStdout(), errOut: command.ErrOrStderr(),
			progress: console.NewProgressBar(command.ErrOrStderr()),
		}
		found, err := run(command.Context(), c)
		c.progress.Clear()
		if exit, ok := errors.AsType[console.ExitError](err); ok && (exit.Code == console.ExitUsage || exit.Cause == nil) {
			return err
		}
		return c.report(found, c.explain(command.Context(), err))
	}
	return command
}

// takeOneConnector makes a connector's name the only argument of a client command.
func takeOneConnector(command *cobra.Command) {
	command.Args = func(_ *cobra.Command, names []string) error {
		if len(names) != 1 || names[0] == "" {
			return errors.New("name one connector")
		}
		return nil
	}
	command.ValidArgsFunction = func(command *cobra.Command, given []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(given) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return completeConnectors(command, given, prefix)
	}
}

// completeConnectors asks the worker for names. It offers none if that fails.
func completeConnectors(command *cobra.Command, given []string, prefix string) ([]string, cobra.ShellCompDirective) {
	var names []string
	if worker, err := workerFlagsOf(command).connect(); err == nil {
		ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
		defer cancel()
		names, _ = worker.Connectors(ctx)
	}
	return slices.DeleteFunc(names, func(name string) bool {
		// Some shells expand what they are offered.
		return !strings.HasPrefix(name, prefix) || slices.Contains(given, name) || strings.ContainsAny(name, "$`<>\t\n")
	}), cobra.ShellCompDirectiveNoFileComp
}

func (c clientRun) report(found result, failure error) error {
	exit, hasCode := errors.AsType[console.ExitError](failure)
	switch {
	case hasCode && exit.Code == console.ExitUsage: // execute prints it
		return failure
	case failure != nil && c.asJSON:
		return errors.Join(failure, printJSON(c.out, map[string]string{"error": failure.Error()}))
	case failure != nil || found == nil:
		return failure
	case c.asJSON:
		if err := printJSON(c.out, found); err != nil {
			return err
		}
	default:
		found.print(c.out)
	}
	if found.succeeded() {
		return nil
	}
	if own, ok := found.(interface{ exitCode() int }); ok {
		return console.ExitError{Code: own.exitCode()}
	}
	return console.ExitError{Code: console.ExitFailure}
}

func printJSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(escapingJSON{out})
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// explain adds the fix to an error that a flag can cure. An error with an exit
// code has been explained already.
func (c clientRun) explain(ctx context.Context, err error) error {
	refusal, _ := errors.AsType[*runtime.Error](err)
	network, _ := errors.AsType[*net.OpError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, explained := errors.AsType[console.ExitError](err)
	switch {
	case err == nil || explained:
		return err
	case ctx.Err() != nil:
		return errors.New("interrupted; it is safe to run the command again")
	case untrusted:
		return fmt.Errorf("%w\nUse a name that the worker's certificate has, and give its authority with --cacert", err)
	case network != nil && network.Op == "dial":
		return fmt.Errorf("%w\nGive a running worker's address with --url", err)
	case network != nil && network.Op == "remote error":
		return fmt.Errorf("%w\nIf the worker asks for a client certificate, give one with --cert and --key", err)
	case strings.HasPrefix(err.Error(), "no answer from") && (errors.Is(err, io.EOF) || network != nil && network.Op == "read"):
		return fmt.Errorf("%w\nThe connection was closed. Check that --url is a worker's REST address, and not Kafka's", err)
	case refusal != nil && refusal.Code == http.StatusUnauthorized:
		return fmt.Errorf("the worker wants a valid login: give --user, with the password in %s", passwordVariable)
	case isNoRoute(err):
		return errors.New("--url does not lead to a worker's API: use http://HOST:PORT with no path, or http://HOST:PORT/SOURCE/TARGET for a flow of an mm2.properties. " +
			"If it is right, the worker is Java's, or too old for this command")
	case isNotFound(err) && len(c.args) > 0:
		names, _ := c.worker.Connectors(ctx)
		if len(names) > 0 && slices.ContainsFunc(c.args, func(name string) bool { return !slices.Contains(names, name) }) {
			return fmt.Errorf("%w: the worker has %.300s", err, strings.Join(names, ", "))
		}
	}
	return err
}

func isNotFound(err error) bool {
	refusal, ok := errors.AsType[*runtime.Error](err)
	return ok && refusal.Code == http.StatusNotFound
}

// isNoRoute tells a path that the worker does not serve from a connector that it lacks.
func isNoRoute(err error) bool {
	refusal, ok := errors.AsType[*runtime.Error](err)
	return ok && (refusal.Message == "HTTP 404 Not Found" || strings.HasPrefix(refusal.Message, "The status page has no file"))
}

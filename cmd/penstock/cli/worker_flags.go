package cli

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/penstock-connect/penstock/cmd/penstock/internal/console"
	"github.com/penstock-connect/penstock/rest/client"
)

const passwordVariable = "PENSTOCK_PASSWORD"

// workerFlags say how to reach a worker.
type workerFlags struct{ url, user, authorities, certificate, key string }

func addWorkerFlags(command *cobra.Command) {
	flags := command.Flags()
	// The default is not the flag's, since --help would show a password in it.
	flags.String("url", "", "the worker's REST API (default $PENSTOCK_URL, or http://127.0.0.1:8083)")
	flags.String("user", "", "`name` for Basic authentication (default $PENSTOCK_USER); the password is $"+passwordVariable)
	flags.String("cacert", "", "PEM `file` of the authorities to trust (default $PENSTOCK_CACERT)")
	flags.String("cert", "", "PEM `file` of a client certificate (default $PENSTOCK_CERT)")
	flags.String("key", "", "PEM `file` of that certificate's key, unless it is in the same file (default $PENSTOCK_KEY)")
}

func workerFlagsOf(command *cobra.Command) workerFlags {
	value := func(name string) string { return command.Flag(name).Value.String() }
	return workerFlags{value("url"), value("user"), value("cacert"), value("cert"), value("key")}
}

func (f workerFlags) connect() (*client.Client, error) {
	options := client.Options{
		URL:  cmp.Or(f.url, os.Getenv("PENSTOCK_URL"), "http://127.0.0.1:8083"),
		User: cmp.Or(f.user, os.Getenv("PENSTOCK_USER")), Password: os.Getenv(passwordVariable),
	}
	if options.User != "" && options.Password == "" {
		return nil, console.UsageError("--user takes a name alone, and needs the password in the environment variable %s", passwordVariable)
	}
	if strings.HasPrefix(strings.ToLower(options.URL), "https://") { // the variables may be set for another worker
		f.authorities = cmp.Or(f.authorities, os.Getenv("PENSTOCK_CACERT"))
		if f.certificate == "" && f.key == "" {
			f.certificate, f.key = os.Getenv("PENSTOCK_CERT"), os.Getenv("PENSTOCK_KEY")
		}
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

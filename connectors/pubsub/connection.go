package pubsub

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"github.com/penstock-connect/penstock/connect"
)

const (
	defaultEndpoint  = "pubsub.googleapis.com:443"
	emulatorVariable = "PUBSUB_EMULATOR_HOST"
)

var hostAndPort = regexp.MustCompile(`^([\w.-]+|\[[0-9a-fA-F:.]+\])(:\d{1,5})?$`)

// connection says where Pub/Sub is and how to log in.
type connection struct {
	endpoint, endpointKey string
	emulator              bool
	emulatorKey           string
	// variableWins puts the emulator's variable ahead of a set endpoint.
	variableWins bool
	// logins are tried in order, and then the default chain.
	logins   []*login
	detector detector
}

// dialer makes connections to one endpoint.
type dialer struct {
	address string
	options []grpc.DialOption
	tokens  *tokens // nil for an emulator
}

// dial makes a connection, which connects lazily.
func (d *dialer) dial() (*grpc.ClientConn, error) {
	return grpc.NewClient("dns:///"+d.address, d.options...)
}

func (d *dialer) isEmulator() bool { return d.tokens == nil }

// renewIfRefused has the next call use new credentials, if err says that Pub/Sub refused these.
func (d *dialer) renewIfRefused(err error) {
	if d.tokens != nil && status.Code(err) == codes.Unauthenticated {
		d.tokens.renew()
	}
}

func (n *connection) declare(c *connect.Config, endpointKey, emulatorKey string) {
	n.endpointKey, n.emulatorKey, n.detector = endpointKey, emulatorKey, googleDetector
	c.String(&n.endpoint, endpointKey, "Host and port of Pub/Sub, such as a regional endpoint or an emulator.").
		Default(defaultEndpoint).Validate(matching(hostAndPort, "use host:port, with no scheme or path"))
	c.Bool(&n.emulator, emulatorKey, "Whether "+endpointKey+" is an emulator, reached in plaintext with no credentials. "+
		"Setting "+emulatorVariable+" in the worker's environment turns this on too.").Default("false")
	n.declareLogin(c, "gcp.credentials", "")
}

// target returns the address to dial, and whether it is an emulator's.
func (n *connection) target() (address string, emulator bool, err error) {
	variable := os.Getenv(emulatorVariable)
	given := n.endpoint != "" && n.endpoint != defaultEndpoint
	switch {
	case variable != "" && (!given || n.emulator && n.variableWins):
		if !hostAndPort.MatchString(variable) {
			return "", false, fmt.Errorf("%s is %q: use host:port, with no scheme or path", emulatorVariable, variable)
		}
		return variable, true, nil
	case given:
		return n.endpoint, n.emulator || variable != "", nil
	case n.emulator:
		return "", false, fmt.Errorf("%s is true but the emulator has no address: set %s or %s", n.emulatorKey, n.endpointKey, emulatorVariable)
	}
	return defaultEndpoint, false, nil
}

func (n *connection) dialer(ctx context.Context, log *slog.Logger) (*dialer, error) {
	address, emulator, err := n.target()
	if err != nil {
		return nil, err
	}
	options := []grpc.DialOption{
		grpc.WithDisableServiceConfig(),
		// Enough for a stream's 10 MB/s at 200 ms. Left to grow, it buffers up to 16 MiB that nobody renews.
		grpc.WithStaticStreamWindowSize(2 << 20),
		grpc.WithStaticConnWindowSize(16 << 20),
		// Pings find a silent network. Google's front ends close a connection that pings more often.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 30 * time.Second, Timeout: 8 * time.Second}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: firstRetryPause, Multiplier: 1.6, Jitter: 0.2, MaxDelay: longestRetryPause},
			MinConnectTimeout: 10 * time.Second,
		}),
	}
	if emulator {
		log.Info("Using a Pub/Sub emulator, in plaintext; credential settings have no effect", "endpoint", address)
		return &dialer{address: address, options: append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))}, nil
	}
	signer := &tokens{load: n.loadCredentials}
	if _, err := signer.credentials(ctx); err != nil {
		return nil, err
	}
	options = append(options, grpc.WithPerRPCCredentials(signer),
		grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{MinVersion: tls.VersionTLS12})))
	return &dialer{address: address, options: options, tokens: signer}, nil
}

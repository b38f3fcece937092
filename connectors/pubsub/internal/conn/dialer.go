package conn

import (
	"context"
	"crypto/tls"
	"log/slog"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
)

// Dialer makes connections to one endpoint.
type Dialer struct {
	address string
	options []grpc.DialOption
	tokens  *tokenSource // nil for an emulator
}

// NewDialer loads the credentials, and makes no call to Pub/Sub.
func (s *Settings) NewDialer(ctx context.Context, log *slog.Logger) (*Dialer, error) {
	address, emulator, err := s.target()
	if err != nil {
		return nil, err
	}
	options := []grpc.DialOption{
		grpc.WithDisableServiceConfig(),
		grpc.WithStaticConnWindowSize(32 << 20),
		grpc.WithReadBufferSize(256 << 10),
		experimental.WithBufferPool(framePool{}),
		// Pings find a silent network. Google's front ends close a connection that pings more often.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 30 * time.Second, Timeout: 8 * time.Second}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 5 * time.Second},
			MinConnectTimeout: 10 * time.Second,
		}),
	}
	options = append(options, s.DialOptions...)
	if emulator {
		log.Info("Using a Pub/Sub emulator, in plaintext; credential settings have no effect", "endpoint", address)
		return &Dialer{address: address, options: append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))}, nil
	}
	source := &tokenSource{load: s.loadCredentials}
	if _, err := source.credentials(ctx); err != nil {
		return nil, err
	}
	options = append(options, grpc.WithPerRPCCredentials(source),
		grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{MinVersion: tls.VersionTLS12})))
	return &Dialer{address: address, options: options, tokens: source}, nil
}

// Dial makes a connection, which connects on its first call.
func (d *Dialer) Dial(more ...grpc.DialOption) (*grpc.ClientConn, error) {
	return grpc.NewClient("dns:///"+d.address, slices.Concat(d.options, more)...)
}

// IsEmulator reports whether the endpoint is an emulator.
func (d *Dialer) IsEmulator() bool { return d.tokens == nil }

// RenewIfRefused has the next call use new credentials, if err says that Pub/Sub refused these.
func (d *Dialer) RenewIfRefused(err error) {
	if d.tokens != nil && status.Code(err) == codes.Unauthenticated {
		d.tokens.renew()
	}
}

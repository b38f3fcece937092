package rest

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"
	"golang.org/x/sync/errgroup"

	"github.com/penstock-connect/penstock/runtime"
)

const (
	maxConnections = 1024 // for each listener; more wait their turn
	maxHeaderBytes = 64 << 10
	// closeGrace lets the last answers out once the worker has stopped.
	closeGrace = 2 * time.Second
)

// Server holds the API's open ports.
type Server struct {
	*prepared
	bound      []boundListener
	advertised endpoint
}

type boundListener struct {
	net.Listener
	endpoint
	isAdmin bool
}

// Listen reads the files that the settings name and opens the ports. Requests
// wait until [Server.Run].
func Listen(settings *Settings) (*Server, error) {
	p, err := settings.prepare()
	if err != nil {
		return nil, err
	}
	s := &Server{prepared: p}
	main, err := s.bind(s.main(), s.tls, false)
	if err == nil {
		_, err = s.bind(s.admin, s.adminTLS, true)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	s.advertised = s.advertise(main)
	return s, nil
}

// bind returns the endpoints with the ports that they got.
func (s *Server) bind(endpoints []endpoint, security tlsSettings, isAdmin bool) ([]endpoint, error) {
	var bound []endpoint
	for _, e := range endpoints {
		var config *tls.Config
		if e.secure {
			var err error
			if config, err = security.Server(); err != nil {
				return nil, fmt.Errorf("cannot listen on %s (the keys may be given under listeners.https.): %w", e, err)
			}
		}
		listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", e.hostPort())
		if err != nil {
			return nil, fmt.Errorf("cannot listen on %s: %w", e, err)
		}
		if addr, ok := listener.Addr().(*net.TCPAddr); ok {
			e.port = addr.Port
		}
		listener = netutil.LimitListener(listener, maxConnections)
		if e.secure {
			listener = tls.NewListener(listener, config)
		}
		s.bound, bound = append(s.bound, boundListener{listener, e, isAdmin}), append(bound, e)
	}
	return bound, nil
}

// AdvertisedURL is the value for [runtime.Options.AdvertisedURL].
func (s *Server) AdvertisedURL() string { return s.advertised.String() }

// PeerClient is the value for [runtime.Options.PeerClient].
func (s *Server) PeerClient() *http.Client { return s.peers }

// Close frees the ports of a server that will not be run.
func (s *Server) Close() {
	for _, l := range s.bound {
		_ = l.Close() // already closed after Run
	}
}

// Run runs the worker until ctx ends or it fails, and serves it until it has
// stopped.
func (s *Server) Run(ctx context.Context, worker *runtime.Worker) error {
	a := s.newAPI(worker)
	return s.serve(ctx, a.log, a.on, worker.Run)
}

// serve serves each listener's handler for as long as run lasts.
func (s *Server) serve(ctx context.Context, log *slog.Logger, handler func(e endpoint, isAdmin bool) http.Handler, run func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var servers []*http.Server
	for _, l := range s.bound {
		server := &http.Server{
			Handler:        handler(l.endpoint, l.isAdmin),
			ReadTimeout:    s.clientTimeout,
			WriteTimeout:   s.clientTimeout, // counted afresh when a reply is ready
			MaxHeaderBytes: maxHeaderBytes,
			ErrorLog:       slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		}
		servers = append(servers, server)
		log.Info("Serving the REST API", "listener", l.String(), "admin", l.isAdmin, "advertised", s.AdvertisedURL())
		group.Go(func() error {
			if err := server.Serve(l.Listener); !errors.Is(err, http.ErrServerClosed) {
				return fmt.Errorf("serve %s: %w", l.endpoint, err)
			}
			return nil
		})
	}
	group.Go(func() error {
		defer shutDown(context.WithoutCancel(ctx), servers)
		return run(ctx)
	})
	return group.Wait()
}

func shutDown(ctx context.Context, servers []*http.Server) {
	ctx, cancel := context.WithTimeout(ctx, closeGrace)
	defer cancel()
	for _, server := range servers {
		if server.Shutdown(ctx) != nil {
			_ = server.Close() // cuts the clients that are left
		}
	}
}

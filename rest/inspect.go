package rest

import (
	"context"
	"fmt"
	"net"
	"slices"
)

// Inspect checks that this machine could serve the API with these settings, and
// that the advertised address leads to it. It leaves the ports alone, since a
// worker may be running. The URL is returned with any error.
func Inspect(ctx context.Context, settings *Settings) (advertisedURL string, err error) {
	return settings.inspect(ctx, net.DefaultResolver.LookupHost)
}

func (s *Settings) inspect(ctx context.Context, lookup func(context.Context, string) ([]string, error)) (string, error) {
	advertised := s.advertise(s.main())
	trial := *s
	trial.listeners, trial.admin = onFreePorts(s.main()), onFreePorts(s.admin)
	server, err := Listen(&trial)
	if err != nil {
		return advertised.String(), err
	}
	server.Close()
	return advertised.String(), s.checkAdvertised(ctx, advertised, lookup)
}

func onFreePorts(endpoints []endpoint) []endpoint {
	endpoints = slices.Clone(endpoints)
	for i := range endpoints {
		endpoints[i].port = 0
	}
	return endpoints
}

func (s *Settings) checkAdvertised(ctx context.Context, advertised endpoint, lookup func(context.Context, string) ([]string, error)) error {
	if isLoopback(advertised.host) {
		return nil
	}
	found, err := lookup(ctx, advertised.host)
	if err != nil {
		return fmt.Errorf("other workers are sent to %s, which does not resolve (%w): correct rest.advertised.host.name", advertised, err)
	}
	isOpen := func(e endpoint) bool { return e.secure == advertised.secure && !isLoopback(e.host) }
	if !slices.ContainsFunc(s.main(), isOpen) && !slices.ContainsFunc(found, isLoopback) {
		return fmt.Errorf("other workers are sent to %s, and this one listens on loopback only: add that address to listeners", advertised)
	}
	return nil
}

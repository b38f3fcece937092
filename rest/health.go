package rest

import (
	"context"
	"fmt"
	"net/http"
	"time"
)

const healthTimeout = 10 * time.Second

type healthReport struct {
	Status  string `json:"status"`
	Message string `json:"message"`
}

func health(c *call) (reply, error) {
	ctx, cancel := context.WithTimeout(c.Context(), healthTimeout)
	defer cancel()
	code, report := reportHealth(c.worker.Health(ctx))
	return reply{code: code, body: report}, nil
}

func reportHealth(err error) (code int, report healthReport) {
	if err == nil {
		return http.StatusOK, healthReport{"healthy", "The worker has started and is ready for requests."}
	}
	failure, status := asError(err), "unhealthy"
	if failure.Code == http.StatusServiceUnavailable {
		status = "starting"
	}
	return failure.Code, healthReport{status, failure.Message}
}

// CheckHealth asks the worker that runs on this machine with these settings
// for its health, using its own login and certificate.
func CheckHealth(ctx context.Context, settings *Settings) error {
	p, err := settings.prepare()
	if err != nil {
		return err
	}
	local := p.main()[advertisedIndex(p.main(), p.advertisedScheme)]
	if isWildcard(local.host) {
		local.host = "localhost"
	}
	if p.peers, err = p.newPeerClient(local.hostPort()); err != nil {
		return err
	}
	named := local
	if local.secure { // the certificate is for the advertised name, which need not lead here
		named = p.advertise(p.main())
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, named.String()+"/health", nil)
	if err != nil {
		return err
	}
	p.logins.sign(request)
	if _, err := p.exchange(request); err != nil {
		return fmt.Errorf("the worker at %s is not healthy: %w", local, withoutURL(err))
	}
	return nil
}

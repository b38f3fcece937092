package rest

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime"
)

const (
	dialTimeout = 3 * time.Second
	// forwardPatience lets leadership move, within the 10 s that clients allow.
	forwardPatience = 4 * time.Second
	forwardPause    = 200 * time.Millisecond
	maxPeerReply    = 32 << 20

	signatureHeader = "X-Connect-Authorization"
	algorithmHeader = "X-Connect-Request-Signature-Algorithm"

	// unsettled holds the words by which kcctl knows to retry.
	unsettled = "Request cannot be completed because a rebalance is expected"
)

// complete carries a call out, here or on the worker that has to. The query
// parameter forward counts hops as in Java: absent, then true, then false.
func (c *call) complete(handle func(*call) (reply, error)) (reply, error) {
	giveUp := time.Now().Add(forwardPatience)
	isFirstHop := !c.URL.Query().Has("forward")
	for {
		answer, err := handle(c)
		elsewhere, ok := errors.AsType[*runtime.ElsewhereError](err)
		if !ok {
			return answer, err
		}
		if elsewhere.URL == "" || !c.flag("forward", true) {
			return reply{}, refusal(http.StatusConflict, "%s, or rest.advertised.host.name leads to the wrong worker. "+
				"It belongs at %q (%s) and may be forwarded no further. Nothing was changed.", unsettled, elsewhere.URL, elsewhere.Reason)
		}
		if host, silent := strings.CutPrefix(elsewhere.URL, runtime.UnreachableScheme); silent {
			return reply{}, refusal(http.StatusServiceUnavailable, "The node on %s must handle this request, and does not listen. "+
				"Nothing was changed. Start every node with --listen.", strings.TrimSuffix(host, c.prefix))
		}
		answer, mayRetry, err := c.forward(elsewhere.URL, isFirstHop)
		answer.location = strings.TrimPrefix(answer.location, c.prefix)
		if !mayRetry || time.Now().After(giveUp) || !signal.Sleep(c.Context(), forwardPause) {
			return answer, err
		}
	}
}

// forward relays the call. With mayRetry, it changed nothing and may fare
// better once leadership has moved.
func (c *call) forward(peer string, isFirstHop bool) (answer reply, mayRetry bool, err error) {
	if err := c.probe(peer); err != nil {
		_, needsPerson := errors.AsType[*tls.CertificateVerificationError](err)
		return reply{}, !needsPerson, unreachable(peer, err)
	}
	var connected atomic.Bool
	ctx := httptrace.WithClientTrace(c.Context(), &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})
	query := c.URL.Query()
	query.Set("forward", strconv.FormatBool(isFirstHop))
	if c.maskSecrets {
		query.Set("mask", "true")
	}
	target := strings.TrimRight(peer, "/") + canonicalPath(c.URL) + "?" + query.Encode()
	request, err := http.NewRequestWithContext(ctx, c.Method, target, bytes.NewReader(c.body))
	if err != nil {
		return reply{}, false, unreachable(peer, err)
	}
	request.Header.Set("Content-Type", "application/json")
	for _, name := range []string{"Authorization", signatureHeader, algorithmHeader} {
		if value := c.Header.Get(name); value != "" {
			request.Header.Set(name, value)
		}
	}
	answer, err = c.exchange(request)
	if relayed, ok := errors.AsType[*runtime.Error](err); ok {
		return reply{}, isFirstHop && strings.HasPrefix(relayed.Message, unsettled), err
	}
	switch {
	case err == nil:
		return answer, false, nil
	case !connected.Load():
		return reply{}, true, unreachable(peer, err)
	}
	return reply{}, false, refusal(http.StatusInternalServerError,
		"The request was forwarded to the worker at %s, which gave no usable answer: %v. The outcome is unknown: check before trying again.",
		peer, withoutURL(err))
}

// probe asks a peer for any answer at all. A frozen worker still accepts
// connections, and a change sent to it would hang with its outcome unknown.
func (c *call) probe(peer string) error {
	ctx, cancel := context.WithTimeout(c.Context(), dialTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, peer, nil)
	if err != nil {
		return err
	}
	response, err := c.peers.Do(request)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no answer in %v", dialTimeout)
	}
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// exchange sends a request to a worker. Its refusal is a *runtime.Error.
func (p *prepared) exchange(request *http.Request) (reply, error) {
	response, err := p.peers.Do(request)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxPeerReply))
	if err != nil {
		return reply{}, err
	}
	answer := reply{code: response.StatusCode, warnings: response.Header.Values(warningHeader)}
	var failure runtime.Error
	switch isSuccess := answer.code/100 == 2; {
	case isSuccess && len(body) == 0:
	case isSuccess && json.Valid(body):
		answer.body = json.RawMessage(body)
	case answer.code >= http.StatusBadRequest && json.Unmarshal(body, &failure) == nil && failure.Message != "":
		return reply{}, refusal(answer.code, "%s", failure.Message)
	default:
		return reply{}, fmt.Errorf("%s, with a body that is not a worker's", response.Status)
	}
	if location, err := response.Location(); err == nil {
		answer.location = location.EscapedPath()
	}
	return answer, nil
}

func unreachable(peer string, err error) error {
	return refusal(http.StatusServiceUnavailable, "The worker at %s must handle this request, but cannot be reached: %v. Nothing was changed. "+
		"If that worker is running, check its rest.advertised.host.name and rest.advertised.port.", peer, withoutURL(err))
}

func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}

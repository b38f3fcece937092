package rest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/penstock-connect/penstock/runtime"
)

func getActivity(c *call) (reply, error) {
	switch scope := c.URL.Query().Get("scope"); scope {
	case "worker":
		return found(c.worker.Activity(c.Context(), nil))
	case "", "cluster":
		return found(c.worker.Activity(c.Context(), c.activityOf))
	default:
		return reply{}, refusal(http.StatusBadRequest, "scope is %.100q: use cluster or worker.", scope)
	}
}

// activityOf asks another worker for its own figures.
func (c *call) activityOf(ctx context.Context, peer string) (activity runtime.Activity, err error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, peer+"/activity?scope=worker", nil)
	if err != nil || strings.HasPrefix(peer, runtime.UnreachableScheme) {
		return activity, errors.New("it does not listen")
	}
	if login := c.Header.Get("Authorization"); login != "" {
		request.Header.Set("Authorization", login)
	}
	answer, err := c.exchange(request)
	refused, _ := errors.AsType[*runtime.Error](err)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return activity, fmt.Errorf("no answer in %v", dialTimeout)
	case refused != nil && refused.Code == http.StatusNotFound:
		return activity, errors.New("it is an older Penstock")
	case err != nil:
		return activity, withoutURL(err)
	}
	body, _ := answer.body.(json.RawMessage)
	return activity, json.Unmarshal(body, &activity)
}

package client

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/penstock-connect/penstock/runtime"
)

// Connectors returns the connectors' names, sorted.
func (c *Client) Connectors(ctx context.Context) ([]string, error) {
	var names []string
	err := c.exchange(ctx, http.MethodGet, "/connectors", nil, &names)
	slices.Sort(names)
	return names, err
}

// Activity returns each connector's written count and lag, from all workers.
// A Java worker answers 404.
func (c *Client) Activity(ctx context.Context) (runtime.Activity, error) {
	var activity runtime.Activity
	err := c.exchange(ctx, http.MethodGet, "/activity", nil, &activity)
	return activity, err
}

// exchange sends request and decodes the answer into reply. Either may be nil.
func (c *Client) exchange(ctx context.Context, method, path string, request, reply any) (err error) {
	var body []byte
	if request != nil {
		if body, err = json.Marshal(request); err != nil {
			return err
		}
	}
	return c.call(ctx, method, path, body, func(answer *json.Decoder) error {
		if reply == nil {
			return nil
		}
		answer.UseNumber() // offsets are too large for a float64
		return answer.Decode(reply)
	})
}

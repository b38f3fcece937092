package client

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/runtime"
)

// rebalanceTimeout is how long a request is repeated while the cluster rebalances.
const rebalanceTimeout = time.Minute

// exchange sends request and decodes the answer into reply. Either may be nil.
func (c *Client) exchange(ctx context.Context, method, path string, request, reply any) (err error) {
	var body []byte
	if request != nil {
		if body, err = json.Marshal(request); err != nil {
			return err
		}
	}
	backoff := signal.Backoff{First: 100 * time.Millisecond, Longest: 2 * time.Second}
	for giveUp := time.Now().Add(rebalanceTimeout); ; {
		err = c.call(ctx, method, path, body, func(answer *json.Decoder) error {
			if reply == nil {
				return nil
			}
			answer.UseNumber() // offsets are too large for a float64
			return answer.Decode(reply)
		})
		if !isRetriable(err) || time.Now().After(giveUp) || !backoff.Wait(ctx) {
			return err
		}
	}
}

// isRetriable reports whether a refusal changed nothing, and will soon be over.
// During a rebalance, Java answers some reads with 500.
func isRetriable(err error) bool {
	refusal, ok := errors.AsType[*runtime.Error](err)
	return ok && (refusal.Code == http.StatusTooManyRequests ||
		refusal.Code == http.StatusConflict && !strings.HasSuffix(refusal.Message, "already exists") ||
		strings.HasPrefix(refusal.Message, "Request cannot be completed because a rebalance is expected"))
}

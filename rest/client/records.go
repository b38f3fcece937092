package client

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/penstock-connect/penstock/runtime"
)

// Tail passes each line of a connector's tail to receive, until that returns false,
// ctx ends or the worker ends the tail.
func (c *Client) Tail(ctx context.Context, connector string, receive func(runtime.TailLine) bool) error {
	for {
		renew := false
		err := c.call(ctx, http.MethodGet, pathOf(connector)+"/tail", nil, func(lines *json.Decoder) error {
			for !renew {
				var line runtime.TailLine
				switch err := lines.Decode(&line); {
				case errors.Is(err, io.EOF):
					return io.ErrUnexpectedEOF
				case err != nil:
					return err
				case line.Error != nil:
					return line.Error
				case !receive(line):
					return nil
				}
				renew = lines.InputOffset() > maxReply/2 // one reply is bounded, and a tail is not
			}
			return nil
		})
		if !renew {
			return err
		}
	}
}

// DeadLetters lists up to limit of the letters that have not been replayed. from is ""
// or an earlier page's Next.
func (c *Client) DeadLetters(ctx context.Context, connector, from string, limit int) (runtime.DeadLetters, error) {
	var page runtime.DeadLetters
	query := url.Values{"from": {from}, "limit": {strconv.Itoa(limit)}}
	err := c.call(ctx, http.MethodGet, pathOf(connector)+"/dead-letters?"+query.Encode(), nil, func(reply *json.Decoder) error { return reply.Decode(&page) })
	return page, err
}

// ReplayDeadLetters replays all the letters that are listed now. The counts are good
// also with an error, which says what its own request did.
func (c *Client) ReplayDeadLetters(ctx context.Context, connector string) (runtime.Replay, error) {
	total := runtime.Replay{Failures: []runtime.ReplayFailure{}}
	for until := ""; ; {
		var part runtime.Replay
		path := pathOf(connector) + "/dead-letters/replay?until=" + url.QueryEscape(until)
		if err := c.call(ctx, http.MethodPost, path, nil, func(reply *json.Decoder) error { return reply.Decode(&part) }); err != nil {
			return total, err
		}
		total.Delivered += part.Delivered
		total.Filtered += part.Filtered
		total.Failed += part.Failed
		total.Unowned += part.Unowned
		if len(total.Failures) == 0 {
			total.Failures = append(total.Failures, part.Failures...)
		}
		if until = part.Until; until == "" {
			return total, nil
		}
	}
}

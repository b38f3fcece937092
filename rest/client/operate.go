package client

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime"
)

// Operate runs a connector's operation with the arguments, and decodes what it
// returns into result. Until then it calls progress, which may be nil. Ending ctx
// ends the operation.
func (c *Client) Operate(ctx context.Context, connector, operation string, arguments, result any, progress func(connect.Progress)) error {
	body, err := json.Marshal(arguments)
	if err != nil {
		return err
	}
	return c.call(ctx, http.MethodPost, pathOf(connector)+"/operations/"+escapeSegment(operation), body, func(lines *json.Decoder) error {
		for {
			var line struct {
				Progress *connect.Progress `json:"progress"`
				Result   json.RawMessage   `json:"result"`
				Error    *runtime.Error    `json:"error"`
			}
			switch err := lines.Decode(&line); {
			case errors.Is(err, io.EOF):
				return io.ErrUnexpectedEOF
			case err != nil:
				return err
			case line.Error != nil:
				return line.Error
			case line.Result != nil:
				return json.Unmarshal(line.Result, result)
			case line.Progress != nil && progress != nil:
				progress(*line.Progress)
			}
		}
	})
}

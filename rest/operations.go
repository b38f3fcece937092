package rest

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime"
)

const (
	// progressInterval is the least time between two lines of progress.
	progressInterval = 100 * time.Millisecond
	// repeatInterval is the most, so that neither a proxy nor the client takes a
	// slow step for a dead connection.
	repeatInterval = 5 * time.Second
)

// operationLine is one line of an operation's reply. The last has Result or Error.
type operationLine struct {
	Progress *connect.Progress `json:"progress,omitempty"`
	Result   json.RawMessage   `json:"result,omitempty"`
	Error    *runtime.Error    `json:"error,omitempty"`
}

// operate answers with a handler, which is not held to requestTimeout.
func operate(c *call) (reply, error) {
	if len(c.body) >= smallBody { // it would hold one of the few places for large bodies
		return reply{}, refusal(http.StatusRequestEntityTooLarge, "An operation's arguments must be smaller than %d bytes.", smallBody)
	}
	if len(c.body) > 0 {
		arguments, err := c.object()
		if err != nil {
			return reply{}, err
		}
		// The body may have been UTF-16, or begun with a byte order mark.
		if c.body, err = json.Marshal(arguments); err != nil {
			return reply{}, badBody(err)
		}
	}
	return found(http.HandlerFunc(c.streamOperation), nil)
}

func (c *call) streamOperation(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	reports, last := make(chan connect.Progress, 1), make(chan operationLine, 1)
	name, operation := c.name(), c.param("operation")
	go func() {
		result, err := c.worker.Operate(ctx, name, operation, connect.Request{
			Arguments: c.body, Progress: func(p connect.Progress) { replaceLatest(reports, p) },
		})
		if err != nil {
			last <- operationLine{Error: asError(err)}
		} else {
			last <- operationLine{Result: result}
		}
	}()

	stream := lineStream{call: c, w: w, r: r, onFailure: cancel}
	ticker := time.NewTicker(progressInterval)
	defer ticker.Stop()
	var latest connect.Progress
	for sentAt := time.Now(); ; {
		select {
		case line := <-last:
			stream.finish(line)
			return
		case <-ticker.C:
		}
		select {
		case latest = <-reports:
		default:
			if time.Since(sentAt) < repeatInterval {
				continue
			}
		}
		stream.write(operationLine{Progress: &latest})
		sentAt = time.Now()
	}
}

// replaceLatest leaves p in a channel with room for one, without blocking.
func replaceLatest(reports chan connect.Progress, p connect.Progress) {
	select {
	case <-reports:
	default:
	}
	select {
	case reports <- p:
	default: // another report has just come
	}
}

// lineStream writes a reply of JSON lines.
type lineStream struct {
	call      *call
	w         http.ResponseWriter
	r         *http.Request
	onFailure func()
	started   bool
}

// finish sends an error that comes before any line as an ordinary refusal.
func (s *lineStream) finish(line operationLine) {
	if line.Error != nil && !s.started {
		s.call.fail(s.w, s.r, line.Error)
		return
	}
	s.write(line)
	code := http.StatusOK
	if line.Error != nil {
		code = line.Error.Code
	}
	s.call.logReply(s.r, reply{code: code})
}

func (s *lineStream) write(line any) {
	if !s.started {
		s.started = true
		s.w.Header().Set("Content-Type", "application/x-ndjson")
		s.w.Header().Set("X-Accel-Buffering", "no") // or nginx holds the lines back
	}
	// Another server's writer may take neither deadlines nor flushes.
	control := http.NewResponseController(s.w)
	_ = control.SetWriteDeadline(time.Now().Add(s.call.clientTimeout))
	if err := json.NewEncoder(s.w).Encode(line); err != nil {
		s.onFailure()
	}
	_ = control.Flush() // after a failure, the next write fails too
}
